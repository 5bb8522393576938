"""Finding a remote agent's card, and remembering how the agent was last reached."""

from __future__ import annotations

import asyncio
import math
import time

from msgspec import Struct
from msgspec.structs import replace

from isthmus.adapters.a2a.client.failures import passing
from isthmus.adapters.a2a.client.pinning import Untrusted, vouched_for
from isthmus.adapters.a2a.client.remote import Remote
from isthmus.adapters.a2a.wire.calling import Interface
from isthmus.adapters.a2a.wire.remote_cards import RemoteCard, card_urls, confined, is_beneath, read_card
from isthmus.adapters.a2a.wire.replies import RemoteError
from isthmus.adapters.http.access import Refused
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.errors import Invalid, Stopped
from isthmus.gateway.json import loads

FRESH_SECONDS = 300
FETCH_SECONDS = 30
_CARD_BYTES = 1024 * 1024


class Route(Struct, frozen=True, omit_defaults=True):
    """One way of reaching an agent."""

    interface: Interface
    streaming: bool = False


class Discovery:
    """Caches one remote's Agent Card and the route that last worked."""

    def __init__(self, remote: Remote) -> None:
        self.proven: Route | None = None
        """The route on which the agent last took a message, until its card changes."""
        self._remote = remote
        self._found: RemoteCard | None = None
        self._found_at = -math.inf
        self._fetching: asyncio.Task[RemoteCard] | None = None

    async def card(self, max_age: float) -> RemoteCard:
        """Everyone who asks during a fetch shares it. Raises one of `REQUEST_FAILURES`, or `Stopped`."""
        if self._found and time.monotonic() - self._found_at < max_age:
            return self._found
        return await asyncio.shield(self._refresh())

    async def known(self) -> RemoteCard:
        """The card for a call. One that has merely grown old serves while the next is fetched."""
        if self._found is None or self._found_at == -math.inf:
            return await self.card(0)
        if time.monotonic() - self._found_at > FRESH_SECONDS:
            self._found_at = time.monotonic()
            self._refresh()
        return self._found

    @property
    def sure(self) -> bool:
        """Whether a message can go out at once."""
        return self.proven is not None and self._found_at != -math.inf

    def doubt(self) -> None:
        """A call failed, so the agent may have moved or changed: the next one reads its card again."""
        self._found_at = -math.inf

    def routes(self, found: RemoteCard) -> list[Route]:
        """Likeliest first. A card may promise a stream that the agent does not have."""
        ways = (True, False) if found.streaming else (False,)
        return [Route(interface, streaming) for interface in found.interfaces for streaming in ways]

    async def close(self) -> None:
        if self._fetching:
            self._fetching.cancel()
            await asyncio.wait([self._fetching])

    def _refresh(self) -> asyncio.Task[RemoteCard]:
        if self._fetching is None:
            self._fetching = asyncio.create_task(self._fetch())
            self._fetching.add_done_callback(self._fetched)
        return self._fetching

    def _fetched(self, fetching: asyncio.Task[RemoteCard]) -> None:
        self._fetching = None
        if fetching.cancelled():
            return
        if isinstance(fetching.exception(), Untrusted):
            self._found = self.proven = None
        elif fetching.exception() is None:
            if fetching.result() != self._found:
                self.proven = None
            self._found, self._found_at = fetching.result(), time.monotonic()

    async def _fetch(self) -> RemoteCard:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                found = await self._search()
        except TimeoutError:
            raise HttpError(f"Its Agent Card did not come within {FETCH_SECONDS} s.", permanent=True) from None
        if endpoint := self._remote.card.endpoint:
            interfaces = dict.fromkeys(replace(interface, url=endpoint) for interface in found.interfaces)
            return replace(found, interfaces=tuple(interfaces), elsewhere=())
        return found

    async def _search(self) -> RemoteCard:
        card = self._remote.card
        refusal: RemoteError | Refused | None = None
        for url in [card.card_url] if card.card_url else card_urls(card.url):
            try:
                status, body = await self._remote.fetch(url, _CARD_BYTES)
            except Refused as refused:
                refusal = refusal or refused
                continue
            if status == 200:
                try:
                    served = loads(body, self._remote.limits.json_depth)
                    found = read_card(served, card.url)
                except Invalid:
                    continue  # Many sites answer every path with their front page.
                if card.card_keys:
                    found = await vouched_for(card, served)
                if card.card_url or card.endpoint or is_beneath(url, card.url):
                    return found
                own = confined(found, card.url)
                if own != found and refusal and refusal.status == 401:
                    raise refusal
                return own
            error = RemoteError(f"HTTP {status}, when asked for its Agent Card.", status)
            # A 500 may be how it says that there is no such file.
            if passing(error) and status != 500:
                raise error
            if status == 500 or 300 <= status < 400:
                refusal = refusal or error
        if card.card_keys:
            raise refusal or Untrusted(card, "it has no Agent Card to check. Correct its url or card_url.")
        if card.endpoint:
            return read_card({"name": card.name}, card.endpoint)
        raise refusal or Stopped(
            "error",
            f'"{card.name}" has no Agent Card at {"its card_url" if card.card_url else "the well-known addresses"}. '
            f"Correct {card.file}, or name the agent's endpoint there to do without one.",
        )
