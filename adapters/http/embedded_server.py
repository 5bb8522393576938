"""Uvicorn inside a process that has its own log and handles its own signals."""

from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from isthmus.adapters.http.heads import BoundedHeads


class EmbeddedServer(uvicorn.Server):
    """Serves until it is told to stop."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                http=BoundedHeads,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=2,
            )
        )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own raises the signal again afterwards, which would end the process before the store."""
        yield

    def stop(self, *_: object) -> None:
        self.should_exit = True
