"""The `mcp` kind: an MCP server as an agent. `connection` and what it imports need the SDK; the rest does not."""
