"""The first page: what is running, what waits for the viewer, and how the latest runs ended."""

from starlette.responses import Response

from isthmus.adapters.console.agents import visible_cards
from isthmus.adapters.console.page_request import PageRequest
from isthmus.gateway.clock import DAY, now
from isthmus.gateway.errors import Invalid
from isthmus.gateway.policy.ledger import period_around
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.cursors import cursor_of, position_of
from isthmus.gateway.tasks.events import Usage
from isthmus.gateway.tasks.states import State

PAGE = 25
MOST_COUNTED = 99


async def runs_page(page: PageRequest) -> Response:
    oversight, viewer = page.gateway.oversight, page.viewer
    filters = {name: page.param(name) for name in ("agent", "caller", "state")}
    query = Query(
        card=filters["agent"] or None,
        caller=filters["caller"] or None,
        state=_state(filters["state"]),
        before=position_of(page.param("before"), "That link to older runs is damaged. Start again from the newest."),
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
    return await page.render(
        "runs",
        runs=runs,
        filters=filters,
        before=page.param("before"),
        following=following and cursor_of(following),
        agents=sorted({card.name for card in visible_cards(page)} | {filters["agent"]} - {""}),
        questions=questions,
        running=await count(State.WORKING),
        waiting=await count(State.INPUT_REQUIRED),
        failed=await count(State.FAILED, now() - DAY),
        spent=sum((row.usage for row in await oversight.spend(viewer, period_around("day", now())[0])), Usage()),
    )


def _state(name: str) -> State | None:
    try:
        return State(name) if name else None
    except ValueError:
        raise Invalid(f"The state must be one of {', '.join(State)}.") from None
