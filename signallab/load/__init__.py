"""What a load decides without I/O: its schedule, its users' choices and its verdict."""
