"""Lines to copy for each kind of client. They are for a POSIX shell, and quote whatever a card's author wrote."""

import json
from shlex import quote
from typing import NamedTuple

from isthmus.gateway.agents.card import Card

_BEARER = '"Authorization: Bearer $ISTHMUS_TOKEN"'


class Snippet(NamedTuple):
    """One line to copy, and the client that it is for."""

    client: str
    line: str


def snippets_of(card: Card, base: str) -> list[Snippet]:
    endpoint, mcp = f"{base}/a2a/{card.name}/", f"{base}/mcp"
    snippets = [
        Snippet("Claude Desktop", f"isthmus install claude-desktop --url {quote(base)}"),
        Snippet("Claude Code", f"isthmus install claude-code --url {quote(base)}"),
        Snippet("Any MCP client", mcp),
        Snippet("Any A2A client", f"{endpoint}.well-known/agent-card.json"),
    ]
    if card.has_tools:
        # Its calls are a tool's name and arguments, which only the remote knows.
        return snippets
    text = next(iter(card.examples), "Hello")
    body = quote(json.dumps({"message": {"role": "user", "parts": [{"type": "text", "text": text}]}}))
    headers = f"-H {_BEARER} \\\n  -H 'Content-Type: application/json'"
    return [
        *snippets,
        Snippet("curl", f"curl {quote(f'{endpoint}tasks/send')} \\\n  {headers} \\\n  -d {body}"),
        Snippet("Terminal", f"isthmus run {card.name} --url {quote(base)} -- {quote(text)}"),
    ]
