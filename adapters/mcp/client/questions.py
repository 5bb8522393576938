"""Putting a server's question to the caller, until the reply is one that the server can be given."""

from collections.abc import Sequence

from isthmus.adapters.mcp.client.arguments import contents, field_for_text, fields, typed_json
from isthmus.adapters.mcp.client.outcomes import Question, Reply
from isthmus.gateway.agents.schemas import violation
from isthmus.gateway.agents.time_limit import limited
from isthmus.gateway.errors import Invalid
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Data, Message, Part, Text
from isthmus.gateway.tasks.states import State

DECLINE = "/decline"
_TRUTH = {"yes": True, "y": True, "true": True, "ok": True, "no": False, "n": False, "false": False}


async def put(job: Job, key: str, question: Question, *, pinned: bool) -> Reply:
    state = State.AUTH_REQUIRED if question.url else State.INPUT_REQUIRED
    attempt, problem = 0, ""
    while True:
        answer = await job.dialog.ask(f"{key}:{attempt}", shown(question, problem), state, pinned=pinned)
        try:
            return await limited(answer.parts, understood, question, answer.parts)
        except Invalid as misfit:
            attempt, problem = attempt + 1, f"{misfit}\n\n"


def shown(question: Question, problem: str) -> Message:
    if question.url:
        how, data = f"Open {question.url} and reply when you have finished there.", {"url": question.url}
    else:
        how, data = _how_to_fill(question.schema), {"schema": question.schema}
    return Message("agent", (Text(f"{problem}{question.text}\n\n{how} To refuse, reply {DECLINE}."), Data(data)))


def understood(question: Question, parts: Sequence[Part]) -> Reply:
    text, data = contents(parts)
    word = text.strip().lower().rstrip(".!")
    properties, _ = fields(question.schema or {})
    if word == DECLINE:
        return Reply("decline")
    if data in ({"action": "decline"}, {"action": "cancel"}) and "action" not in properties:
        return Reply(data["action"])
    if not properties and _TRUTH.get(word) is False:
        return Reply("decline")
    if question.url:
        return Reply("accept")
    if not properties and _TRUTH.get(word):
        text = ""
    content = data or {}
    if text:
        name = field_for_text(question.schema, content)
        if data is None and isinstance(typed := typed_json(text), dict) and typed.keys() <= properties.keys():
            content = typed
        elif name is not None:
            content = {**content, name: _coerced(text, properties.get(name, {}))}
        else:
            raise Invalid("That reply does not fit: the form has no one field for its text.")
    elif data is None and not word:
        raise Invalid("That reply is empty.")
    if extra := content.keys() - properties.keys():
        raise Invalid(f'That reply does not fit: the form has no field "{min(extra)[:100]}".')
    if problem := violation(question.schema, content) or violation(_FLAT, content):
        raise Invalid(f"That reply does not fit: {problem}.")
    return Reply("accept", content)


_FLAT = {"additionalProperties": {"type": ["string", "number", "boolean", "array"], "items": {"type": "string"}}}
"""All that the protocol lets a form hold."""


def _coerced(text: str, field: dict[str, Json]) -> Json:
    """What a person means by `text`. If that is not clear it stays text, for the schema to refuse."""
    match field.get("type"):
        case "boolean":
            return _TRUTH.get(text.strip().lower().rstrip(".!"), text)
        case "integer" | "number":
            return number if type(number := typed_json(text)) in (int, float) else text
        case "array":
            return items if isinstance(items := typed_json(text), list) else [item.strip() for item in text.split(",")]
        case _:
            return next((choice for choice in _choices(field) if choice.lower() == text.strip().lower()), text)


def _choices(field: dict[str, Json]) -> list[str]:
    match field:
        case {"items": dict(items)}:
            return _choices(items)
        case {"enum": list(values)}:
            return [value for value in values if isinstance(value, str)]
        case {"oneOf": list(options)} | {"anyOf": list(options)}:
            return _choices({"enum": [option.get("const") for option in options if isinstance(option, dict)]})
    return []


def _how_to_fill(schema: Json) -> str:
    """The form in words, since many clients show only a question's text."""
    properties, required = fields(schema)
    if not properties:
        return "Reply yes or no."
    lines = []
    for name, field in properties.items():
        kind = " | ".join(_choices(field)) or field.get("type", "string")
        about = field.get("description") or field.get("title")
        lines.append(f"- {name} ({kind}{', required' if name in required else ''}){f': {about}' if about else ''}")
    lone = field_for_text(schema, {})
    return "\n".join([*lines, "", f"Reply with these fields as data{f', or with {lone} as text' if lone else ''}."])
