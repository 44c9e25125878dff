"""Journeys drawn at random from the documented features, to find the mixes that are slow."""
