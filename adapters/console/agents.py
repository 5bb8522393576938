"""The agents that the viewer may use: their health, their policy, how to reach them, and a box to try them."""

import asyncio

from starlette.responses import Response

from isthmus.adapters.console.page_request import PageRequest
from isthmus.adapters.console.snippets import sample_data, snippets_of
from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.errors import Invalid, NotConnected, Refusal, Stopped, UnknownAgent
from isthmus.gateway.home.explain import explain
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import loads
from isthmus.gateway.money import from_usd
from isthmus.gateway.names import card_of
from isthmus.gateway.service.tasks import Request
from isthmus.gateway.tasks.parts import Data, Message, Part, Text

CHECK_SECONDS = 15


def visible_cards(page: PageRequest) -> list[Card]:
    """An admin also sees the cards that nobody may call directly."""
    gateway, viewer = page.gateway, page.viewer
    if viewer.admin:
        return [card for card in gateway.catalog.cards.values() if viewer.in_scope(card.name)]
    return gateway.directory.cards(viewer)


def _card(page: PageRequest) -> Card:
    name = page.request.path_params["name"]
    if (card := next((card for card in visible_cards(page) if card.name == name), None)) is None:
        raise UnknownAgent(name)
    return card


async def agents_page(page: PageRequest) -> Response:
    cards = sorted(visible_cards(page), key=lambda card: (card.visibility == "internal", card.name))
    return await page.render(
        "agents",
        cards=[(card, page.gateway.kinds.missing(card), card.remote) for card in cards],
        warnings=page.gateway.catalog.warnings if page.viewer.admin else (),
        missing_tools=await page.gateway.remotes.problems() if page.viewer.admin else (),
    )


async def agent_page(page: PageRequest, refusal: Refusal | None = None) -> Response:
    """A remote is only asked how it is with `check`, which the script fetches once the page is showing."""
    gateway, viewer, card = page.gateway, page.viewer, _card(page)
    abilities, failure = await _check(page, card) if card.remote and page.param("check") else (None, None)
    subject = viewer
    if viewer.admin and (page.param("caller") or page.param("groups")):
        groups = tuple(filter(None, map(str.strip, page.param("groups").split(","))))
        subject = Caller(page.param("caller") or viewer.name, groups)
    known = {each.name for each in visible_cards(page)}
    rows = explain(gateway.catalog, subject, card.name)
    data = await sample_data(card)
    return await page.render(
        "agent",
        refusal,
        people=[subject.name],
        data=data,
        card=card,
        lack=gateway.kinds.missing(card),
        remote=card.remote,
        abilities=abilities,
        failure=failure and str(failure),
        unconnected=isinstance(failure, NotConnected),
        missing_tools=await gateway.remotes.problems(card) if viewer.admin else (),
        subject=subject,
        # The guard prompt is kept from callers, as the system prompt is.
        policy=[row for row in rows if viewer.admin or row.key != "guard.prompt"],
        usable=not viewer.role and gateway.directory.allows(viewer, card.name),
        callees=[name for name in card.callees if card_of(name) in known],
        price=from_usd(card.price_per_call_usd or 0),
        examples=card.examples,
        snippets=snippets_of(card, page.base, data),
    )


async def _check(page: PageRequest, card: Card) -> tuple[list[Ability] | None, Stopped | None]:
    """What a remote offers, or why it is down. It is asked now, since its list may be a remembered one."""
    asker = page.viewer if page.gateway.directory.allows(page.viewer, card.name) else None
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            if failure := await page.gateway.remotes.failure(card, asker):
                return None, failure
            return await page.gateway.directory.abilities(asker, card), None
    except Stopped as stop:
        return None, stop
    except TimeoutError:
        return None, Stopped("error", f'"{card.name}" did not answer within {CHECK_SECONDS} s.')


async def try_agent(page: PageRequest) -> Response:
    card, tool = _card(page), page.form.get("tool", "").strip()
    try:
        return await start(page, f"{card.name}.{tool}" if tool else card.name)
    except Refusal as refusal:
        return await agent_page(page, refusal)


async def start(page: PageRequest, agent: str, context_id: str | None = None) -> Response:
    """Starts a run from the form that was sent, and goes to its page."""
    text, data, cap = (page.form.get(name, "") for name in ("message", "data", "max_cost_usd"))
    parts: list[Part] = [Text(text)] if text.strip() else []
    if data.strip():
        parts.append(Data(loads(data.encode(), page.gateway.settings.limits.json_depth)))
    if not parts:
        raise Invalid("Write a message first.")
    try:
        max_cost_usd = float(cap) if cap.strip() else None
    except ValueError:
        raise Invalid("The cost cap must be a number of dollars, such as 0.25.") from None
    message = Message("user", tuple(parts))
    request = Request(
        agent=agent,
        message=message,
        context_id=context_id,
        max_cost_usd=max_cost_usd,
        via="console",
        once=page.form.get("once"),
    )
    view = await page.gateway.tasks.send(page.viewer, request)
    return page.redirect("runs", view.task.id)
