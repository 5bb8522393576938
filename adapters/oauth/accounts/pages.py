"""The pages where a person who is signed in connects, sees and disconnects their accounts and clients."""

from __future__ import annotations

from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from isthmus.adapters.http.bodies import json_response
from isthmus.adapters.http.site import OpenRoute, base_url
from isthmus.adapters.oauth.accounts.connecting import Connecting
from isthmus.adapters.oauth.accounts.links import CONNECT, Links
from isthmus.adapters.oauth.accounts.registrations import CALLBACK, CLIENT_DOCUMENT, client_metadata
from isthmus.adapters.oauth.accounts.tokens import CallerTokens
from isthmus.adapters.oauth.forms import form_of, query_of, required, with_query
from isthmus.adapters.oauth.pages import page, page_route, redirect
from isthmus.adapters.oauth.sessions import ACCOUNTS, CookieSessions
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.clock import iso
from isthmus.gateway.errors import Forbidden
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.grants import Grant, Grants

DISCONNECT = "/oauth/disconnect"


class AccountPages:
    """A link that is passed on connects nothing, since each step acts only for whoever is signed in."""

    def __init__(
        self,
        gateway: Gateway,
        sessions: CookieSessions,
        grants: Grants,
        connecting: Connecting,
        tokens: CallerTokens,
        links: Links,
    ) -> None:
        self._gateway = gateway
        self._sessions = sessions
        self._grants = grants
        self._connecting = connecting
        self._tokens = tokens
        self._links = links

    def routes(self) -> list[Route]:
        return [
            page_route(CONNECT, self._offer),
            page_route(CONNECT, self._begin, "POST"),
            page_route(CALLBACK, self._finish),
            page_route(ACCOUNTS, self._list),
            page_route(DISCONNECT, self._disconnect, "POST"),
            page_route(DISCONNECT, self._to_list),
            OpenRoute(CLIENT_DOCUMENT, self._document),
        ]

    async def _offer(self, request: Request) -> Response:
        query = query_of(request)
        name, proof = required(query, "card"), query.get("for")
        here = with_query(CONNECT, {"card": name, "for": proof})
        if (caller := await self._sessions.caller(request)) is None:
            return redirect(self._sessions.sign_in_url(request, here))
        values = {"caller": caller, "csrf": self._sessions.csrf_token(request), "here": here}
        if not self._links.is_for(name, caller.name, proof):
            return page("wrong_person", 403, **values)
        caller.refuse_if_read_only()
        card = self._connecting.card(name)
        if card.grant == "exchange":
            if not await self._tokens.is_ready(card, caller.name):
                return redirect(self._sessions.sign_in_url(request, here))
            await self._connecting.resume(card, caller.name)
            return page("connected", card=card, listed=True)
        return page("connect", 200, card=card, host=_host(card), proof=proof, **values)

    async def _begin(self, request: Request) -> Response:
        form = await form_of(request)
        name = required(form, "card")
        if (caller := await self._sessions.caller(request)) is None:
            return redirect(
                self._sessions.sign_in_url(request, with_query(CONNECT, {"card": name, "for": form.get("for")}))
            )
        self._sessions.check_csrf(request, form.get("csrf"))
        caller.refuse_if_read_only()
        if not self._links.is_for(name, caller.name, form.get("for")) or self._connecting.card(name).grant != "user":
            raise Forbidden("This link was made for somebody else. Nothing was connected.")
        return redirect(await self._connecting.begin(self._connecting.card(name), caller.name, self._base(request)))

    async def _finish(self, request: Request) -> Response:
        if (caller := await self._sessions.caller(request)) is None:
            raise Forbidden("Nothing was connected: that sign-in began in another browser.")
        return page("connected", card=await self._connecting.finish(caller.name, query_of(request)), listed=True)

    async def _list(self, request: Request) -> Response:
        if (session := await self._sessions.session(request)) is None:
            return redirect(self._sessions.sign_in_url(request, ACCOUNTS))
        caller = session.caller
        return page(
            "accounts",
            rows=await self._rows(caller),
            grants=await self._grants_of(session),
            session_id=session.id,
            caller=caller,
            csrf=self._sessions.csrf_token(request),
            iso=iso,
        )

    async def _grants_of(self, session: Grant) -> list[Grant]:
        """A token with a role or a scope is shown only what came from it, and not what the caller's others gave."""
        caller, token_id = session.caller, session.basis.token_id
        whole = caller.role is None and caller.agents is None
        return [each for each in await self._grants.held_by(caller.name) if whole or each.basis.token_id == token_id]

    async def _rows(self, caller: Caller) -> list[dict[str, object]]:
        held = {
            name: account for _, name, account in await self._tokens.accounts.all(caller.name) if not account.exchanged
        }
        cards = {card.name: card for card in self._connecting.cards() if card.grant == "user"}
        usable = {name for name in cards if self._gateway.directory.allows(caller, name)}
        rows: list[dict[str, object]] = []
        for name in sorted(name for name in usable | held.keys() if _covers(caller, name)):
            card, account = cards.get(name), held.get(name)
            rows.append(
                {
                    "name": name,
                    "host": card and _host(card),
                    "since": account and iso(account.connected_at),
                    "scope": account and account.scope,
                    "current": bool(card and account and account.audience == card.audience),
                    "proof": card and self._links.proof(name, caller.name),
                }
            )
        return rows

    async def _disconnect(self, request: Request) -> Response:
        form = await form_of(request)
        if (session := await self._sessions.session(request)) is None:
            return await self._to_list(request)
        caller = session.caller
        self._sessions.check_csrf(request, form.get("csrf"))
        caller.refuse_if_read_only()
        if "card" not in form:
            return await self._revoke(session, required(form, "grant"))
        if _covers(caller, form["card"]):
            await self._connecting.disconnect(form["card"], caller.name, caller.name)
        return await self._to_list(request)

    async def _revoke(self, session: Grant, grant_id: str) -> Response:
        """It answers with a page of its own. In the list, the next row's button would move under a second click."""
        if any(grant.id == grant_id for grant in await self._grants_of(session)):
            await self._grants.end(grant_id, "by_person")
        return page("revoked")

    async def _to_list(self, request: Request) -> Response:
        return redirect(self._base(request) + ACCOUNTS)

    async def _document(self, request: Request) -> Response:
        base = self._base(request)
        return json_response({"client_id": base + CLIENT_DOCUMENT, **client_metadata(base)})

    def _base(self, request: Request) -> str:
        return base_url(request, self._gateway.settings)


def _covers(caller: Caller, card: str) -> bool:
    """Whether the token may use the caller's account at that card."""
    return not caller.role and (caller.in_scope(card) or caller.has_tool_of(card))


def _host(card: CardWithCredential) -> str:
    return urlsplit(card.url or "").netloc
