"""Rate limits, counted in the database so that every process shares them. Each is kept for each caller."""

import math

from isthmus.adapters.store.database import Transaction
from isthmus.gateway.clock import MINUTE, SECOND
from isthmus.gateway.errors import RateLimited
from isthmus.gateway.phrases import counted
from isthmus.gateway.policy.resolution import Rate
from isthmus.gateway.tasks.task import Task

_LAST_AND_OLDEST = (
    "SELECT latest, (SELECT at FROM requests WHERE rate = $1 AND number = latest - $2 + 1)"
    " FROM (SELECT coalesce(max(number), 0) AS latest FROM requests WHERE rate = $1) AS counted"
)


async def admit(transaction: Transaction, root: Task, rates: tuple[Rate, ...]) -> None:
    caller = root.caller
    for rate in rates:
        if limit := rate.concurrent_runs:
            working = await transaction.rows(
                "SELECT agent, count(*) FROM runs WHERE caller = $1 AND paused = 0 GROUP BY agent", caller.name
            )
            selected = sum(n for agent, n in working if rate.selector.selects(caller.name, caller.groups, agent))
            if selected >= limit.value:
                raise RateLimited(
                    f"{caller.name} may have {counted(limit.value, 'run')} working at once ({limit.source}).", 1
                )
        if limit := rate.requests_per_minute:
            key = f"{rate.policy}/{caller.name}"
            [(last, oldest)] = await transaction.rows(_LAST_AND_OLDEST, key, limit.value)
            if oldest is not None and (wait := oldest + MINUTE - root.created_at) > 0:
                text = f"{caller.name} may start {counted(limit.value, 'run')} a minute ({limit.source})."
                raise RateLimited(text, math.ceil(wait / SECOND))
            transaction.put("INSERT INTO requests VALUES ($1, $2, $3)", key, last + 1, root.created_at)
