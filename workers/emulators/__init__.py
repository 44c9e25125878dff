"""Servers that play the APIs and devices a system depends on."""
