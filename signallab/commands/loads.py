"""Loads, and what their shards report."""
