"""A folder for each protocol: its driver, its single send, its waits and its emulator."""
