"""MCP servers as targets: the node that calls a tool, and its single send."""
