"""WebSocket: its nodes and single exchange, the emulator's document, and captured frames."""
