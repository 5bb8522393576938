"""MCP, served and called, in both eras."""
