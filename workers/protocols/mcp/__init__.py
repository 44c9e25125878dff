"""Calls the tools of MCP servers over Streamable HTTP."""
