"""`isthmus mcp`."""

import os
from contextlib import closing
from typing import Annotated
from urllib.parse import urlsplit

import typer

from isthmus.cli.opening import HomeOption, load
from isthmus.loop import execute
from isthmus.terminal import fail

TOKEN_VARIABLE = "ISTHMUS_TOKEN"

UrlOption = Annotated[
    str | None, typer.Option("--url", metavar="URL", help=f"Relay to the gateway running there, with {TOKEN_VARIABLE}.")
]


def endpoint_of(url: str) -> str:
    """From the gateway's URL, with or without `/mcp`."""
    try:
        parts = urlsplit(url)
        plain = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        plain = False
    if not plain or parts.query or parts.fragment or "@" in parts.netloc:
        fail("--url takes the gateway's address, such as https://agents.example.com, with no password or query.")
    return parts.geturl().rstrip("/").removesuffix("/mcp") + "/mcp" if parts.path else f"{parts.geturl()}/mcp"


def mcp(url: UrlOption = None, home: HomeOption = None) -> None:
    """Speak MCP on stdio, for Claude Desktop and other clients."""
    from isthmus.adapters.mcp.server.pipes import Pipes
    from isthmus.stdio import run_local, run_relay

    # The pipes come first, since loading the home may already run an agent's code.
    with closing(Pipes()) as pipes:
        if url is None:
            execute(run_local(load(home), pipes))
            return
        endpoint, token = endpoint_of(url), os.environ.get(TOKEN_VARIABLE, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            fail(
                f"Set {TOKEN_VARIABLE} to a token for that gateway. `isthmus token create NAME`, run there, makes one."
            )
        execute(run_relay(endpoint, token, pipes))


def register(app: typer.Typer) -> None:
    app.command()(mcp)
