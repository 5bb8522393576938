"""Measuring how long the event loop keeps its callbacks waiting."""

import asyncio
import time
from collections.abc import Callable

INTERVAL = 0.1


async def watch_lag(observe: Callable[[float], None]) -> None:
    """Gives `observe` the seconds by which each wake-up was late, until it is canceled."""
    while True:
        due = time.perf_counter() + INTERVAL
        await asyncio.sleep(INTERVAL)
        observe(max(time.perf_counter() - due, 0))
