"""Runs a user's own Python on the engine. A worker imports this only when it meets some."""
