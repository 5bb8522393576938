"""The keys that open the model endpoint, and the task that each spends for."""

from __future__ import annotations

import secrets
from functools import partial
from typing import Protocol

from starlette.requests import Request

from isthmus.adapters.http.baggage import task_in
from isthmus.adapters.http.site import note_refusal
from isthmus.gateway.errors import Forbidden, Unauthenticated
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.tokens import PREFIX, hashed
from isthmus.gateway.models.local_endpoint import LocalKey


class Keys(Protocol):
    """One sort of key."""

    async def check(self, request: Request) -> object:
        """Raises a `Refusal` unless the request has a good key."""

    async def task_for(self, request: Request) -> str:
        """Checks the key too. Raises a `Refusal` or `CallDenied`."""

    def local(self, request: Request) -> LocalKey | None:
        """The request's key, if its agent is one that this process runs."""


def _key_in(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    bearer = token.strip() if scheme.lower() == "bearer" else ""
    # An SDK that finds both of its variables sends both, and only one of them may be ours.
    sent = [key for key in (request.headers.get("x-api-key", "").strip(), bearer) if key]
    if not sent:
        raise Unauthenticated("Send the agent's key as `Authorization: Bearer` or `x-api-key`.")
    return next((key for key in sent if key.startswith(PREFIX)), sent[0])


class AgentKeys:
    """Those that `isthmus token create --as-agent` makes, for remote agents."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def check(self, request: Request) -> str:
        key, verify = _key_in(request), self._gateway.tokens.verify_agent
        try:
            card = await verify(key)
        except (Unauthenticated, Forbidden) as refusal:
            note_refusal(request, refusal)
            raise
        request.scope["open_request"].rests_on(key, partial(verify, key))
        return card

    async def task_for(self, request: Request) -> str:
        card = await self.check(request)
        return await self._gateway.model_calls.task_for(card, task_in(request.headers.getlist("baggage")))

    def local(self, request: Request) -> None:
        return None


class LocalKeys:
    """Those of the agents that this process runs itself."""

    def __init__(self) -> None:
        self._keys: dict[str, LocalKey] = {}

    def issue(self) -> LocalKey:
        key = LocalKey(PREFIX + secrets.token_urlsafe(32))
        self._keys[hashed(key.secret)] = key
        return key

    def revoke(self, key: LocalKey) -> None:
        self._keys.pop(hashed(key.secret), None)

    def local(self, request: Request) -> LocalKey | None:
        return self._keys.get(hashed(_key_in(request)))

    async def check(self, request: Request) -> LocalKey:
        if key := self.local(request):
            return key
        raise Unauthenticated("The key is not known, or its task has ended.")

    async def task_for(self, request: Request) -> str:
        if task_id := (await self.check(request)).task_id:
            return task_id
        raise Forbidden("The agent is working on no task, so there is nothing to charge the call to.")
