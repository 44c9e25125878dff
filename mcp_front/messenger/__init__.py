"""The second MCP server, through which an assistant uses the Signal messenger."""
