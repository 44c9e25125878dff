"""HTTP: requests, their nodes and single send, the emulator's document, and captured traffic."""
