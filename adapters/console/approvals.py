"""What waits for the viewer's approval, and their decision."""

from decimal import Decimal, InvalidOperation

from starlette.responses import Response

from isthmus.adapters.console.downloads import part_download
from isthmus.adapters.console.page_request import PageRequest
from isthmus.gateway.errors import Invalid, Refusal


async def approvals_page(page: PageRequest) -> Response:
    return await page.render("approvals", decided=page.param("decided"))


async def decide(page: PageRequest) -> Response:
    form = page.form
    try:
        if (decision := form.get("decision")) not in ("approved", "refused"):
            raise Invalid("Choose Approve or Refuse.")
        approved = decision == "approved"
        grant = _amount(form.get("grant", "")) if approved else None
        decided = await page.gateway.approvals.decide(
            page.viewer, page.request.path_params["id"], approved, form.get("note", "").strip(), grant
        )
    except Refusal as refusal:
        return await page.render("approvals", refusal, decided="")
    if form.get("from") == "run":
        return page.redirect("runs", decided.task.id)
    return page.redirect("approvals", decided=decision)


def _amount(text: str) -> Decimal | None:
    try:
        return Decimal(text) if text.strip() else None
    except InvalidOperation:
        raise Invalid("The amount to grant must be a number, such as 2 or 0.25.") from None


async def approval_file(page: PageRequest) -> Response:
    pending = await page.gateway.approvals.get(page.viewer, page.request.path_params["id"])
    return await part_download(page, "request", pending.approval.parts)
