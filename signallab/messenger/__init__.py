"""What the fronts share to use the Signal messenger."""
