"""The worker that walks an experiment's graph."""
