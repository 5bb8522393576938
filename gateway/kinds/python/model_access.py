"""The key behind `run.models`."""

from __future__ import annotations

import asyncio
import threading

from isthmus.gateway.jobs.job import Job
from isthmus.gateway.kinds.python.run import Failed, Models
from isthmus.gateway.models.local_endpoint import LocalEndpoint, LocalKey


class ModelAccess:
    """Opens the model endpoint to one task's function, if and when it asks."""

    def __init__(self, job: Job, endpoint: LocalEndpoint) -> None:
        self._job = job
        self._endpoint = endpoint
        self._loop = asyncio.get_running_loop()
        self._thread = threading.current_thread()
        self._key: LocalKey | None = None
        self._revoked = False

    def models(self) -> Models:
        """It may be asked for by a step that runs in a thread."""
        if threading.current_thread() is self._thread:
            return self._open()
        return asyncio.run_coroutine_threadsafe(self._open_on_loop(), self._loop).result()

    def revoke(self) -> None:
        self._revoked = True
        if self._key:
            self._endpoint.revoke(self._key)

    async def _open_on_loop(self) -> Models:
        return self._open()

    def _open(self) -> Models:
        if self._revoked:
            raise Failed("The task has stopped, so it can make no more model calls.")
        if self._key is None:
            self._job.endpoint.open()
            self._key = self._endpoint.issue()
            self._key.task_id = self._job.info.task.id
        return Models(self._endpoint.url, self._key.secret)
