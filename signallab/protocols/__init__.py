"""A folder for each protocol, with all that the processes share about it. No I/O."""
