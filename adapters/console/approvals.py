"""What waits for the viewer's approval, and their decision."""

from decimal import Decimal, InvalidOperation

from starlette.responses import Response

from isthmus.adapters.console.downloads import part_download
from isthmus.adapters.console.page_request import Visit
from isthmus.gateway.errors import Invalid, Refusal


async def approvals_page(visit: Visit) -> Response:
    return await visit.page("approvals", decided=visit.param("decided"))


async def decide(visit: Visit) -> Response:
    form = visit.form
    try:
        if (decision := form.get("decision")) not in ("approved", "refused"):
            raise Invalid("Choose Approve or Refuse.")
        approved = decision == "approved"
        grant = _amount(form.get("grant", "")) if approved else None
        decided = await visit.gateway.approvals.decide(
            visit.viewer, visit.request.path_params["id"], approved, form.get("note", "").strip(), grant
        )
    except Refusal as refusal:
        return await visit.page("approvals", refusal, decided="")
    if form.get("from") == "run":
        return visit.redirect("runs", decided.task.id)
    return visit.redirect("approvals", decided=decision)


def _amount(text: str) -> Decimal | None:
    try:
        return Decimal(text) if text.strip() else None
    except InvalidOperation:
        raise Invalid("The amount to grant must be a number, such as 2 or 0.25.") from None


async def approval_file(visit: Visit) -> Response:
    pending = await visit.gateway.approvals.get(visit.viewer, visit.request.path_params["id"])
    return await part_download(visit, "request", pending.approval.parts)
