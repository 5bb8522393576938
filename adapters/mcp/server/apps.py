"""The MCP Apps extension: its names, and whether a client has it."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from isthmus.gateway.json import Json

APPS_EXTENSION = "io.modelcontextprotocol/ui"
APP_MEDIA_TYPE = "text/html;profile=mcp-app"
VIEW_URI = "ui://isthmus/task.html"
"""Saved chats name it, so it must not change."""

SESSION_HEADER = "mcp-session-id"
APPS_SESSION = "apps."
"""Without sessions, an older client's capabilities are forgotten after `initialize`. One that has the extension is
given a session id that starts with this, and so repeats the fact in every request. The id grants nothing."""

_LONGEST_OPENING = 32_000


def declares_apps(extensions: Mapping[str, Json] | None) -> bool:
    settings = extensions.get(APPS_EXTENSION) if extensions else None
    media_types = settings.get("mimeTypes") if isinstance(settings, dict) else None
    return isinstance(media_types, list) and APP_MEDIA_TYPE in media_types


def opens_with_apps(body: bytes) -> bool:
    """Whether a request's body is an `initialize` that declares the extension."""
    if len(body) > _LONGEST_OPENING or b"mcp-app" not in body:
        return False
    try:
        frame = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
    match frame:
        case {"method": "initialize", "params": {"capabilities": {"extensions": dict() as extensions}}}:
            return declares_apps(extensions)
    return False
