"""An IPFS node, through the RPC API of kubo."""

import re
import secrets

import msgspec

from isthmus.adapters.chain.endpoint import SECONDS, Endpoint
from isthmus.gateway.errors import Invalid, Unavailable

_URI = re.compile(r"ipfs://(?:ipfs/)?([A-Za-z0-9]{40,120}(?:/[\w-][\w.-]{0,200}){0,10})/?", re.ASCII | re.IGNORECASE)
_REPLY_BYTES = 64 * 1024


class _Reply(msgspec.Struct, rename="pascal"):
    hash: str = ""
    message: str = ""


class Ipfs:
    """Each method raises `Unavailable` if the node fails."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    async def add(self, content: bytes) -> str:
        """Pins it, and returns its `ipfs:` URI."""
        boundary = secrets.token_hex(16)
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="file"\r\n\r\n'
        form = head.encode() + content + f"\r\n--{boundary}--\r\n".encode()
        media_type = f"multipart/form-data; boundary={boundary}"
        status, body = await self._endpoint.post(form, media_type, _REPLY_BYTES, "/api/v0/add?cid-version=1&pin=true")
        uri = f"ipfs://{_reply(body).hash}"
        if status != 200 or not _URI.fullmatch(uri):
            raise self._failure("did not take the file", status, body)
        return uri

    async def read(self, uri: str, max_bytes: int) -> bytes:
        """Raises `Invalid` for a URI that names no content, and for a file that is too large."""
        if not (found := _URI.fullmatch(uri)):
            raise Invalid("Its ipfs: URI is not a CID and a plain path.")
        path = f"/api/v0/cat?arg=/ipfs/{found[1]}&length={max_bytes + 1}&timeout={SECONDS - 2}s"
        status, body = await self._endpoint.post(b"", "text/plain", max_bytes + _REPLY_BYTES, path)
        if status != 200:
            raise self._failure(f"did not give {uri}", status, body)
        if len(body) > max_bytes:
            raise Invalid(f"{uri} is larger than {max_bytes:,} bytes.")
        return body

    def _failure(self, what: str, status: int, body: bytes) -> Unavailable:
        cause = self._endpoint.quoted(_reply(body).message) or f"HTTP {status}. Check that the URL is of its RPC API"
        return Unavailable(f"{self._endpoint.name} {what}: {cause}.")


def _reply(body: bytes) -> _Reply:
    try:
        return msgspec.json.decode(body, type=_Reply)
    except (msgspec.DecodeError, UnicodeError):
        return _Reply()
