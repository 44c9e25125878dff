"""A user's own Python: how a document carries it, and the types that it is written against.

Nothing in this package runs it. `workers/scripts/` does.
"""
