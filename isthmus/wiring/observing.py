"""Traces and metrics."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from isthmus.adapters.telemetry.loop_lag import watch_lag
from isthmus.adapters.telemetry.observer import Telemetry
from isthmus.gateway.background import meanwhile
from isthmus.gateway.errors import Forbidden
from isthmus.wiring.parts import Parts

if TYPE_CHECKING:
    from isthmus.adapters.http.site import Site


@contextmanager
def telemetry() -> Iterator[Telemetry]:
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    if not endpoint and "opentelemetry.sdk.trace" not in sys.modules:
        yield Telemetry(None)
        return
    from isthmus.adapters.telemetry.spans import exporting, of_host

    if (spans := of_host()) or not endpoint:
        yield Telemetry(spans)
        return
    with exporting() as spans:
        yield Telemetry(spans)


def site(parts: Parts) -> Site:
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import Route

    from isthmus.adapters.http.site import Site, caller_of
    from isthmus.adapters.telemetry.metrics import Metrics

    metrics = parts.telemetry.metrics = Metrics(parts.gateway, os.environ.get("PROMETHEUS_MULTIPROC_DIR"))

    async def show(request: Request) -> Response:
        if not (caller := caller_of(request)).admin:
            raise Forbidden("Metrics need an admin's token.")
        return Response(await metrics.exposition(caller), media_type="text/plain; version=0.0.4; charset=utf-8")

    return Site([Route("/metrics", show)], lambda: meanwhile(watch_lag(metrics.loop_lag.observe)))
