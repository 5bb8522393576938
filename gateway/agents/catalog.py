"""One consistent reading of the home: its cards, policies and settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType

from isthmus.gateway.agents.card import Card, CardClasses
from isthmus.gateway.cache import Cache
from isthmus.gateway.config.problems import Problem
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.errors import Stopped
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.policy.calls import Call, Verdicts
from isthmus.gateway.policy.combining import resolve, resolve_child, selecting, standing
from isthmus.gateway.policy.resolution import Effective
from isthmus.gateway.policy.schema import Policy

_REMEMBERED = 16_384


@dataclass(frozen=True, eq=False)
class Catalog:
    """Finds a card by name, and the rules for a call to it. It never changes: a reload makes a new one."""

    cards: Mapping[str, Card]
    policies: tuple[Policy, ...] = ()
    settings: Settings = field(default_factory=Settings)
    warnings: tuple[Problem, ...] = ()
    stamp: object = None
    """The state of the files just before they were read, so that an edit made since is never missed."""
    kinds: CardClasses = field(default_factory=dict)
    settings_only: bool = False
    """The cards and policies were not read, so their absence says nothing."""
    _by_caller: Cache[object, Effective] = field(default_factory=lambda: Cache(_REMEMBERED), init=False, repr=False)
    _by_standing: Cache[object, Effective] = field(default_factory=lambda: Cache(_REMEMBERED), init=False, repr=False)
    """Callers and agents that the policies do not tell apart share their rules, however many there are."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "cards", MappingProxyType(dict(self.cards)))

    def card(self, agent: str) -> Card | None:
        """The card of `agent`, which may be `card.tool` if that card has tools."""
        name, dot, tool = agent.partition(".")
        card = self.cards.get(name)
        return card if not dot or (tool and card and card.has_tools) else None

    def callee(self, agent: str) -> Card:
        """For a run under way, which an edit may have left naming a card that has gone."""
        if (card := self.card(agent)) is None:
            raise Stopped("error", f'There is no longer an agent named "{agent}".')
        return card

    @cached_property
    def conditional(self) -> tuple[Policy, ...]:
        """The policies that depend on a call's arguments or on a tool's hints."""
        return tuple(policy for policy in self.policies if policy.match.condition)

    def verdicts(self, caller: Caller, agent: str, call: Call) -> Verdicts:
        return call.verdicts(selecting(self.conditional, caller, agent))

    def policy(self, caller: Caller, path: tuple[str, ...], verdicts: tuple[Verdicts, ...] = ()) -> Effective:
        """The rules for the last agent in `path`, which lists the agents from the root down.

        `verdicts` has an entry for the call to each. Without them, the rules are for listings and admit nothing.
        """
        key = (caller.name, caller.groups, path, verdicts)
        return self._by_caller.get(key) or self._by_caller.keep(key, self._resolved(caller, path, verdicts))

    def _resolved(self, caller: Caller, path: tuple[str, ...], verdicts: tuple[Verdicts, ...]) -> Effective:
        key = (tuple(standing(self.policies, caller, agent) for agent in path), verdicts)
        if effective := self._by_standing.get(key):
            return effective
        own = verdicts[-1] if verdicts else None
        if len(path) == 1:
            effective = resolve(self.policies, caller, path[0], own)
        else:
            parent = self.policy(caller, path[:-1], verdicts[:-1])
            effective = resolve_child(self.policies, caller, path[-1], parent, own)
        return self._by_standing.keep(key, effective)
