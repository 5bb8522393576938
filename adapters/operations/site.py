"""`/operations` and `/approvals`: the routes behind `--url`."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any, TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from isthmus.adapters.http.bodies import SlicedResponse
from isthmus.adapters.http.site import Site, caller_of
from isthmus.adapters.operations import approvals, audit, spend, tasks, tokens
from isthmus.adapters.operations.keys import KeyStores, ListKeys, RotateKey, WithdrawKey
from isthmus.adapters.operations.operation import Download, Operation, Routed, Stores
from isthmus.adapters.operations.receipts import CreateReceipt
from isthmus.gateway.errors import Forbidden, Invalid
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.grants import ACCESS_PREFIX
from isthmus.gateway.identity.signing import SigningKeys
from isthmus.gateway.json import encode_aside, loads
from isthmus.gateway.offload import offload
from isthmus.gateway.receipts.issuing import Receipts

R = TypeVar("R", bound=Routed)
Kind = type[Operation[Any]] | type[Download[Any]]

_ON_GATEWAY: list[Kind] = [
    approvals.ListApprovals,
    approvals.ShowApproval,
    approvals.Approve,
    approvals.Refuse,
    tasks.ListTasks,
    tasks.ShowTask,
    tasks.Reply,
    tasks.Cancel,
    spend.ShowSpend,
    spend.ExportSpend,
]
_ON_STORES: list[Kind] = [
    audit.ExportAudit,
    audit.VerifyAudit,
    tokens.CreateToken,
    tokens.ListTokens,
    tokens.ListGrants,
    tokens.Revoke,
]
_ON_KEYS: list[Kind] = [ListKeys, RotateKey, WithdrawKey]
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def operations_site(gateway: Gateway, stores: Stores, receipts: Receipts, signing: SigningKeys) -> Site:
    keys = KeyStores(signing, stores.trail)

    def route(kind: Kind, source: object) -> Route:
        async def answer(request: Request) -> Response:
            # Its person agreed to calls of agents and reading of tasks, and to nothing more.
            viewer, is_client = caller_of(request), ACCESS_PREFIX in request.headers["authorization"]
            if is_client and isinstance(source, Stores | KeyStores):
                raise Forbidden("An OAuth client's token opens neither tokens, keys nor the audit trail. Use your own.")
            if is_client and kind in (tasks.Reply, tasks.Cancel):
                viewer = msgspec.structs.replace(viewer, admin=False)
            asked = await _read(request, kind, gateway.settings.limits.json_depth)
            if isinstance(asked, Download):
                return await _streamed(asked.chunks(source, viewer), asked.media_type)
            assert isinstance(asked, Operation)
            body = await encode_aside(await asked.perform(source, viewer))
            return SlicedResponse(body, headers=_HEADERS, media_type="application/json")

        return Route(kind.path, answer, methods=[kind.method])

    routes = [*(route(kind, gateway) for kind in _ON_GATEWAY), *(route(kind, stores) for kind in _ON_STORES)]
    return Site([*routes, *(route(kind, keys) for kind in _ON_KEYS), route(CreateReceipt, receipts)])


async def _read(request: Request, kind: type[R], depth: int) -> R:
    body = await request.body()

    def read() -> R:
        fields = loads(body or b"{}", depth) if kind.method == "POST" else dict(request.query_params)
        if not isinstance(fields, dict):
            raise Invalid("The body must be a JSON object.")
        try:
            return msgspec.convert(fields | request.path_params, kind, strict=kind.method == "POST")
        except msgspec.ValidationError as error:
            raise Invalid(f"The request does not fit {kind.path}: {error}") from None

    return await offload(body, read)


async def _streamed(chunks: AsyncIterator[bytes], media_type: str) -> Response:
    first = await anext(chunks)

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for chunk in chunks:
            yield chunk

    return StreamingResponse(whole(), headers=_HEADERS, media_type=media_type)
