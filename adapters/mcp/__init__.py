"""MCP, served and called, in both revisions."""
