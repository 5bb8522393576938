"""The options `--since` and `--until`."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated

import typer

from isthmus.gateway.clock import DAY, FOR_EVER, SECOND
from isthmus.terminal import fail

Since = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The first day, in UTC.")]
Until = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The last day, in UTC.")]


def span(since: datetime | None, until: datetime | None) -> tuple[int, int]:
    def start(day: datetime) -> int:
        return int(day.replace(tzinfo=UTC).timestamp()) * SECOND

    if since and until and since > until:
        fail("--since is later than --until, so no day would be included.")
    return start(since) if since else 0, start(until) + DAY if until else FOR_EVER
