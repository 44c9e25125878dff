"""UDP: its nodes and single send, and the emulator's document."""
