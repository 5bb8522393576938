"""Files leave the console only as downloads, so that a browser never runs one as a page of this site."""

import asyncio
import re
from collections.abc import Sequence
from urllib.parse import quote

from starlette.responses import Response

from isthmus.adapters.console import wording
from isthmus.adapters.console.page_request import PageRequest
from isthmus.gateway.errors import Unknown
from isthmus.gateway.tasks.parts import Data, File, Part

_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


async def part_download(page: PageRequest, stem: str, parts: Sequence[Part]) -> Response:
    """The part that the path names. `stem` names it if it has no name of its own."""
    shown = page.gateway.oversight.shown
    part = {str(position): part for position, part in enumerate(parts)}.get(page.request.path_params["part"])
    if part is None or (isinstance(part, File) and part.content is None):
        raise Unknown("The gateway holds no such file.")
    text = await asyncio.to_thread(wording.source, part) or ""
    redacted = await asyncio.to_thread(shown, text)
    if isinstance(part, File):
        return attachment((redacted == text and part.content) or redacted.encode(), shown(part.name or stem))
    return attachment(redacted.encode(), f"{shown(stem)}.{'json' if isinstance(part, Data) else 'txt'}")


def attachment(content: bytes, name: str) -> Response:
    name = safe_name(name)
    plain = re.sub(r"[^ -~]", "_", name)
    headers = {
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    return Response(content, headers=headers, media_type="application/octet-stream")


def safe_name(name: str) -> str:
    """Letters, digits and plain punctuation, without folders. A long name keeps its end, where the extension is."""
    name = re.sub(r"[^\w .()+-]", "_", re.split(r"[/\\]", name)[-1])[-100:].strip(" .-")
    return f"_{name}" if _DEVICE.match(name) else name or "file"
