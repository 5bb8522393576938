"""The `mcp` kind."""

from typing import Any

from adapters.http.credentials import Credentials
from adapters.mcp.client.kind import McpKind
from gateway.agents.kind import Kind
from gateway.home.live import Home


def kinds(home: Home, credentials: Credentials) -> dict[str, Kind[Any]]:
    return {"mcp": McpKind(home, credentials)}
