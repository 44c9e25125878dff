"""The Signal messenger connection."""
