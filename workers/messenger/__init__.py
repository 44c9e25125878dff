"""The connection to signal-cli, and the inbox."""
