"""An agent as a tool: its name, its arguments, and the message that they make. MCP clients and models share this."""

from __future__ import annotations

import base64
import binascii
import mimetypes
import re
from collections.abc import Iterable

from msgspec import Struct

from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.coercion import coerced
from isthmus.gateway.agents.dialects import Schema, normalised, rewritten
from isthmus.gateway.agents.tool_schemas import for_checking, for_models, with_items
from isthmus.gateway.cache import Cache
from isthmus.gateway.errors import Invalid
from isthmus.gateway.guard.screening import screen_parts
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Data, File, Part, Text, digest

LONGEST_NAME = 64
_FILE = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "The file's name, with its extension."},
        "text": {"type": "string", "description": "The content of a text file."},
        "base64": {"type": "string", "description": "The content of any other file."},
    },
    "required": ["name"],
}


class Ability(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that a remote says it can do: an MCP tool or an A2A skill. Its text is not to be trusted."""

    name: str
    description: str = ""
    title: str | None = None
    input_schema: Json = None
    annotations: dict[str, Json] | None = None
    output_schema: Json = None
    icons: list[Json] | None = None
    meta: dict[str, Json] | None = None


class Offer(Struct, frozen=True, kw_only=True):
    """An agent, or one tool of a server, as it is listed to a model or an MCP client."""

    agent: str
    name: str = ""
    description: str
    input_schema: Json
    direct: bool = False
    """A remote's own tool, whose arguments are passed on as they are."""
    title: str | None = None
    annotations: dict[str, Json] | None = None
    flagged: str | None = None
    """The screening rule that the remote's description tripped."""
    ability: Ability | None = None
    """The tool as its server lists it, for MCP clients."""

    @classmethod
    def of_card(cls, card: Card) -> Offer:
        data: Schema = {"type": "object"}
        if card.input_schema:
            data = _nested(rewritten(normalised(card.input_schema), with_items), "#/properties/data")
        properties = {
            "message": {"type": "string", "description": "What to ask or tell the agent."},
            "data": {"description": "Structured input.", **data},
            "files": {"type": "array", "items": _FILE, "description": "Files to send along."},
        }
        required = ["data"] if data.get("required") else ["message"]
        schema = {"type": "object", "properties": properties, "required": required}
        return cls(agent=card.name, description=card.with_price(card.description), input_schema=schema)

    @classmethod
    def of_tool(cls, card: Card, tool: Ability, flagged: str | None) -> Offer:
        return cls(
            agent=f"{card.name}.{tool.name}",
            description=card.with_price(tool.description or card.description),
            input_schema=for_models(tool.input_schema),
            direct=True,
            title=tool.title,
            annotations=tool.annotations,
            flagged=flagged,
            ability=tool,
        )

    def parts(self, arguments: dict[str, Json]) -> tuple[Part, ...]:
        """A server's tool has its arguments coerced when its task is made, by the server's own schema."""
        if self.direct:
            return (Data(arguments),)
        return message_parts(coerced(for_checking(self.input_schema), arguments))


def message_parts(arguments: dict[str, Json]) -> tuple[Part, ...]:
    """The parts that `message`, `data` and `files` stand for."""
    message, data, files = (arguments.get(name) for name in ("message", "data", "files"))
    for name, value, kind, word in (
        ("message", message, str, "a string"),
        ("data", data, dict, "an object"),
        ("files", files, list, "a list"),
    ):
        if value is not None and not isinstance(value, kind):
            raise Invalid(f'"{name}" must be {word}.')
    parts: list[Part] = [Text(message)] if message else []
    parts += [] if data is None else [Data(data)]
    parts += [_file(position, file) for position, file in enumerate(files or ())]
    if not parts:
        raise Invalid('There is nothing to send: give a "message".')
    return tuple(parts)


def _file(position: int, file: Json) -> File:
    given = [key for key in ("text", "base64") if isinstance(file, dict) and file.get(key) is not None]
    if len(given) != 1 or not isinstance(file[given[0]], str) or not isinstance(name := file.get("name"), str):
        raise Invalid(f'files[{position}] must have a "name", and either "text" or "base64", all strings.')
    if given == ["text"]:
        return named_file(name, file["text"].encode())
    try:
        return named_file(name, base64.b64decode("".join(file["base64"].split()), validate=True))
    except (binascii.Error, ValueError):
        raise Invalid(f"files[{position}].base64 is not valid base64.") from None


def named_file(name: str, content: bytes) -> File:
    """A file with the media type that its name suggests, unless its content says otherwise (`.ts` is also a video)."""
    guess = mimetypes.guess_type(name, strict=False)[0]
    if b"\0" in content or File(name, content).text is None:
        return File(name, content, guess or "application/octet-stream")
    textual = guess and re.search(r"^text/(?!vnd)|json|xml|yaml|javascript|pdf", guess)
    return File(name, content, guess if textual else "text/plain")


_verdicts: Cache[str, tuple[str | None]] = Cache(65_536)
"""By content, since each caller may have a list of their own with much the same in it."""


def suspect_rule(ability: Ability) -> str | None:
    """The screening rule that a remote's words about a tool or skill trip, if any."""
    words = [ability.name, ability.title, ability.description, ability.input_schema, ability.annotations]
    described = Data([*words, ability.output_schema, ability.meta])
    key = digest(described)
    return (_verdicts.get(key) or _verdicts.keep(key, (screen_parts([described]),)))[0]


def fit_names(agents: Iterable[str]) -> dict[str, str]:
    """A tool name for each agent. One name outside the rule makes some clients hide every tool.

    A name that had to change gets a hash of the original, so it never collides and never depends on its neighbours.
    """
    names = {}
    for agent in agents:
        wanted = agent.replace(".", "__", 1)
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", wanted)
        # `a_.b` would otherwise share a name with `a._b`.
        if name != wanted or len(name) > LONGEST_NAME or "_." in agent:
            name = f"{name[: LONGEST_NAME - 7]}_{short_hash(agent, 6)}"
        names[agent] = name
    return names


def _nested(schema: Json, place: str) -> Json:
    """A normalised schema as a part of another, with its own `$ref`s still pointing into it."""

    def moved(node: Schema) -> Schema:
        return {**node, "$ref": place + node["$ref"][1:]} if "$ref" in node else node

    return rewritten(schema, moved)


def result_schema(tool: Ability) -> Json:
    """What a tool's `outputSchema` says of the gateway's result, which has the tool's own under `data`."""
    own = _nested(for_checking(tool.output_schema), "#/properties/data/anyOf/0")
    other = {"description": "Null or a question until the task completes. The tool's own result is not checked."}
    return {"type": "object", "properties": {"data": {"anyOf": [own, other]}}}
