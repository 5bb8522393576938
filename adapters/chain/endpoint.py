"""A node that the operator named. Its URL may hold a key, so a message names only its host."""

import re
from urllib.parse import unquote

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError, place_of
from isthmus.gateway.errors import Invalid, Unavailable

SECONDS = 30
_SHORTEST_KEY = 8


class Endpoint:
    """Where requests for a chain's node or an IPFS node go."""

    def __init__(self, outbound: Outbound, url: str, what: str) -> None:
        """`what` is "chain" or "IPFS". Raises `Invalid`."""
        try:
            self._url = outbound.check(url, guarded=False)
        except HttpError:
            raise Invalid(f"The URL of the {what} node must start with https:// or http://.") from None
        self._outbound = outbound
        self.name = f"The {what} node at {place_of(self._url)}"

    async def post(self, body: bytes, media_type: str, max_bytes: int, path: str = "") -> tuple[int, bytes]:
        """The status and body of its answer. `path` may have a query. Raises `Unavailable`."""
        url = self._url
        if path:
            folder, _, query = path.partition("?")
            url = url.with_path(url.path.rstrip("/") + folder, keep_query=True).extend_query(query)
        headers = {"Content-Type": media_type}
        try:
            async with self._outbound.request(
                "POST", str(url), headers, body, guarded=False, max_bytes=max_bytes, total_seconds=SECONDS
            ) as response:
                return response.status, await response.read()
        except HttpError as error:
            raise Unavailable(f"{self.name} failed. {error}") from None

    def quoted(self, said: object) -> str:
        """What the node said, in short, less any part of its URL that may be a key."""
        text = str(said)
        private = f"{self._url.raw_user or ''}/{self._url.raw_password or ''}/{self._url.raw_path_qs}"
        for piece in re.split("[/?&=]", private):
            if len(piece) >= _SHORTEST_KEY:
                text = text.replace(piece, "...").replace(unquote(piece), "...")
        return " ".join(text.split())[:300].rstrip(".")
