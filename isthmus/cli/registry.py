"""`isthmus registry`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from isthmus.cli.opening import HomeOption, JsonOption, load, operator
from isthmus.loop import execute
from isthmus.terminal import fail, print_json, say

if TYPE_CHECKING:
    from isthmus.adapters.chain.publishing import Published
    from isthmus.gateway.agents.card import Card
    from isthmus.gateway.home.live import Home
    from isthmus.gateway.json import Json

_PRIVATE_ENDINGS = (".localhost", ".local", ".internal", ".home.arpa")


def publish(
    name: Annotated[str, typer.Argument(metavar="CARD")],
    agent_id: Annotated[
        int | None,
        typer.Option("--id", min=0, max=2**256 - 1, metavar="NUMBER", help="An id that the wallet has, to update."),
    ] = None,
    new: Annotated[bool, typer.Option("--new", help="Mint another id, though the card has one.")] = False,
    allow_private: Annotated[
        bool, typer.Option("--allow-private", help="Publish a public_url that is private, loopback or not https.")
    ] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Put a card's endpoints in an ERC-8004 registry. That is public and for ever. Run it again to update them."""
    if new and agent_id is not None:
        fail("Give --id or --new, not both.")
    loaded = load(home)
    card = _card(loaded, name)
    base = _public_url(loaded, allow_private)
    published = execute(_publish(loaded, card, _services(base, card), agent_id, new))
    if card.visibility != "public":
        say(f'"{name}" is not public: its description was left out, and its Agent Card needs a token.', err=True)
    if urlsplit(base).path:
        say("Others will look for /.well-known/agent-registration.json at the domain's root. Route it here.", err=True)
    if as_json:
        return print_json({"id": published.full_id, "changed": published.changed, "registration": published.file})
    say(f'{"Published" if published.changed else "Nothing has changed in"} "{name}", agent {published.agent_id}.')
    return say(f"Others add it with: isthmus add a2a --registry {published.full_id}")


def _card(home: Home, name: str) -> Card:
    from isthmus.gateway.config.problems import quoted, suggestion

    cards = home.catalog.cards
    if name not in cards:
        fail(f"There is no card named {quoted(name)}.{suggestion(name, cards)}")
    if cards[name].visibility == "internal":
        fail(f'"{name}" is internal ({cards[name].file}), so nobody outside can call it. It was not published.')
    return cards[name]


def _public_url(home: Home, allow_private: bool) -> str:
    from isthmus.adapters.http.addresses import AddressRule

    if not (base := home.catalog.settings.public_url):
        fail('Set "public_url" in isthmus.yaml to the address at which others reach this gateway.')
    url = urlsplit(base)
    host = (url.hostname or "").rstrip(".")
    local_name = host.endswith(_PRIVATE_ENDINGS) or not ("." in host or ":" in host)
    if not allow_private and (url.scheme != "https" or local_name or not AddressRule().permits_host(host)):
        fail(f"public_url, {base}, is not a public https address. To publish it all the same, add --allow-private.")
    return base


def _services(base: str, card: Card) -> list[Json]:
    from mcp_types import LATEST_PROTOCOL_VERSION

    from isthmus.adapters.http.site import MCP_PATH

    return [
        {"name": "A2A", "endpoint": f"{base}/a2a/{card.name}/.well-known/agent-card.json", "version": "1.0"},
        {"name": "MCP", "endpoint": base + MCP_PATH, "version": LATEST_PROTOCOL_VERSION},
    ]


async def _publish(home: Home, card: Card, services: list[Json], agent_id: int | None, new: bool) -> Published:
    from isthmus.adapters.store.audit import AuditRows
    from isthmus.adapters.store.facts import FactRows
    from isthmus.adapters.store.registrations import RegistrationRows
    from isthmus.gateway.audit.records import Record
    from isthmus.wiring.chain import chain_of
    from isthmus.wiring.store import opened

    async with chain_of(home, "isthmus registry") as chain, opened(home) as database, chain.node() as node:
        from isthmus.adapters.chain.publishing import Publisher
        from isthmus.adapters.chain.registry import Registry

        sender = chain.sender(node, FactRows(database))
        publisher = Publisher(Registry(node, chain.registry()), sender, RegistrationRows(database))
        published = await publisher.publish(card, services, agent_id, new)
        # Also when nothing changed, since an earlier try may have ended between its transaction and its record.
        detail = {
            "id": published.full_id,
            "account": sender.address,
            "changed": published.changed,
            "by": operator().name,
        }
        await AuditRows(database).append([Record("registered", agent=card.name, detail=detail)])
        return published


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Publish cards in an ERC-8004 registry. Needs the extra `chain`.")
    group.command()(publish)
    app.add_typer(group, name="registry")
