"""Telemetry, and the upkeep of the audit trail."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

from adapters.store.audit import AuditRows
from adapters.telemetry.observer import Telemetry
from gateway.clock import DAY, now
from gateway.errors import Forbidden, Unavailable
from isthmus.wiring.parts import Parts

if TYPE_CHECKING:
    from adapters.http.site import Site

log = logging.getLogger(__name__)

SEAL_EVERY = 1.0
"""Seconds. A record can be changed unnoticed for no longer than this."""


@contextmanager
def telemetry() -> Iterator[Telemetry]:
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    if not endpoint and "opentelemetry.sdk.trace" not in sys.modules:
        yield Telemetry(None)
        return
    from adapters.telemetry.spans import exporting, of_host

    if (spans := of_host()) or not endpoint:
        yield Telemetry(spans)
        return
    with exporting() as spans:
        yield Telemetry(spans)


def site(parts: Parts) -> Site:
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import Route

    from adapters.http.site import Site, caller_of
    from adapters.telemetry.metrics import Metrics

    metrics = parts.telemetry.metrics = Metrics(parts.gateway, os.environ.get("PROMETHEUS_MULTIPROC_DIR"))

    async def show(request: Request) -> Response:
        if not (caller := caller_of(request)).admin:
            raise Forbidden("Metrics need an admin's token.")
        return Response(await metrics.exposition(caller), media_type="text/plain; version=0.0.4; charset=utf-8")

    return Site([Route("/metrics", show)])


@asynccontextmanager
async def sealing(parts: Parts) -> AsyncIterator[None]:
    trail = AuditRows(parts.database)

    async def seal(*, prune: bool) -> None:
        try:
            await trail.seal()
            before = now() - int(parts.gateway.settings.retention_days * DAY)
            while prune and await trail.prune(before):
                await trail.seal()
        except Unavailable:
            pass
        except Exception:
            log.exception("Could not seal the audit trail")

    async def keep() -> None:
        pruned = 0
        while True:
            await asyncio.sleep(SEAL_EVERY)
            # Once a day, since each pruning adds a record that will itself be pruned.
            due, pruned = (True, now()) if now() - pruned > DAY else (False, pruned)
            await seal(prune=due)

    keeper = asyncio.create_task(keep())
    try:
        yield
    finally:
        keeper.cancel()
        await asyncio.wait([keeper])
        await seal(prune=False)
