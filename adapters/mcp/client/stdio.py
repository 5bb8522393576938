"""A server as a child process. The SDK's transport would add to its environment, and read a line of any length."""

import asyncio
import logging
import os
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TextIO

import anyio
from anyio.abc import Process
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.os.win32.utilities import ServerProcess, create_windows_process, terminate_windows_process_tree
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCMessage, JSONRPCRequest, jsonrpc_message_adapter

from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adapters.mcp.client.framing import Framer
from isthmus.adapters.mcp.client.normaliser import DISCOVER, Normaliser
from isthmus.adapters.mcp.client.outcomes import Broken
from isthmus.adapters.process.children import find_program
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.agents.secrets import held_secrets
from isthmus.gateway.errors import Stopped
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.home.live import Home
from isthmus.gateway.signals import set_within

log = logging.getLogger(__name__)

GRACE = 1.0
"""Seconds that a child gets to leave once its stdin is closed, and again once it is told to."""
NUDGE = 1.0
"""Seconds after which an unanswered probe is sent again."""
LONGEST_LOGGED = 4096
LAST_WORDS = 20
"""Lines of stderr that are kept from a log that would leave them out, to be shown if the child exits."""
_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)

Received = MemoryObjectSendStream[SessionMessage | Exception]
Unsent = MemoryObjectReceiveStream[SessionMessage]


@asynccontextmanager
async def child(card: McpCard, home: Home, ended: Callable[[str], None]) -> AsyncIterator[tuple[Any, Any]]:
    """An SDK transport. `ended` is given the reason if the child can no longer be spoken to."""
    unlogged: deque[str] = deque(maxlen=LAST_WORDS)
    stderr, relay = _logged(card, home.catalog, unlogged)
    with stderr:
        process = await _spawn(card, stderr)
    normaliser = Normaliser(card.name)
    received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    # Unbounded, so that a child which has stopped reading cannot hold up a cancellation.
    outgoing, unsent = anyio.create_memory_object_stream[SessionMessage](float("inf"))

    async def read() -> None:
        with received:
            try:
                await _read(process, received, normaliser, card, home)
            except Broken as broken:
                ended(str(broken))
            else:
                code = await _exit_code(process)
                await asyncio.to_thread(relay.join, GRACE if code else 0)
                for line in unlogged.copy() if code else ():
                    log.warning("%s: %r", card.name, line)
                how = "closed its output" if code is None else f"exited with code {code}"
                ended(f"Its program {how}. What it wrote to stderr is in the gateway's log.")

    async def close() -> None:
        outgoing.close()
        await asyncio.wait([writer], timeout=GRACE)
        writer.cancel()
        await _stop(process)
        reader.cancel()
        await asyncio.wait([reader, writer])
        for stream in (received, incoming, unsent):
            stream.close()
        if isinstance(process, Process):
            with anyio.move_on_after(GRACE), suppress(*_GONE):
                await process.aclose()

    reader, writer = asyncio.create_task(read()), asyncio.create_task(_write(process, unsent, normaliser))
    try:
        yield incoming, outgoing
    finally:
        closing = asyncio.create_task(close())
        try:
            await asyncio.shield(closing)
        finally:
            await closing  # Even if canceled meanwhile, or the child would be left behind.


async def _spawn(card: McpCard, stderr: TextIO) -> ServerProcess:
    name, *arguments = card.command or ()
    try:
        program = find_program(card, name)
    except Stopped as absent:
        raise Broken(str(absent), unsent=True) from None
    # Without SYSTEMROOT a Windows program cannot open a socket or draw a random number.
    passed = (*card.pass_env, "SYSTEMROOT") if sys.platform == "win32" else card.pass_env
    env = {**card.env, **{variable: os.environ[variable] for variable in passed if variable in os.environ}}
    if unset := [variable for variable in card.pass_env if variable not in os.environ]:
        log.warning("%s passes on %s, which the gateway's environment lacks.", card.file, ", ".join(unset))
    try:
        if sys.platform == "win32":
            return await create_windows_process(program, arguments, env, stderr, card.directory)
        return await anyio.open_process(
            [program, *arguments], env=env, stderr=stderr, cwd=card.directory, start_new_session=True
        )
    except (OSError, ValueError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "its command is not valid"
        raise Broken(f'"{name}" could not be started: {cause}.', unsent=True) from None


def _logged(card: McpCard, catalog: Catalog, unlogged: deque[str]) -> tuple[TextIO, threading.Thread]:
    """A file whose lines go to the log, and the thread that reads it until all who hold it have closed it."""
    reading, writing = os.pipe()
    redactor = Redactor(held_secrets(catalog), [], shapes=True)

    def relay() -> None:
        with open(reading, encoding="utf-8", errors="replace") as lines:
            while line := lines.readline(16 * LONGEST_LOGGED):
                if line := redactor.json(line.strip())[0][:LONGEST_LOGGED]:
                    log.info("%s: %r", card.name, line)
                    if not log.isEnabledFor(logging.INFO):
                        unlogged.append(line)

    thread = threading.Thread(target=relay, name=f"stderr of {card.name}", daemon=True)
    thread.start()
    return open(writing, "w"), thread


async def _read(process: ServerProcess, received: Received, normaliser: Normaliser, card: McpCard, home: Home) -> None:
    assert process.stdout
    failures = []

    def unreadable(text: str) -> None:
        log.warning('"%s" wrote something to stdout that is not an MCP message.', card.name)
        failures.append(normaliser.failure(text))

    framer = Framer(unreadable)
    with suppress(*_GONE):
        async for chunk in process.stdout:
            if framer.size + len(chunk.partition(b"\n")[0]) > (most := home.catalog.settings.limits.remote_bytes):
                raise Broken(f"It sent a message of more than {most:,} bytes (limits.remote_bytes).")
            messages = [normaliser.message(each) for each in framer.feed(chunk)]
            for message in filter(None, (*messages, *failures)):
                await received.send(SessionMessage(jsonrpc_message_adapter.validate_python(message, by_name=False)))
            failures.clear()


async def _write(process: ServerProcess, unsent: Unsent, normaliser: Normaliser) -> None:
    assert process.stdin
    with suppress(*_GONE):
        async for item in unsent:
            message = item.message
            if isinstance(message, JSONRPCRequest):
                normaliser.sent(message.id, message.method)
            await process.stdin.send(_line(message))
            is_probe = isinstance(message, JSONRPCRequest) and message.method == DISCOVER
            # A server that the probe has crashed may not exit until it has read another line.
            if is_probe and not await set_within(normaliser.answered, NUDGE):
                await process.stdin.send(_line(message.model_copy(update={"id": "again"})))


def _line(message: JSONRPCMessage) -> bytes:
    return message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"


async def _exit_code(process: ServerProcess) -> int | None:
    # `wait` would also wait for any grandchild that holds the pipes.
    with anyio.move_on_after(GRACE):
        while process.returncode is None:
            await anyio.sleep(0.01)
    return process.returncode


async def _stop(process: Any) -> None:
    """Ends the whole tree even if the child left politely, since a launcher such as npx has children of its own."""
    with anyio.move_on_after(GRACE), suppress(*_GONE):
        await process.stdin.aclose()
    await _exit_code(process)
    if sys.platform == "win32":
        await terminate_windows_process_tree(process)
    else:
        await terminate_posix_process_tree(process, GRACE)
    await _exit_code(process)
