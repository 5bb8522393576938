"""The options `--since` and `--until`."""

from __future__ import annotations

from datetime import date, datetime
from typing import Annotated

import typer

Since = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The first day, in UTC.")]
Until = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The last day, in UTC.")]


def day(option: datetime | None) -> date | None:
    return option.date() if option else None
