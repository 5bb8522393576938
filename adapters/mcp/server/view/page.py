"""The view as a resource: one HTML document, joined from the files in `static`."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

from isthmus.adapters.mcp.server.apps import APP_MEDIA_TYPE, VIEW_URI
from isthmus.gateway.json import Json
from isthmus.gateway.version import VERSION

_SCRIPTS = ("host.js", "text.js", "transcript.js", "outcome.js", "fields.js", "controls.js", "polling.js", "main.js")
"""They share one scope, and each uses only those before it."""

_ABOUT: dict[str, Json] = {"uri": VIEW_URI, "mimeType": APP_MEDIA_TYPE, "_meta": {"ui": {"prefersBorder": True}}}
LISTED = _ABOUT | {"name": "live-view", "title": "Live view of a task"}


@cache
def contents() -> dict[str, Json]:
    script = "\n".join([f'const VERSION = "{VERSION}";', *map(_source, _SCRIPTS)])
    html = _source("view.html").replace("/* style */", _source("view.css")).replace("/* script */", script)
    return _ABOUT | {"text": html}


def _source(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")
