"""A server as a child process. The SDK's transport would add to its environment, and read a line of any length."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCMessage, JSONRPCRequest, jsonrpc_message_adapter

from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adapters.mcp.client.framing import Framer
from isthmus.adapters.mcp.client.normaliser import DISCOVER, Normaliser
from isthmus.adapters.mcp.client.outcomes import Broken
from isthmus.adapters.process.children import LONGEST_LINE, Child, Children
from isthmus.adapters.process.environment import passed_on
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.agents.secrets import held_secrets
from isthmus.gateway.background import cancel_and_wait
from isthmus.gateway.errors import Stopped
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.home.live import Home
from isthmus.gateway.json import Json
from isthmus.gateway.offload import offload_sized
from isthmus.gateway.signals import set_within

log = logging.getLogger(__name__)

GRACE = 1.0
"""Seconds that a child gets to leave once its stdin is closed."""
NUDGE = 1.0
"""Seconds after which an unanswered probe is sent again."""
LAST_WORDS = 20
"""Lines of stderr that are kept from a log that would leave them out, to be shown if the child exits."""
_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)

Received = MemoryObjectSendStream[SessionMessage | Exception]
Unsent = MemoryObjectReceiveStream[SessionMessage]


@asynccontextmanager
async def child(
    card: McpCard, home: Home, children: Children, ended: Callable[[str], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """An SDK transport. `ended` is given the reason if the child can no longer be spoken to."""
    try:
        process = await children.start(
            card, card.command or (), {**card.env, **passed_on(card.file, card.pass_env)}, card.directory
        )
    except Stopped as stop:
        raise Broken(str(stop), unsent=True) from None
    normaliser = Normaliser(card.name)
    unlogged: deque[str] = deque(maxlen=LAST_WORDS)
    received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    # Unbounded, so that a child which has stopped reading cannot hold up a cancellation.
    outgoing, unsent = anyio.create_memory_object_stream[SessionMessage](float("inf"))

    async def read() -> None:
        with received:
            try:
                await _read(process, received, normaliser, card, home)
            except Broken as broken:
                ended(str(broken))
                return
            await asyncio.wait(gone, timeout=GRACE)
            exited = process.exited.done()
            # One that leaves at the probe is also started without it, and a real fault shows then.
            if exited and process.exited.result() and normaliser.probe is None:
                for line in unlogged:
                    log.warning("%s: %r", card.name, line)
            how = await process.ended() if exited else "closed its output"
            ended(f"Its program {how}. What it wrote to stderr is in the gateway's log.")

    async def close() -> None:
        outgoing.close()
        await asyncio.wait([writer], timeout=GRACE)
        process.stdin.close()
        await asyncio.wait([process.exited], timeout=GRACE)
        children.discard(process, politely=True)
        await asyncio.wait(gone, timeout=2 * GRACE)
        await cancel_and_wait(reader, writer, relay)
        for stream in (received, incoming, unsent):
            stream.close()

    relay = asyncio.create_task(_log_stderr(process, card, home.catalog, unlogged))
    gone: list[asyncio.Future[Any]] = [process.exited, relay]
    reader, writer = asyncio.create_task(read()), asyncio.create_task(_write(process, unsent, normaliser))
    try:
        yield incoming, outgoing
    finally:
        closing = asyncio.create_task(close())
        try:
            await asyncio.shield(closing)
        finally:
            await closing  # Even if canceled meanwhile, or the child would be left behind.


async def _log_stderr(process: Child, card: McpCard, catalog: Catalog, unlogged: deque[str]) -> None:
    redactor = Redactor(held_secrets(catalog), [], shapes=True)
    # A line is cut only after it is redacted, so that no part of a secret is left.
    async for whole in process.stderr_lines(16 * LONGEST_LINE):
        line = redactor.json(whole.strip())[0][:LONGEST_LINE]
        log.info("%s: %r", card.name, line)
        if not log.isEnabledFor(logging.INFO):
            unlogged.append(line)
        await asyncio.sleep(0)  # One read can hold thousands of lines.


async def _read(process: Child, received: Received, normaliser: Normaliser, card: McpCard, home: Home) -> None:
    failures = []

    def unreadable(text: str) -> None:
        log.warning('"%s" wrote something to stdout that is not an MCP message.', card.name)
        failures.append(normaliser.failure(text))

    framer = Framer(unreadable)
    with suppress(*_GONE):
        while chunk := await process.stdout.read(2**16):
            if framer.size + len(chunk.partition(b"\n")[0]) > (most := home.catalog.settings.limits.remote_bytes):
                raise Broken(f"It sent a message of more than {most:,} bytes (limits.remote_bytes).")
            may_end = b"\n" in chunk or chunk.endswith(b"}")
            found: list[dict[str, Json]] = await offload_sized(framer.size if may_end else 0, list, framer.feed(chunk))
            messages = [normaliser.message(each) for each in found]
            for message in filter(None, (*messages, *failures)):
                await received.send(SessionMessage(jsonrpc_message_adapter.validate_python(message, by_name=False)))
            failures.clear()


async def _write(process: Child, unsent: Unsent, normaliser: Normaliser) -> None:
    with suppress(*_GONE):
        async for item in unsent:
            message = item.message
            if isinstance(message, JSONRPCRequest):
                normaliser.sent(message.id, message.method)
            process.stdin.write(_line(message))
            is_probe = isinstance(message, JSONRPCRequest) and message.method == DISCOVER
            # A server that the probe has crashed may not exit until it has read another line.
            if is_probe and not await set_within(normaliser.answered, NUDGE):
                process.stdin.write(_line(message.model_copy(update={"id": "again"})))
            await process.stdin.drain()


def _line(message: JSONRPCMessage) -> bytes:
    return message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
