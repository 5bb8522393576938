"""Files and other parts as MCP content."""

from __future__ import annotations

from base64 import b64encode

from isthmus.adapters.mcp.server.outputs import as_text, file_text, size
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Data, File, Part

MEDIA_ROOM = 600_000
"""Bytes of files in one result. In base64 they stay under the megabyte at which clients refuse a message."""
_MOST_FILES = 50

# A model API refuses the whole request if it is shown an image of any other type.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_AUDIO_SINCE = "2025-03-26"
_LINKS_SINCE = "2025-06-18"


def media_type(part: Part) -> str:
    if isinstance(part, File):
        return part.media_type or "application/octet-stream"
    return part.media_type or ("application/json" if isinstance(part, Data) else "text/plain")


def contents(uri: str, part: Part) -> dict[str, Json]:
    """A part as the contents of a resource."""
    if isinstance(part, File) and part.content is None:
        return {"uri": uri, "mimeType": "text/uri-list", "text": part.url or ""}
    if isinstance(part, File) and part.content and file_text(part) is None:
        return {"uri": uri, "mimeType": media_type(part), "blob": b64encode(part.content).decode()}
    return {"uri": uri, "mimeType": media_type(part), "text": as_text([part])}


class Attachments:
    """The files of one result: each whole while there is room, since clients do not follow links."""

    def __init__(self, version: str, text_room: int) -> None:
        self.blocks: list[dict[str, Json]] = []
        self._version = version
        self._text_room = text_room
        self._media_room = MEDIA_ROOM

    def add(self, file: File, name: str, uri: str) -> bool:
        """Whether the file itself was attached, rather than a link."""
        link = {"type": "resource_link", "uri": uri, "name": name, "mimeType": media_type(file)}
        if block := self._whole(file, uri):
            self.blocks.append(block)
        elif self._version >= _LINKS_SINCE and self._fits(link):
            self.blocks.append(link)
        return block is not None

    def _fits(self, text: Json) -> bool:
        """Takes the room for something that a model would read, if there is enough."""
        if fits := (taken := size(text)) <= self._text_room:
            self._text_room -= taken
        return fits

    def _whole(self, file: File, uri: str) -> dict[str, Json] | None:
        if file.content is None or len(file.content) > self._media_room or len(self.blocks) >= _MOST_FILES:
            return None
        kind = media_type(file).partition(";")[0].strip().lower()
        block: dict[str, Json]
        if kind in _PICTURES or (kind.startswith("audio/") and self._version >= _AUDIO_SINCE):
            block = {"type": kind.partition("/")[0], "mimeType": kind, "data": b64encode(file.content).decode()}
        else:
            resource = contents(uri, file)
            if "text" in resource and not self._fits(resource):
                return None
            block = {"type": "resource", "resource": resource}
        self._media_room -= len(file.content)
        return block
