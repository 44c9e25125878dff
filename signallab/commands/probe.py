"""The services of the probe's crasher fixture."""
