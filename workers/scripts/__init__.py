"""Runs a user's own Python on the engine. It is imported only for a document that has code."""
