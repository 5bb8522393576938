"""From a message to a tool and its arguments. Whatever cannot be passed on is refused, never dropped."""

from collections.abc import Container, Sequence
from contextlib import suppress

from msgspec.structs import replace

from isthmus.gateway.agents.coercion import coerced
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.agents.schemas import UNUSABLE, violation
from isthmus.gateway.agents.tool_schemas import fit_property, for_checking, for_models
from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import Json, loads
from isthmus.gateway.tasks.parts import GATEWAY, Data, File, Message, Part, Text, text_of

MOST_LISTED = 50
_TYPED_DEPTH = 32


def contents(parts: Sequence[Part]) -> tuple[str, dict[str, Json] | None]:
    """The text and the one object that were sent."""
    sent = [part for part in parts if part.sender != GATEWAY]
    if any(isinstance(part, File) for part in sent):
        raise Invalid("An MCP server cannot be sent a file. Put its content in one of the fields.")
    data = [part.data for part in sent if isinstance(part, Data)]
    if len(data) > 1:
        raise Invalid(f"An MCP server can be sent one data part, and this message has {len(data)}.")
    if data and not isinstance(data[0], dict):
        raise Invalid("The data part must be an object.")
    text = text_of(sent)
    return text if text.strip() else "", data[0] if data else None


def typed_json(text: str) -> Json:
    """The value that `text` spells, or None: some clients can send nothing but text."""
    with suppress(Invalid):
        return loads(text.encode(errors="replace"), _TYPED_DEPTH)
    return None


def is_plain_text(message: Message) -> bool:
    text, data = contents(message.parts)
    return data is None and not isinstance(typed_json(text), dict)


def fields(schema: Json) -> tuple[dict[str, dict[str, Json]], list[str]]:
    """An object schema's properties, and the names of those that it requires. The schema may be malformed."""
    properties, required = schema.get("properties"), schema.get("required")
    properties = properties if isinstance(properties, dict) else {}
    return (
        {name: field if isinstance(field, dict) else {} for name, field in properties.items()},
        [name for name in required if isinstance(name, str)] if isinstance(required, list) else [],
    )


def field_for_text(schema: Json, given: dict[str, Json]) -> str | None:
    """The one field that is still wanted, if there is just one."""
    properties, required = fields(schema)
    wanted = [name for name in required or properties if name not in given]
    return wanted[0] if len(wanted) == 1 and (required or len(properties) == 1) else None


def find(card: str, tools: Sequence[Ability], name: str) -> Ability:
    if tool := next((tool for tool in tools if tool.name == name), None):
        return tool
    raise Invalid(f'"{card}" has no tool named "{name[:100]}".')


def pick(card: str, tools: Sequence[Ability], message: Message, unsaid: Container[str] = ()) -> tuple[Ability, Message]:
    """The tool that `message` asks for, and the message with only its arguments. No error names those in `unsaid`."""
    if not tools:
        raise Invalid(f'"{card}" offers no tools.')
    text, data = contents(message.parts)
    if data is None and _is_choice(typed := typed_json(text), tools):
        text, data = "", typed
    if data is None or not _is_choice(data, tools):
        if len(tools) > 1:
            raise Invalid(f'"{card}" has several tools. {_how_to_pick(tools, unsaid)}')
        return tools[0], message
    if extra := data.keys() - {"tool", "arguments"}:
        raise Invalid(f'"{min(extra)[:100]}" cannot stand beside "tool". Put it under "arguments".')
    given = {} if data.get("arguments") is None else data["arguments"]
    given = typed_json(given) if isinstance(given, str) else given
    if not isinstance(given, dict):
        raise Invalid('"arguments" must be an object.')
    try:
        tool = find(card, tools, data["tool"])
    except Invalid as unknown:
        raise Invalid(f"{unknown} {_how_to_pick(tools, unsaid)}") from None
    return tool, replace(message, parts=(Text(text), Data(given)) if text else (Data(given),))


def settled(card: str, tool: Ability, message: Message) -> Message:
    """The message with the tool's final arguments as its one data part: what is stored, judged and sent."""
    schema = for_checking(tool.input_schema)
    given = _checked(card, tool, schema, coerced(schema, _given(card, tool, message.parts)))
    sender = next((part.sender for part in message.parts if part.sender != GATEWAY), None)
    data = next((part for part in message.parts if isinstance(part, Data) and part.sender != GATEWAY), None)
    return replace(message, parts=(replace(data, data=given) if data else Data(given, sender=sender),))


def arguments(card: str, tool: Ability, parts: Sequence[Part]) -> dict[str, Json]:
    """The arguments in a stored message. Policy and approvers have seen them, so no value may change any more."""
    schema, given = for_checking(tool.input_schema), _given(card, tool, parts)
    meant = _checked(card, tool, schema, coerced(schema, given))
    if meant != given:
        raise Invalid(
            f'The schema of "{card}.{tool.name}" was unknown or different when the task began. Send it again.'
        )
    return meant


def _given(card: str, tool: Ability, parts: Sequence[Part]) -> dict[str, Json]:
    text, data = contents(parts)
    given = data or {}
    if not text:
        return given
    schema = for_models(tool.input_schema)
    properties, _ = fields(schema)
    name = field_for_text(schema, {fit_property(name): value for name, value in given.items()})
    if name is not None and _is_of_type({"type": "string", **properties.get(name, {})}, "string"):
        return {**given, name: text}
    if data is None and isinstance(typed := typed_json(text), dict):
        return typed
    names = _listed(list(properties)) or "it has none, so send {}"
    raise Invalid(
        f'"{card}.{tool.name}" has no argument for the text. Send only a data part of its arguments: {names}.'
    )


def _checked(card: str, tool: Ability, schema: Json, given: dict[str, Json]) -> dict[str, Json]:
    """Where the schema cannot be applied, the server judges."""
    if (problem := violation(schema, given)) not in (None, UNUSABLE):
        raise Invalid(f'The arguments do not fit "{card}.{tool.name}": {problem}.')
    return given


def _is_of_type(field: dict[str, Json], wanted: str) -> bool:
    kind = field.get("type")
    return kind == wanted or (isinstance(kind, list) and wanted in kind)


def _is_choice(data: Json, tools: Sequence[Ability]) -> bool:
    if not isinstance(data, dict) or not isinstance(data.get("tool"), str):
        return False
    # A lone tool may have an argument of its own that is called "tool".
    own = len(tools) == 1 and "tool" in fields(tools[0].input_schema)[0]
    return not own or (data["tool"] == tools[0].name and data.keys() == {"tool", "arguments"})


def _how_to_pick(tools: Sequence[Ability], unsaid: Container[str]) -> str:
    names = _listed([tool.name for tool in tools if tool.name not in unsaid]) or "the Agent Card's skills"
    return f'Pick one with a data part {{"tool": NAME, "arguments": {{...}}}}, where NAME is one of: {names}.'


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(name[:128] for name in names[:MOST_LISTED]) + more
