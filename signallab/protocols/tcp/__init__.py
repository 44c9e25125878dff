"""Plain TCP: its node, and the emulator's document."""
