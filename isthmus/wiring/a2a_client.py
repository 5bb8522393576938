from typing import Any

from gateway.agents.kind import Kind


def kinds(*_: Any) -> dict[str, Kind[Any]]:
    return {}
