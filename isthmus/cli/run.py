"""`isthmus run`."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from isthmus.cli.mcp import endpoint_of
from isthmus.cli.opening import HomeOption, JsonOption, operating
from isthmus.loop import execute
from isthmus.terminal import fail, say

if TYPE_CHECKING:
    from isthmus.following.link import Snapshot
    from isthmus.gateway.gateway import Gateway
    from isthmus.gateway.tasks.parts import Part

FileOption = Annotated[
    list[Path] | None, typer.Option("--file", metavar="F", help="A file to send. Repeat it for more.")
]
DataOption = Annotated[str | None, typer.Option("--data", metavar="JSON", help="Structured input.")]
SaveOption = Annotated[Path | None, typer.Option("--save", metavar="DIR", help="Where to keep the files it returns.")]


def parts_from(message: str | None, files: list[Path] | None, data: str | None) -> tuple[Part, ...]:
    from isthmus.gateway.agents.offers import named_file
    from isthmus.gateway.config.limits import Limits
    from isthmus.gateway.errors import Invalid
    from isthmus.gateway.json import loads
    from isthmus.gateway.tasks.parts import Data, File, Text

    if message and not files and message != "-" and Path(message).suffix and os.path.isfile(message):
        say(f"Only the name is being sent. To send the file itself, use: --file {message}", err=True)
    if message is not None:
        raw = sys.stdin.buffer.read() if message == "-" else message.encode(errors="surrogateescape")
        if (message := File(content=raw).text) is None:
            fail("The message is not UTF-8 text. Send it with --file instead.")
    parts: list[Part] = [Text(message)] if message else []
    try:
        parts += [] if data is None else [Data(loads(data.encode(errors="surrogateescape"), Limits().json_depth))]
        for path in files or ():
            parts.append(named_file(path.name.encode(errors="replace").decode(), path.read_bytes()))
    except Invalid as error:
        fail(f"--data: {error}")
    except OSError as error:
        fail(f"Cannot read {error.filename}: {error.strerror}.")
    if not parts:
        fail("There is nothing to send. Give a message, or - to read one from stdin, or --file.")
    return tuple(parts)


def _check_is_a_name(agent: str) -> None:
    if "://" in agent:
        fail("`run` takes a card's name, not a URL. `isthmus add a2a URL` or `isthmus add mcp URL` writes the card.")
    if re.search(r"\.py$|^[^:]*\.py:\w+$", agent):
        script, _, function = agent.partition(":")
        fail(
            "`run` takes a card's name, not a function. Save this in the home as cards/NAME.yaml, then run NAME:\n\n"
            f"kind: python\ndescription: What it does.\nentry: {os.path.abspath(script)}:{function or 'agent'}"
        )


def _unusable(gateway: Gateway, home: Path, agent: str) -> str:
    """Whoever runs this can read the home, so nothing need look as if it did not exist."""
    from isthmus.gateway.config.problems import suggestion

    catalog = gateway.catalog
    if card := catalog.card(agent):
        if card.visibility == "internal":
            return f'"{card.name}" is internal ({card.file}), so only other agents can call it.'
        return f'A policy keeps "{agent}" from the caller local. See: isthmus explain {agent}'
    known = [card.name for card in gateway.directory.cards(gateway.local_caller)]
    tool = agent.replace("__", ".", 1)
    hint = suggestion(agent, [tool] if catalog.card(tool) else known) or f" There are: {', '.join(known) or 'none'}."
    return f'There is no agent named "{agent}" in {home}.{hint}'


def run(
    agent: Annotated[str, typer.Argument(help="A card's name.")],
    message: Annotated[str | None, typer.Argument(help="What to say, or - to read it from stdin.")] = None,
    file: FileOption = None,
    data: DataOption = None,
    context: Annotated[str | None, typer.Option(metavar="ID", help="Continue an earlier task's context.")] = None,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Answer a task of yours that waits.")] = None,
    max_cost_usd: Annotated[float | None, typer.Option(min=0, help="Lower the cap for this run.")] = None,
    save: SaveOption = None,
    as_json: JsonOption = False,
    url: Annotated[str | None, typer.Option(help="A running gateway to ask, with ISTHMUS_TOKEN.")] = None,
    home: HomeOption = None,
) -> None:
    """Run one task. Exits with 0 if it completes, 1 if it ends otherwise, and 3 if it waits for input."""
    from isthmus.following.screen import converse, show_end
    from isthmus.gateway.errors import Invalid, RateLimited
    from isthmus.gateway.service.tasks import Request
    from isthmus.gateway.tasks.parts import Message

    _check_is_a_name(agent)
    parts = parts_from(message, file, data)
    endpoint = url and endpoint_of(url)
    request = Request(
        agent=agent,
        message=Message("user", parts),
        task_id=task,
        context_id=context,
        max_cost_usd=max_cost_usd,
        via="cli",
    )

    async def near() -> Snapshot:
        from isthmus.following.local import LocalLink

        async with operating(home, works=True) as running:
            gateway, caller = running.gateway, running.gateway.local_caller
            if not gateway.directory.allows(caller, agent):
                raise Invalid(_unusable(gateway, gateway.home.path, agent))
            try:
                return await converse(LocalLink(gateway, caller, request), parts)
            except RateLimited as refusal:
                fail(str(refusal), 1)

    async def far(url: str) -> Snapshot:
        from isthmus.following.remote import RemoteLink

        async with RemoteLink.open(url, request) as link:
            return await converse(link, parts)

    async def whole() -> int:
        return show_end(await (far(endpoint) if endpoint else near()), as_json=as_json, save=save)

    raise typer.Exit(execute(whole()))


def register(app: typer.Typer) -> None:
    app.command()(run)
