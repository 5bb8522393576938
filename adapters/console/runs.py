"""The first page: what is running, what waits for the viewer, and the runs that fit a search."""

from datetime import UTC, date, datetime, time

from msgspec.structs import replace
from starlette.responses import Response

from isthmus.adapters.console.agents import visible_cards
from isthmus.adapters.console.page_request import PageRequest
from isthmus.adapters.console.wording import shown_state, stopped_by
from isthmus.gateway.clock import DAY, SECOND, now
from isthmus.gateway.errors import Invalid
from isthmus.gateway.policy.ledger import period_around
from isthmus.gateway.service.paging import Page, first_page, full_page, position
from isthmus.gateway.service.roles import reads_runs
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.cursors import cursor_of, position_of
from isthmus.gateway.tasks.events import Usage
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task

PAGE = 25
MOST_COUNTED = 99
FILTERS = ("search", "agent", "state", "caller", "since", "until", "context")


async def runs_page(page: PageRequest) -> Response:
    oversight, viewer = page.gateway.oversight, page.viewer
    if not reads_runs(viewer):
        return page.redirect("spend")
    filters = {name: page.param(name) for name in FILTERS}
    runs, following = await _find(page, _query(filters, page.param("before")))

    async def count(state: State, since: int | None = None) -> str:
        found, more = await _find(page, Query(state=state, changed_after=since, limit=MOST_COUNTED))
        return f"{len(found)}{'+' if more else ''}"

    pending = await page.pending()
    callers = [task.caller for task in (*runs, *(request.task for request in pending))]
    return await page.render(
        "runs",
        people=[*callers, *(person for task in runs for person in stopped_by(task))],
        pending=pending,
        runs=runs,
        openings=await page.review.openings(runs),
        filters=filters,
        before=page.param("before"),
        following=following and cursor_of(following),
        agents=sorted({card.name for card in visible_cards(page)} | {filters["agent"]} - {""}),
        questions=[] if viewer.role else await _questions(page),
        running=await count(State.WORKING),
        waiting=await count(State.INPUT_REQUIRED),
        failed=await count(State.FAILED, now() - DAY),
        spent=sum((row.usage for row in await oversight.spend(viewer, period_around("day", now())[0])), Usage()),
    )


async def problems_page(page: PageRequest) -> Response:
    """The banner about a broken file asks here whether it still holds."""
    return await page.render("problems", pending=[])


def _query(filters: dict[str, str], before: str) -> Query:
    since, until = _day(filters["since"]), _day(filters["until"])
    if since is not None and until is not None and since > until:
        raise Invalid("The first day comes after the last. Swap them.")
    return Query(
        search=filters["search"] or None,
        card=filters["agent"] or None,
        caller=filters["caller"] or None,
        context_id=filters["context"] or None,
        state=_state(filters["state"]),
        changed_after=since,
        changed_before=None if until is None else until + DAY,
        before=position_of(before, "That link to older runs is damaged. Start again from the newest."),
        limit=PAGE,
    )


async def _find(page: PageRequest, query: Query) -> Page:
    """By the state that the console shows, in which some runs that are stored as rejected count as failed."""

    async def stored(batch: Query) -> list[Task]:
        return (await page.gateway.oversight.runs(page.viewer, batch))[0]

    if query.state not in (State.FAILED, State.REJECTED):
        return await page.gateway.oversight.runs(page.viewer, query)
    found, more = [], False
    for state in {query.state, State.REJECTED}:
        tasks, following = await full_page(
            stored, replace(query, state=state), lambda task: shown_state(task) is query.state
        )
        found += tasks
        more = more or following is not None
    return first_page(sorted(found, key=position, reverse=True), query.limit, more=more)


async def _questions(page: PageRequest) -> list[Task]:
    """The viewer's own runs that wait for them."""
    found: list[Task] = []
    for state in (State.INPUT_REQUIRED, State.AUTH_REQUIRED):
        query = Query(caller=page.viewer.name, state=state, limit=MOST_COUNTED)
        found += (await page.gateway.oversight.runs(page.viewer, query))[0]
    return [task for task in found if task.status.waiting and not task.status.waiting.approval]


def _state(name: str) -> State | None:
    try:
        return State(name) if name else None
    except ValueError:
        raise Invalid(f"The state must be one of {', '.join(State)}.") from None


def _day(text: str) -> int | None:
    """When that UTC day begins."""
    try:
        return int(datetime.combine(date.fromisoformat(text), time(), UTC).timestamp()) * SECOND if text else None
    except ValueError:
        raise Invalid(f'"{text[:40]}" is not a day. Write one as 2026-12-25.') from None
