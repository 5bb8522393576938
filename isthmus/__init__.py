"""Isthmus: a gateway between MCP and A2A."""
