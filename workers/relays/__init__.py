"""Relays that degrade the traffic passing through them."""
