"""The event loop that a command's work runs on."""

import atexit
import gc
from collections.abc import Coroutine
from typing import Any, TypeVar

from isthmus.terminal import fail

T = TypeVar("T")


def collect_less_often() -> None:
    """At Python's own threshold the collector runs inside every import and request, and finds little to free."""
    gc.set_threshold(20_000, 10, 10)


def execute(work: Coroutine[Any, Any, T]) -> T:
    """Runs a command's work. What the gateway refuses is printed as it is, with no traceback."""
    import asyncio

    from isthmus.gateway.errors import Refusal, Unavailable

    collect_less_often()
    atexit.register(gc.freeze)  # Or exiting spends up to a second taking the SDKs apart.
    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    try:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            return runner.run(work)
    except Refusal as refusal:
        fail(str(refusal), 1 if isinstance(refusal, Unavailable) else 2)
    except OSError as error:
        if error.filename is None:
            raise
        fail(f"{error.filename}: {error.strerror}.")
