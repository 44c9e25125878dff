"""`signallab probe`: one background session with any stdio MCP server."""
