"""Each card's own threads, which keep its blocking code out of the way of the gateway and of other cards.

`asyncio.to_thread` always uses the event loop's default executor, so that one is replaced by a `Router`.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from isthmus.gateway.fairness import FairQueue

P = ParamSpec("P")
T = TypeVar("T")
Submit = Callable[[Callable[[], Any]], Future[Any]]

THREADS = min(32, (os.cpu_count() or 1) + 4)
"""For each card: as many as Python gives a whole event loop."""

_submit: ContextVar[Submit | None] = ContextVar("submit", default=None)


class CardThreads:
    """A pool that serves callers in turn. Its threads end when it is idle, and never keep the process from exiting."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._waiting: FairQueue[tuple[Future[Any], Callable[[], Any]]] = FairQueue()
        self._threads = 0

    def submit(self, caller: str, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._threads < THREADS:
                threading.Thread(target=self._serve, name=f"card-{self._name}", daemon=True).start()
                self._threads += 1
            self._waiting.put(caller, (future, work))
        return future

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                future, work = self._waiting.take()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)


class Router(ThreadPoolExecutor):
    """Passes an agent's work to its card's threads, and does all other work itself."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if submit := _submit.get():
            return submit(functools.partial(fn, *args, **kwargs))
        return super().submit(fn, *args, **kwargs)


@contextmanager
def using_threads(submit: Submit | None) -> Iterator[None]:
    """Says where the block's blocking work goes, and that of any task it starts. None is the gateway's own threads."""
    token = _submit.set(submit)
    try:
        yield
    finally:
        _submit.reset(token)


def current_threads() -> Submit | None:
    return _submit.get()


def in_gateway(method: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """For what the gateway does at an agent's request, which must not wait for the agent's threads."""

    @functools.wraps(method)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with using_threads(None):
            return await method(*args, **kwargs)

    return call
