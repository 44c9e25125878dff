"""The parts of `signallab emulate`."""
