"""Lines to copy for each kind of client. They are for a POSIX shell, and quote whatever a card's author wrote."""

import json
from shlex import quote
from typing import NamedTuple

from isthmus.adapters.console.samples import NoSample, Sampler
from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.dialects import normalised
from isthmus.gateway.agents.schemas import find_violation
from isthmus.gateway.json import Json

_BEARER = '"Authorization: Bearer $ISTHMUS_TOKEN"'


class Snippet(NamedTuple):
    """One line to copy, and the client that it is for."""

    client: str
    line: str


async def sample_data(card: Card) -> Json:
    """Data that the card's `input_schema` accepts. None if it has no schema, or no such data can be made up."""
    if not card.input_schema:
        return None
    schema = normalised(card.input_schema)
    try:
        data = Sampler(schema).sample({"type": "object", **schema})
    except NoSample:
        return None
    return None if await find_violation(card.input_schema, data) else data


def snippets_of(card: Card, base: str, data: Json) -> list[Snippet]:
    """`data` is from `sample_data`."""
    endpoint, mcp = f"{base}/a2a/{card.name}/", f"{base}/mcp"
    snippets = [
        Snippet("Claude Desktop", f"isthmus install claude-desktop --url {quote(base)} --env ISTHMUS_TOKEN"),
        Snippet("Claude Code", f"isthmus install claude-code --url {quote(base)} --env ISTHMUS_TOKEN"),
        Snippet("Any MCP client", mcp),
        Snippet("Any A2A client", f"{endpoint}.well-known/agent-card.json"),
    ]
    # A server's calls are a tool's name and arguments, which only it knows.
    if card.has_tools or (card.input_schema and data is None):
        return snippets
    text = next(iter(card.examples), "Hello")
    parts = [{"type": "text", "text": text}, *([] if data is None else [{"type": "data", "data": data}])]
    body = quote(json.dumps({"message": {"role": "user", "parts": parts}}))
    option = "" if data is None else f" --data {quote(json.dumps(data))}"
    headers = f"-H {_BEARER} \\\n  -H 'Content-Type: application/json'"
    return [
        *snippets,
        Snippet("curl", f"curl {quote(f'{endpoint}tasks/send')} \\\n  {headers} \\\n  -d {body}"),
        Snippet("Terminal", f"isthmus run {card.name} --url {quote(base)}{option} -- {quote(text)}"),
    ]
