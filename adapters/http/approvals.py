"""`/approvals`: what waits for the caller's approval, and their decision."""

from __future__ import annotations

from decimal import Decimal

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from isthmus.adapters.http.bodies import json_response
from isthmus.adapters.http.site import Site, caller_of
from isthmus.gateway.errors import Invalid
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.json import loads


class _Terms(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a decision."""

    note: str | None = None
    grant: float | None = None


def approvals_site(gateway: Gateway) -> Site:
    async def index(request: Request) -> Response:
        return json_response({"approvals": [each.shown() for each in await gateway.approvals.list(caller_of(request))]})

    async def show(request: Request) -> Response:
        return json_response((await gateway.approvals.get(caller_of(request), request.path_params["id"])).shown())

    async def decide(request: Request) -> Response:
        limits, approved = gateway.settings.limits, request.url.path.endswith("/approve")
        try:
            terms = msgspec.convert(loads(await request.body() or b"{}", limits.json_depth), _Terms)
        except msgspec.ValidationError as error:
            raise Invalid(f'The body may have a "note" (text) and a "grant" (a number). {error}') from None
        grant = None if terms.grant is None else Decimal(str(terms.grant))
        decided = await gateway.approvals.decide(
            caller_of(request), request.path_params["id"], approved, terms.note, grant
        )
        return json_response({"id": decided.approval.id, "task_id": decided.task.id, "approved": approved})

    return Site(
        [
            Route("/approvals", index),
            Route("/approvals/{id}", show),
            Route("/approvals/{id}/approve", decide, methods=["POST"]),
            Route("/approvals/{id}/refuse", decide, methods=["POST"]),
        ]
    )
