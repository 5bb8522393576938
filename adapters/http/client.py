"""Outbound HTTP: to remote agents, webhooks, files and issuers."""

from __future__ import annotations

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from isthmus.adapters.http.addresses import AddressRule
from isthmus.adapters.http.events import Event, EventParser
from isthmus.adapters.http.failures import HttpError, explained, not_permitted, place_of, refused_by_proxy
from isthmus.adapters.http.proxies import Proxies
from isthmus.adapters.http.retry_after import whole_seconds_in

if TYPE_CHECKING:
    import aiohttp
    from yarl import URL

# Under the five seconds after which uvicorn and Node close an idle connection, so that few are found stale.
_KEEP_ALIVE_SECONDS = 4
_ENDING_SECONDS = 1


class Response:
    """A response of any status, whose body can be read once, inside the `request` block."""

    def __init__(self, raw: aiohttp.ClientResponse, max_bytes: int, limit_name: str, idle_seconds: float) -> None:
        self.status = raw.status
        self.headers: Mapping[str, str] = raw.headers
        self._raw = raw
        self._left = self._max_bytes = max_bytes
        self._limit_name = limit_name
        self._idle_seconds = idle_seconds
        self._waiting_since: float | None = None
        self._watchdog: asyncio.TimerHandle | None = None
        self._ending = False

    @property
    def media_type(self) -> str:
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    @property
    def retry_after(self) -> int | None:
        return whole_seconds_in(self.headers.get("Retry-After"))

    async def chunk(self) -> bytes:
        """The next piece of the body, decompressed. It is empty at the end."""
        content = self._raw.content
        if content.at_eof() and not content.exception():
            return b""
        self._waiting_since = time.monotonic()
        if self._watchdog is None:
            self._watch()
        try:
            chunk = await content.readany()
        except Exception as error:
            raise explained(error, self._raw.url) from None
        finally:
            self._waiting_since = None
        self._left -= len(chunk)
        if self._left < 0:
            message = f"{place_of(self._raw.url)} sent more than {self._max_bytes:,} bytes ({self._limit_name})."
            raise HttpError(message, permanent=True)
        return chunk

    def restart_count(self) -> None:
        """For a stream that outlives its calls, whose cap is on each event and not on their sum."""
        self._left = self._max_bytes

    async def read(self) -> bytes:
        chunks = []
        while chunk := await self.chunk():
            chunks.append(chunk)
        return b"".join(chunks)

    async def events(self) -> AsyncGenerator[Event]:
        """The body as server-sent events. The cap on bytes covers the whole stream."""
        parser = EventParser()
        while chunk := await self.chunk():
            for event in parser.feed(chunk):
                yield event

    def expect_end(self) -> None:
        """Little is left of the body. A connection is used again only if all of it came, so `release` will wait."""
        self._ending = True

    def release(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        if self._ending and not self._raw.closed:
            timer = asyncio.get_running_loop().call_later(_ENDING_SECONDS, self._raw.release)
            self._raw.content.on_eof(timer.cancel)
        else:
            self._raw.release()

    def _watch(self) -> None:
        """One timer for the whole body. aiohttp sets its own anew for each piece, and drops it at a malformed one."""
        if (connection := self._raw.connection) and connection.protocol:
            connection.protocol.read_timeout = None
        silent = 0 if self._waiting_since is None else time.monotonic() - self._waiting_since
        if silent >= self._idle_seconds:
            self._raw.content.set_exception(TimeoutError())
        else:
            self._watchdog = asyncio.get_running_loop().call_later(self._idle_seconds - silent, self._watch)


class Outbound:
    """Pooled connections, through any proxy. It follows no redirect, keeps no cookie, and reads no `.netrc`."""

    def __init__(self, allow_private: Iterable[str] = ()) -> None:
        """`allow_private` lists the private hosts, addresses and ranges that guarded requests may reach."""
        self._rule = AddressRule(allow_private)
        self._proxies = Proxies()
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    @asynccontextmanager
    async def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        *,
        guarded: bool,
        ca_file: Path | None = None,
        max_bytes: int,
        limit_name: str = "the limit on a response",
        connect_seconds: float = 10,
        idle_seconds: float = 60,
        total_seconds: float | None = None,
    ) -> AsyncIterator[Response]:
        """Sends a request, and raises `HttpError` if that or reading its body fails. A POST is never sent twice.

        Set `guarded` for any URL that the operator did not write. `limit_name` is the setting behind `max_bytes`.
        `ca_file` holds an authority to trust besides the machine's.
        `idle_seconds` bounds each silence, the wait for the headers included. Only `total_seconds` bounds a server
        that trickles, or that never reads a large body.
        """
        import aiohttp

        target = self.check(url, guarded=guarded)
        proxy = self._proxies.for_url(target)
        timeout = aiohttp.ClientTimeout(total=total_seconds, connect=connect_seconds, sock_read=idle_seconds)
        try:
            dialled = await self._pinned(target) if guarded and proxy else target
            raw = await self._session(guarded and not proxy).request(
                method,
                dialled,
                headers=headers if dialled is target else {**(headers or {}), "Host": place_of(target)},
                data=body,
                timeout=timeout,
                allow_redirects=False,
                proxy=proxy,
                ssl=_trusting(ca_file) if ca_file else True,
                server_hostname=target.raw_host if dialled is not target and target.scheme == "https" else None,
            )
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            raise explained(error, target) from None
        if proxy and raw.status == 407:
            raw.release()
            raise refused_by_proxy(target, raw.status)
        response = Response(raw, max_bytes, limit_name, idle_seconds)
        try:
            yield response
        finally:
            response.release()

    def allow(self, allow_private: Iterable[str]) -> None:
        """Replaces the list. A pooled connection that it no longer allows lasts until it falls idle."""
        self._rule.replace(allow_private)

    def check(self, url: str, *, guarded: bool) -> URL:
        """Raises `HttpError` for a URL that `request` would refuse before looking up its host."""
        from yarl import URL

        try:
            target = URL(url)
            usable = target.scheme in ("http", "https") and target.host and target.port
        except (ValueError, IndexError):
            usable = False
        if not usable:
            raise HttpError("The URL is not a valid http or https URL.", unsent=True, permanent=True)
        if guarded and not self._rule.permits_host(target.raw_host or ""):
            raise not_permitted(target)
        return target

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def _pinned(self, target: URL) -> URL:
        """The URL with a checked address for its host, since a proxy that looked the name up might get another."""
        from isthmus.adapters.http.resolver import GuardedResolver, NotPermitted

        host = target.raw_host or ""
        if self._rule.lists(host):
            return target
        try:
            found = await GuardedResolver(self._rule).resolve(host, target.port or 0, socket.AF_UNSPEC)
        except NotPermitted:
            raise not_permitted(target) from None
        except OSError:
            message = f"The address of {place_of(target)} cannot be checked: its name was not found."
            raise HttpError(
                f"{message} If only the proxy knows it, list it in webhooks.allow_private.", unsent=True
            ) from None
        return target.with_host(min(found, key=lambda each: each["family"])["host"])

    def _session(self, guarded: bool) -> aiohttp.ClientSession:
        # Two pools, so that a guarded request never inherits a connection that nothing checked.
        if guarded not in self._sessions:
            import aiohttp

            from isthmus.adapters.http.resolver import GuardedResolver

            resolver = GuardedResolver(self._rule) if guarded else None
            self._sessions[guarded] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, resolver=resolver),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "isthmus"},
                trust_env=False,
            )
        return self._sessions[guarded]


def _trusting(ca_file: Path) -> ssl.SSLContext:
    try:
        return _context(ca_file, ca_file.stat().st_mtime_ns)
    except OSError:
        raise HttpError(
            f"No certificate can be read from {ca_file.name} (ca_file).", unsent=True, permanent=True
        ) from None


@lru_cache(maxsize=64)
def _context(ca_file: Path, changed_at: int) -> ssl.SSLContext:
    """Connections are pooled by their context, so one that a private authority vouches for serves no other card."""
    context = ssl.create_default_context()
    context.load_verify_locations(ca_file)
    return context
