"""What the Agent Cards say, from the home's cards and from what remotes say about themselves."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec.structs import replace

from isthmus.adapters.a2a.wire.card_signatures import signatures_of
from isthmus.adapters.a2a.wire.cards import CardSignatures, Profile, Skill
from isthmus.adapters.http.origins import is_loopback
from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.background import Shared
from isthmus.gateway.cache import Cache
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.errors import Stopped, Unavailable
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.signing import SigningKeys
from isthmus.gateway.json import Json
from isthmus.gateway.offload import offload
from isthmus.gateway.tasks.parts import json_text
from isthmus.gateway.version import VERSION

if TYPE_CHECKING:
    from joserfc.jwk import ECKey

log = logging.getLogger(__name__)

PATIENCE = 3.0
"""Seconds that a card waits for a remote to list its skills."""
MOST_SIGNED = 1024
"""Cards whose signatures are remembered."""


class Profiles:
    """`agent` is None for the gateway as a whole, and `base` is the gateway's URL. Raises `UnknownAgent`."""

    def __init__(self, gateway: Gateway, keys: SigningKeys) -> None:
        self._keys = keys
        self._key: ECKey | None = None
        self._signed: Cache[tuple[str | None, Profile], CardSignatures] = Cache(MOST_SIGNED)
        self._gateway = gateway
        self._directory = gateway.directory
        self._asking: Shared[list[Ability]] = Shared()

    async def published(self, visitor: Caller | None, agent: str | None, base: str) -> Profile:
        """For the well-known names. A token never hides a card that could be read without one."""
        usable = visitor and agent and self._directory.allows(visitor, agent)
        return await self.extended(visitor if usable else None, agent, base)

    async def extended(self, caller: Caller | None, agent: str | None, base: str) -> Profile:
        profile = await self._unsigned(caller, agent, base)
        if not _is_own(base, self._gateway.settings):
            return profile
        key = await self._signing_key()
        if (signatures := self._signed.get((key.kid, profile))) is None:
            signatures = self._signed.keep((key.kid, profile), await offload(profile, signatures_of, profile, key))
        return replace(profile, signatures=signatures)

    async def _signing_key(self) -> ECKey:
        """A card needs nothing else of the store, so while that is down the last key will do."""
        try:
            self._key = await self._keys.current()
        except Unavailable:
            if self._key is None:
                raise
        return self._key

    async def _unsigned(self, caller: Caller | None, agent: str | None, base: str) -> Profile:
        if agent is None:
            return self._gateway_profile(caller, base)
        card = self._directory.card(caller, agent)
        url, skills = f"{base}/a2a/{card.name}/", await self._skills(caller, card)
        takes, gives = card.media_types
        return Profile(
            card.name, card.with_price(card.description), card.version, url, skills, takes, gives, card.owner
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            for asking in self._asking.running.values():
                asking.cancel()

    def _gateway_profile(self, caller: Caller | None, base: str) -> Profile:
        cards = self._directory.cards(caller)
        description = 'A gateway to several agents. Each skill is one: name it as "skill" in the metadata.'
        if (default := self._gateway.settings.a2a.default_agent) in [card.name for card in cards]:
            description += f' Without one, "{default}" answers.'
        return Profile("isthmus", description, VERSION, base, tuple(map(_whole, cards)))

    async def _skills(self, caller: Caller | None, card: Card) -> tuple[Skill, ...]:
        if card.skills:
            return tuple(
                Skill(each.id, each.name or each.id, each.description or card.description, each.tags, each.examples)
                for each in card.skills
            )
        abilities = await self._abilities(caller, card)
        return tuple(_offered(card, ability) for ability in abilities) or (_whole(card),)

    async def _abilities(self, caller: Caller | None, card: Card) -> list[Ability]:
        """A slow remote is left to finish, so that a later request finds its answer ready."""

        async def ask() -> list[Ability]:
            try:
                return await self._directory.abilities(caller, card)
            except Stopped as down:
                log.debug("%s", down)
            except Exception:
                log.exception('Could not list the skills of "%s"', card.name)
            return []

        done, _ = await asyncio.wait([self._asking.start((caller, card.digest), ask)], timeout=PATIENCE)
        return done.pop().result() if done else []


def _is_own(base: str, settings: Settings) -> bool:
    """Without `public_url`, `base` is the request's `Host`, where a stranger may put their own address."""
    if settings.public_url:
        return True
    url = urlsplit(base.lower())
    host = (url.hostname or "").removesuffix(".")
    named = (name for name in settings.allowed_hosts if name != "*")
    return is_loopback(host) or any(fnmatchcase(host, name) or url.netloc == name for name in named)


def _whole(card: Card) -> Skill:
    tags = tuple(dict.fromkeys(tag for skill in card.skills for tag in skill.tags))
    description = card.with_price(card.description) + _schema("Its data part", card.input_schema)
    return Skill(card.name, card.name, description, tags, card.examples)


def _offered(card: Card, ability: Ability) -> Skill:
    description = ability.description or card.description
    if card.has_tools:
        description += f'\n\nSend the data part {{"tool": {json_text(ability.name)}, "arguments": {{...}}}}.'
        description += _schema('"arguments"', ability.input_schema)
    return Skill(ability.name, ability.title or ability.name, description)


def _schema(what: str, schema: Json) -> str:
    """A2A has no field for a skill's schema, and a client cannot call it without one."""
    return f"\n\n{what} must fit this JSON Schema: {json_text(schema)}" if schema else ""
