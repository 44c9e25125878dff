"""Steps that send."""
