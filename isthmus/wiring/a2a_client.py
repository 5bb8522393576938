"""The `a2a` kind of card."""

from typing import Any

from adapters.a2a.client.kind import A2AKind
from adapters.http.client import Outbound
from adapters.http.credentials import Credentials
from gateway.agents.kind import Kind
from gateway.home.live import Home


def kinds(home: Home, outbound: Outbound, credentials: Credentials) -> dict[str, Kind[Any]]:
    return {"a2a": A2AKind(home, outbound, credentials)}
