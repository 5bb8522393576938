"""The first page: what is running, what waits for the viewer, and how the latest runs ended."""

from starlette.responses import Response

from isthmus.adapters.console.agents import visible_cards
from isthmus.adapters.console.page_request import Visit
from isthmus.gateway.clock import DAY, now
from isthmus.gateway.errors import Invalid
from isthmus.gateway.policy.ledger import period_around
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.cursors import cursor_of, position_of
from isthmus.gateway.tasks.states import State

PAGE = 25
MOST_COUNTED = 99


async def runs_page(visit: Visit) -> Response:
    oversight, viewer = visit.gateway.oversight, visit.viewer
    filters = {name: visit.param(name) for name in ("agent", "caller", "state")}
    query = Query(
        card=filters["agent"] or None,
        caller=filters["caller"] or None,
        state=_state(filters["state"]),
        before=position_of(visit.param("before"), "That link to older runs is damaged. Start again from the newest."),
        limit=PAGE,
    )
    runs, following = await oversight.runs(viewer, query)

    async def count(state: State, since: int | None = None) -> str:
        found, more = await oversight.runs(viewer, Query(state=state, changed_after=since, limit=MOST_COUNTED))
        return f"{len(found)}{'+' if more else ''}"

    questions = [
        task
        for state in (State.INPUT_REQUIRED, State.AUTH_REQUIRED)
        for task in (await oversight.runs(viewer, Query(caller=viewer.name, state=state, limit=MOST_COUNTED)))[0]
        if task.status.waiting and not task.status.waiting.approval
    ]
    return await visit.page(
        "runs",
        runs=runs,
        filters=filters,
        before=visit.param("before"),
        following=following and cursor_of(following),
        agents=sorted({card.name for card in visible_cards(visit)} | {filters["agent"]} - {""}),
        questions=questions,
        running=await count(State.WORKING),
        waiting=await count(State.INPUT_REQUIRED),
        failed=await count(State.FAILED, now() - DAY),
        spent=sum(row.cost for row in await oversight.spend(viewer, period_around("day", now())[0])),
    )


def _state(name: str) -> State | None:
    try:
        return State(name) if name else None
    except ValueError:
        raise Invalid(f"The state must be one of {', '.join(State)}.") from None
