"""The live view: a page that a client with the MCP Apps extension shows in its chat. Others never import this."""
