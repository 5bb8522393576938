"""Questions that frameworks ask in data: putting them into words, and a reply in words into the data that they need."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from isthmus.adapters.a2a.wire.activity import label_of
from isthmus.gateway.config.values import folded
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Artifact, Data, Message, Part, Text, data_of, json_text

_CONFIRMATION = "adk_request_confirmation"
_SIGN_IN = "adk_request_credential"
_STOCK_HINT = "Please approve or reject the tool call"
_WORDING_KEYS = ("question", "message", "prompt", "text")
_YES = re.compile(r"(y|yes|yes,? please|ok|okay|true|approved?|confirm(ed)?|go ahead)[.!]?")
_NO = re.compile(r"(no?|nope|never|false|den(y|ied)|reject(ed)?|declined?|cancel|stop|don.?t|do not)\b")


class Pending(Struct, frozen=True):
    """One thing that an agent waits for, and takes no plain text for."""

    kind: Literal["adk_confirmation", "adk_call", "strands", "langgraph", "langchain_approval"]
    id: str
    name: str = ""
    calls: int = 0
    """How many tool calls it asks to have approved."""


class Unclear(Exception):
    """A reply to a request for approval that is neither a yes nor a no."""


def is_interrupt(artifact: Artifact) -> bool:
    """Whether this is LangGraph's question, which it sends as an artifact."""
    return artifact.name == "Interrupt" and all(_interrupt(part) for part in artifact.parts)


def pending_in(parts: Sequence[Part]) -> tuple[Pending, ...]:
    pending: list[Pending] = []
    for part in parts:
        data = _object(part)
        if _interrupt(part):
            calls = len(_actions(data))
            pending.append(Pending("langchain_approval" if calls else "langgraph", str(data["id"]), calls=calls))
        elif data.get("name") == _CONFIRMATION:
            pending.append(Pending("adk_confirmation", str(data.get("id")), _CONFIRMATION, 1))
        elif (part.metadata or {}).get("adk_is_long_running") and data.get("name") != _SIGN_IN:
            pending.append(Pending("adk_call", str(data.get("id")), str(data.get("name"))))
        pending += [Pending("strands", str(each["interruptId"])) for each in _strands_interrupts(data)]
    return tuple(pending)


def worded(question: Message) -> Message:
    """The question with text that says what its data asks, since some callers are shown nothing else."""
    lines = []
    for part in question.parts:
        if isinstance(part, Data) and (not question.text or pending_in([part])):
            line = _line(part, question.text)
            if line and line not in question.text:
                lines.append(line)
    approvals = sum(each.calls for each in pending_in(question.parts))
    if approvals:
        lines.append(f'Answer "yes" to approve{" them all" if approvals > 1 else ""}, or "no".')
    if not lines:
        return question
    text = "\n".join(filter(None, (question.text, *lines)))
    return replace(question, parts=(Text(text), *(part for part in question.parts if not isinstance(part, Text))))


def fitted(reply: Message, pending: Sequence[Pending]) -> Message:
    """The reply in the form that the agent takes. One that is in that form already is kept. Raises `Unclear`."""
    data = data_of(reply.parts)
    native = any(label_of(part) or {"interruptResponse", "resume"} & _object(part).keys() for part in reply.parts)
    if not pending or native:
        return reply
    if pending[0].kind in ("langgraph", "langchain_approval"):
        values = {each.id: _resumed(each, reply.text, data) for each in pending}
        value = values if len(values) > 1 else values[pending[0].id]
        return reply if value == reply.text else replace(reply, parts=(Data({"resume": value}),))
    return replace(reply, parts=tuple(_response(each, reply.text, data) for each in pending))


def _resumed(pending: Pending, text: str, data: Json) -> Json:
    if pending.kind == "langgraph" or (isinstance(data, dict) and "decisions" in data):
        return text if data is None else data
    decision = {"type": "approve"} if _confirmation(text, data)["confirmed"] else {"type": "reject"}
    return {"decisions": [decision] * pending.calls}


def _response(pending: Pending, text: str, data: Json) -> Part:
    if pending.kind == "strands":
        # Its stock approval takes "yes", but not "Yes."
        plain = "yes" if re.fullmatch(r"yes(,? please)?[.!]?", folded(text)) else text
        return Data({"interruptResponse": {"interruptId": pending.id, "response": plain if data is None else data}})
    if pending.kind == "adk_confirmation":
        response = _confirmation(text, data)
    else:
        response = data if isinstance(data, dict) else {"result": text if data is None else data}
    call = {"id": pending.id, "name": pending.name, "response": response}
    return Data(call, metadata={"adk_type": "function_response"})


def _confirmation(text: str, data: Json) -> Json:
    if isinstance(data, dict) and isinstance(data.get("confirmed"), bool):
        return data
    word = folded(data if isinstance(data, bool) else text)
    if _YES.fullmatch(word):
        return {"confirmed": True} if data is None or data is True else {"confirmed": True, "payload": data}
    if _NO.match(word):
        return {"confirmed": False}
    raise Unclear


def _line(part: Data, said: str) -> str:
    data = _object(part)
    arguments = _child(data, "args")
    if _interrupt(part):
        return "\n".join(map(_call, _actions(data))) or _wording(data["value"])
    if data.get("name") == _CONFIRMATION:
        call, hint = _child(arguments, "originalFunctionCall"), _child(arguments, "toolConfirmation").get("hint")
        line = _call(call)
        return f"{hint}\n{line}" if hint and not str(hint).startswith(_STOCK_HINT) else line
    if interrupts := _strands_interrupts(data):
        return "" if said else "\n".join(_wording(each.get("reason") or each.get("name")) for each in interrupts)
    if label_of(part) == "function_call":
        return f"{data.get('name')}: {_wording(arguments)}"
    return _wording(part.data)


def _call(call: dict[str, Json]) -> str:
    return f"Call {call.get('name', 'a tool')} with {json_text(call.get('args', {}))}?"


def _actions(interrupt: dict[str, Json]) -> list[dict[str, Json]]:
    """The calls that LangChain's human-in-the-loop middleware asks about."""
    return _listed(_child(interrupt, "value"), "action_requests")


def _wording(value: Json) -> str:
    if isinstance(value, dict):
        for key in _WORDING_KEYS:
            if isinstance(value.get(key), str):
                rest = {name: each for name, each in value.items() if name != key}
                return f"{value[key]}\n{json_text(rest)}" if rest else str(value[key])
    return value if isinstance(value, str) else json_text(value)


def _interrupt(part: Part) -> bool:
    return _object(part).keys() - {"response_schema"} == {"id", "value"}


def _strands_interrupts(data: dict[str, Json]) -> list[dict[str, Json]]:
    return [each for each in _listed(data, "interrupts") if "interruptId" in each]


def _listed(data: dict[str, Json], key: str) -> list[dict[str, Json]]:
    items = data.get(key)
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def _object(part: Part) -> dict[str, Json]:
    return part.data if isinstance(part, Data) and isinstance(part.data, dict) else {}


def _child(data: dict[str, Json], key: str) -> dict[str, Json]:
    value = data.get(key)
    return value if isinstance(value, dict) else {}
