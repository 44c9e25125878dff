"""The `signallab` command."""
