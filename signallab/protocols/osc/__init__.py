"""OSC: its nodes and single send, its codec, the emulator's document, and captured traffic."""
