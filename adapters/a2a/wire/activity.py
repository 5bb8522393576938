"""The thoughts and tool calls that frameworks mix into what an agent says. They are progress, and never its answer."""

from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Data, Part, Text

Metadata = dict[str, Json] | None

_THOUGHT_FLAGS = ("adk_thought", "kagent_thought", "thought")
_THOUGHT_LABELS = ("agno_content_category", "type")
_CALLS = ("function_call", "tool_call")
_RESULTS = ("function_response", "tool_response", "executable_code", "code_execution_result")


def label_of(part: Part) -> Json:
    """What ADK, or kagent after it, says that a data part is."""
    metadata = part.metadata or {}
    return metadata.get("adk_type") or metadata.get("kagent_type")


def separated(
    parts: tuple[Part, ...], metadata: Metadata, *, asking: bool = False
) -> tuple[tuple[Part, ...], tuple[Part, ...]]:
    """The content and the activity among the parts of a message or artifact that has this `metadata`.

    If the agent is `asking`, its calls are what it asks about.
    """
    if _is_thought(metadata):
        return (), parts
    content: list[Part] = []
    activity: list[Part] = []
    for part in parts:
        if isinstance(part, Text) and _is_thought(part.metadata):
            activity.append(part)
        elif isinstance(part, Data) and not asking and label_of(part) in (*_CALLS, *_RESULTS):
            activity += [*calls_in(part), part]
        else:
            content.append(part)
    return tuple(content), tuple(activity)


def calls_in(part: Part) -> list[Part]:
    """A line for each tool that a data part calls, since some callers are shown only text."""
    if not (isinstance(part, Data) and isinstance(part.data, dict)) or label_of(part) in _RESULTS:
        return []
    data = part.data
    if label_of(part) in _CALLS or ("name" in data and ("args" in data or "arguments" in data)):
        calls = [data]
    else:
        calls = data["tool_calls"] if isinstance(data.get("tool_calls"), list) else []
    names = [call.get("name") for call in calls if isinstance(call, dict)]
    return [_calling(name) for name in names if name and isinstance(name, str) and not name.startswith("adk_request_")]


def calls_noted(metadata: Metadata) -> tuple[Part, ...]:
    """Agno names the tool in the metadata of a status that has no message."""
    if metadata and metadata.get("agno_event_type") == "tool_call_started":
        return (_calling(str(metadata.get("tool_name", "a tool"))),)
    return ()


def _calling(name: str) -> Text:
    return Text(f"Calling {name}")


def _is_thought(metadata: Metadata) -> bool:
    if not metadata:
        return False
    flagged = any(metadata.get(key) in (True, "true") for key in _THOUGHT_FLAGS)
    return flagged or any(metadata.get(key) in ("reasoning", "thinking", "thought") for key in _THOUGHT_LABELS)
