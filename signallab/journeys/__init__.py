"""What a journey's users decide and which rows they get, without I/O: once and under load alike."""
