"""The way to a target: its addresses within the fence, and TLS."""
