from typing import Any

from gateway.agents.kind import Kind
from gateway.conversation.kind import ConversationKind


def kinds() -> dict[str, Kind[Any]]:
    return {"conversation": ConversationKind()}
