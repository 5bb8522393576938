"""Packing a home, or a relay to a gateway, as an MCP Bundle (`.mcpb`)."""
