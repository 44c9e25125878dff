"""MCP tools, their schemas, and results worded for a model."""
