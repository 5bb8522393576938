"""What waits for the viewer's approval, their decision, and the decisions that have been made."""

from collections.abc import Iterable
from decimal import Decimal, InvalidOperation

from starlette.responses import Response

from isthmus.adapters.console.downloads import part_download
from isthmus.adapters.console.page_request import PageRequest
from isthmus.gateway.clock import MINUTE, now
from isthmus.gateway.errors import Invalid, Refusal, WrongState
from isthmus.gateway.service.approvals import Pending, UnknownApproval
from isthmus.gateway.service.paging import position
from isthmus.gateway.service.review import Progress
from isthmus.gateway.tasks.cursors import cursor_of, position_of

PAGE = 50
_DAMAGED = "That link to another page is damaged. Start again from the first."


async def approvals_page(page: PageRequest) -> Response:
    after = position_of(page.param("after"), _DAMAGED)
    pending = sorted(await page.pending(), key=lambda request: position(request.task))
    later = [request for request in pending if after is None or position(request.task) > after]
    shown = later[:PAGE]
    return await page.render(
        "approvals",
        people=[request.task.caller for request in shown],
        pending=pending,
        shown=shown,
        passed=len(pending) - len(later),
        progress=await progress_of(page, shown),
        following=cursor_of(position(shown[-1].task)) if later[PAGE:] else None,
    )


async def progress_of(page: PageRequest, requests: Iterable[Pending]) -> dict[str, Progress]:
    """For each request to raise a limit, by its id."""
    return {each.approval.id: await page.review.progress(each.task) for each in requests if each.approval.limit}


async def request_page(page: PageRequest, refusal: Refusal | None = None) -> Response:
    """One request, whether it waits or has been decided. No other request's buttons are ever on it."""
    viewer, approval_id = page.viewer, page.request.path_params["id"]
    pending = await page.pending()
    request = next((each for each in pending if each.approval.id == approval_id), None)
    decidable = request is not None
    if request := request or await page.review.waiting(viewer, approval_id):
        return await page.render(
            "request",
            refusal,
            people=[request.task.caller],
            pending=pending,
            request=request,
            decidable=decidable,
            progress=await progress_of(page, [request]),
        )
    if (found := await page.review.decided(viewer, approval_id)) is None:
        raise UnknownApproval(approval_id)
    decided, approval = found
    people = [decided.caller, decided.decision.by]
    return await page.render(
        "decided",
        refusal,
        people=people,
        pending=pending,
        decided=decided,
        approval=approval,
        recent=now() - decided.at < MINUTE,
    )


async def decide(page: PageRequest) -> Response:
    """It never leads back to the list, where the next request's button would be under a second click."""
    form, approval_id = page.form, page.request.path_params["id"]
    try:
        root_id = await _decide_once(page, approval_id)
    except Refusal as refusal:
        return await request_page(page, refusal)
    if form.get("from") == "run":
        return page.redirect("runs", root_id, seen=approval_id)
    return page.redirect("approvals", approval_id)


async def _decide_once(page: PageRequest, approval_id: str) -> str:
    """The id of the run. The same decision again, from the same person, is taken as the first."""
    form, viewer = page.form, page.viewer
    if (choice := form.get("decision")) not in ("approved", "refused"):
        raise Invalid("Choose Approve or Refuse.")
    approved, note = choice == "approved", form.get("note", "").strip()
    grant = _amount(form.get("grant", "")) if approved else None
    try:
        return (await page.gateway.approvals.decide(viewer, approval_id, approved, note, grant)).task.id
    except UnknownApproval:
        if (found := await page.review.decided(viewer, approval_id)) is None:
            raise
    decided = found[0]
    if (decided.decision.by, decided.decision.approved) != (viewer.name, approved):
        raise WrongState("Your decision was not taken: this request had been decided already.")
    return decided.root_id


def _amount(text: str) -> Decimal | None:
    try:
        return Decimal(text) if text.strip() else None
    except InvalidOperation:
        raise Invalid("The amount to grant must be a number, such as 2 or 0.25.") from None


async def decisions_page(page: PageRequest) -> Response:
    before = page.param("before")
    if before and not (before.isascii() and before.isdigit() and len(before) < 18):
        raise Invalid(_DAMAGED)
    decisions, following = await page.review.history(page.viewer, int(before) if before else None, PAGE)
    people = [name for each in decisions for name in (each.caller, each.decision.by)]
    return await page.render("decisions", people=people, decisions=decisions, before=before, following=following)


async def approval_file(page: PageRequest) -> Response:
    viewer, approval_id = page.viewer, page.request.path_params["id"]
    if found := await page.review.decided(viewer, approval_id):
        approval = found[1]
    elif viewer.reads_all_runs and (request := await page.review.waiting(viewer, approval_id)):
        approval = request.approval
    else:
        approval = (await page.gateway.approvals.get(viewer, approval_id)).approval
    return await part_download(page, "request", approval.parts if approval else ())
