"""OAuth: outside issuers, browser sign-in, and the authorization server for MCP clients."""
