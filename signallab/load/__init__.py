"""What a load decides without I/O: its schedule, its numbers and their judgement."""
