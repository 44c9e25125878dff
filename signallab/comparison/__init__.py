"""Comparing runs. Only `judging` and `noise` need numpy, so import those where they are used."""
