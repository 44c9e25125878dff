"""The lab host's HTTP API."""
