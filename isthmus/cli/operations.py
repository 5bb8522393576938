"""Carrying out an operation on the home, or with `--url` on a running gateway."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from isthmus.cli.mcp import endpoint_of
from isthmus.cli.opening import load, name_fallback, operating, operator
from isthmus.loop import execute

if TYPE_CHECKING:
    from isthmus.adapters.operations.client import Client
    from isthmus.adapters.operations.operation import Download, Operation, Stores
    from isthmus.gateway.gateway import Gateway

Source = TypeVar("Source")
Opening = Callable[[], AbstractAsyncContextManager[Source]]

UrlOption = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="A running gateway to work on, with ISTHMUS_TOKEN.")
]


def gateway_of(home: Path | None, *, settings_only: bool = True) -> Opening[Gateway]:
    @asynccontextmanager
    async def opening() -> AsyncIterator[Gateway]:
        async with operating(home, settings_only=settings_only) as parts:
            yield parts.gateway

    return opening


def stores_of(home: Path | None, *, settings_only: bool = True) -> Opening[Stores]:
    """A leaked token must be revocable while a card is broken, so by default only the settings have to be sound."""

    @asynccontextmanager
    async def opening() -> AsyncIterator[Stores]:
        from isthmus.adapters.operations.operation import Stores
        from isthmus.adapters.store.audit import AuditRows
        from isthmus.adapters.store.oauth import GrantRows
        from isthmus.adapters.store.tokens import TokenRows
        from isthmus.gateway.identity.grants import Grants
        from isthmus.gateway.identity.tokens import Tokens
        from isthmus.wiring.store import opened

        name_fallback(home)
        loaded = load(home, settings_only=settings_only)
        async with opened(loaded) as database:
            grants = Grants(GrantRows(database), lambda: loaded.catalog.settings)
            yield Stores(loaded, Tokens(TokenRows(database)), grants, AuditRows(database))

    return opening


@asynccontextmanager
async def client_of(url: str) -> AsyncIterator[Client]:
    from isthmus.adapters.http.client import Outbound
    from isthmus.adapters.operations.client import Client
    from isthmus.following.remote import gateway_address, own_token

    base, token, outbound = gateway_address(endpoint_of(url)), own_token(), Outbound()
    try:
        yield Client(outbound, base, token)
    finally:
        await outbound.close()


def perform(operation: Operation[Source], url: str | None, opening: Opening[Source]) -> Any:
    """The answer as plain JSON, from wherever it came."""
    import msgspec

    async def work() -> Any:
        if url is not None:
            async with client_of(url) as client:
                return await client.ask(operation)
        async with opening() as source:
            return msgspec.to_builtins(await operation.perform(source, operator()))

    return execute(work())


def print_download(download: Download[Source], url: str | None, opening: Opening[Source]) -> None:
    download_to(sys.stdout.buffer.write, download, url, opening)


def download_to(
    take: Callable[[bytes], object], download: Download[Source], url: str | None, opening: Opening[Source]
) -> None:
    async def write(chunks: AsyncIterator[bytes]) -> None:
        async for chunk in chunks:
            take(chunk)

    async def work() -> None:
        if url is not None:
            async with client_of(url) as client:
                return await write(client.download(download, download.media_type))
        async with opening() as source:
            return await write(download.chunks(source, operator()))

    execute(work())
