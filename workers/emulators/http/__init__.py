"""The HTTP emulator."""
