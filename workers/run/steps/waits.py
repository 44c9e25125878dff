"""Steps that wait for a message."""
