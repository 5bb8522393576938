"""`serve --workers`: several server processes on one socket, and the small one that keeps them there.

Each worker has a pipe to it. The worker says on it that it is ready, and stops when it is closed. That reaches a worker
on Windows too, and leaves none behind if this process is killed.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

import typer

from isthmus.cli.opening import load
from isthmus.loop import execute
from isthmus.terminal import say

TICK = 0.2
RETRY = 3.0
"""Seconds before replacing a worker that could not even start."""
CLOSING = 10.0
"""Seconds that a worker gets to close its store, once its calls have had theirs."""


class Worker:
    """One server process."""

    def __init__(self, home: Path, listener: socket.socket, *, announces: bool = False) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(home, listener, theirs, announces))
        self.process.start()
        theirs.close()
        self._ready = False

    @property
    def ready(self) -> bool:
        """Whether it ever came to serve."""
        with suppress(EOFError, OSError):
            self._ready = self._ready or (self.pipe.poll() and self.pipe.recv())
        return self._ready


def supervise(home: Path, listener: socket.socket, count: int, grace: float) -> int:
    """Returns the exit code."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    with tempfile.TemporaryDirectory(prefix="isthmus-metrics-", ignore_cleanup_errors=True) as metrics:
        os.environ.update(ISTHMUS_WORKERS=str(count), PROMETHEUS_MULTIPROC_DIR=metrics)
        return _keep(home, listener, count, signals, grace)


def _keep(home: Path, listener: socket.socket, count: int, signals: list[int], grace: float) -> int:
    # One goes first, so that there is one banner, or one account of why the server cannot start.
    workers = [first := Worker(home, listener, announces=True)]
    try:
        while not (signals or first.ready):
            if wait([first.process.sentinel], TICK / 4) and not first.ready:
                first.process.join()
                return max(first.process.exitcode or 0, 0 if signals else 1)
        not_before = 0.0
        while not signals:
            for dead in [worker for worker in workers if not worker.process.is_alive()]:
                say(f"Worker {dead.process.pid} ended with code {dead.process.exitcode}. Starting another.", err=True)
                not_before = not_before if dead.ready else time.monotonic() + RETRY
                dead.pipe.close()
                workers.remove(dead)
            while len(workers) < count and time.monotonic() >= not_before:
                workers.append(Worker(home, listener))
            time.sleep(TICK)
        return 0
    finally:
        listener.close()
        _stop(workers, grace)


def _stop(workers: list[Worker], grace: float) -> None:
    for worker in workers:
        worker.pipe.close()
    deadline = time.monotonic() + grace + CLOSING
    for worker in workers:
        worker.process.join(max(deadline - time.monotonic(), 0))
        worker.process.kill()
        worker.process.join()


def _work(home: Path, listener: socket.socket, pipe: Connection, announces: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too.

    from isthmus.server import run_server

    def started(stop: Callable[[], None]) -> None:
        def watch() -> None:
            with suppress(EOFError, OSError):
                pipe.send(True)
                pipe.recv()
            stop()

        threading.Thread(target=watch, name="supervisor", daemon=True).start()

    try:
        execute(run_server(load(home), listener, announces=announces, started=started))
    except typer.Exit as exit:
        sys.exit(exit.exit_code)
