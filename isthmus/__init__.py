"""Isthmus: a gateway between MCP and A2A. Its Python interface is `__all__` here and in `isthmus.kinds`."""

from __future__ import annotations

from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from isthmus.gateway.kinds.python.run import CallFailed, Failed, Reply, Result, Run
    from isthmus.gateway.tasks.parts import Data, File, Text
    from isthmus.wiring.web import App

__all__ = ["CallFailed", "Data", "Failed", "File", "Reply", "Result", "Run", "Text", "create_app"]


def create_app(home: str | PathLike[str] | None = None) -> App:
    """The gateway as an ASGI application, on `home` or else the home that the command line would use."""
    from pathlib import Path

    from isthmus.home import find_home
    from isthmus.wiring.files import load_home
    from isthmus.wiring.web import App

    return App(load_home(find_home(None if home is None else Path(home))))


def __getattr__(name: str) -> object:
    # Loaded on first use, so that the command line starts quickly.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "tasks.parts" if name in ("Data", "File", "Text") else "kinds.python.run"
    return getattr(import_module(f"isthmus.gateway.{module}"), name)
