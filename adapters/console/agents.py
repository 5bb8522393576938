"""The agents that the viewer may use: their health, their policy, how to reach them, and a box to try them."""

import asyncio

from starlette.responses import Response

from isthmus.adapters.console.page_request import Visit
from isthmus.adapters.console.snippets import snippets_of
from isthmus.gateway.agents.cards import A2ACard, Card, McpCard
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.errors import Invalid, Refusal, Stopped, UnknownAgent
from isthmus.gateway.home.explain import explain
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import loads
from isthmus.gateway.money import from_usd
from isthmus.gateway.names import card_of
from isthmus.gateway.service.tasks import Request
from isthmus.gateway.tasks.parts import Data, Message, Part, Text

CHECK_SECONDS = 15


def visible_cards(visit: Visit) -> list[Card]:
    """An admin also sees the cards that nobody may call directly."""
    gateway, viewer = visit.gateway, visit.viewer
    if viewer.admin:
        return [card for card in gateway.catalog.cards.values() if viewer.in_scope(card.name)]
    return gateway.directory.cards(viewer)


def _card(visit: Visit) -> Card:
    name = visit.request.path_params["name"]
    if (card := next((card for card in visible_cards(visit) if card.name == name), None)) is None:
        raise UnknownAgent(name)
    return card


def _remote(card: Card) -> bool:
    return isinstance(card, A2ACard | McpCard)


async def agents_page(visit: Visit) -> Response:
    cards = sorted(visible_cards(visit), key=lambda card: (card.visibility == "internal", card.name))
    return await visit.page(
        "agents",
        cards=[(card, visit.gateway.services.missing(card), _remote(card)) for card in cards],
        warnings=visit.gateway.catalog.warnings if visit.viewer.admin else (),
    )


async def agent_page(visit: Visit, refusal: Refusal | None = None) -> Response:
    """A remote is only asked how it is with `check`, which the script fetches once the page is showing."""
    gateway, viewer, card = visit.gateway, visit.viewer, _card(visit)
    abilities, trouble = await _check(visit, card) if _remote(card) and visit.param("check") else (None, None)
    subject = viewer
    if viewer.admin and (visit.param("caller") or visit.param("groups")):
        groups = tuple(filter(None, map(str.strip, visit.param("groups").split(","))))
        subject = Caller(visit.param("caller") or viewer.name, groups)
    known = {each.name for each in visible_cards(visit)}
    rows = explain(gateway.catalog, subject, card.name)
    return await visit.page(
        "agent",
        refusal,
        card=card,
        lack=gateway.services.missing(card),
        remote=_remote(card),
        abilities=abilities,
        trouble=trouble,
        subject=subject,
        # The guard prompt is kept from callers, as the system prompt is.
        policy=[row for row in rows if viewer.admin or row.key != "guard.prompt"],
        usable=gateway.directory.allows(viewer, card.name),
        callees=[name for name in card.callees if card_of(name) in known],
        price=from_usd(card.price_per_call_usd or 0),
        examples=card.examples,
        snippets=snippets_of(card, visit.base),
    )


async def _check(visit: Visit, card: Card) -> tuple[list[Ability] | None, str | None]:
    """What a remote offers, or why that cannot be learned."""
    asker = visit.viewer if visit.gateway.directory.allows(visit.viewer, card.name) else None
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            return await visit.gateway.directory.abilities(asker, card), None
    except Stopped as stop:
        return None, str(stop)
    except TimeoutError:
        return None, f'"{card.name}" did not answer within {CHECK_SECONDS} s.'


async def try_agent(visit: Visit) -> Response:
    card, tool = _card(visit), visit.form.get("tool", "").strip()
    try:
        return await start(visit, f"{card.name}.{tool}" if tool else card.name)
    except Refusal as refusal:
        return await agent_page(visit, refusal)


async def start(visit: Visit, agent: str, context_id: str | None = None) -> Response:
    """Starts a run from the form that was sent, and goes to its page."""
    text, data, cap = (visit.form.get(name, "") for name in ("message", "data", "max_cost_usd"))
    parts: list[Part] = [Text(text)] if text.strip() else []
    if data.strip():
        parts.append(Data(loads(data.encode(), visit.gateway.settings.limits.json_depth)))
    if not parts:
        raise Invalid("Write a message first.")
    try:
        max_cost_usd = float(cap) if cap.strip() else None
    except ValueError:
        raise Invalid("The cost cap must be a number of dollars, such as 0.25.") from None
    message = Message("user", tuple(parts))
    request = Request(agent=agent, message=message, context_id=context_id, max_cost_usd=max_cost_usd, via="console")
    view = await visit.gateway.tasks.send(visit.viewer, request)
    return visit.redirect("runs", view.task.id)
