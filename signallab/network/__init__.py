"""Addresses, and the rule for which of them traffic may reach."""
