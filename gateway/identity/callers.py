"""Who is asking."""

from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from isthmus.gateway.errors import Forbidden
from isthmus.gateway.names import card_of

LOCAL = "local"
"""The reserved name of whoever uses stdio or the command line without a token."""

Role = Literal["auditor", "finance"]


class Caller(Struct, frozen=True, omit_defaults=True):
    """A person or program that has been authenticated."""

    name: str
    groups: tuple[str, ...] = ()
    admin: bool = False
    agents: tuple[str, ...] | None = None
    """The token's scope, as names or globs. None is every agent."""
    as_agent: str | None = None
    """For a key to the model endpoint: the card whose tasks it spends for. Such a key opens nothing else."""
    display_name: str | None = None
    """The person's name, to be shown. They may choose it and change it, so it has no part in who they are."""
    role: Role | None = None
    """A token with a role reads more than its own, and changes nothing."""

    @property
    def reads_all_runs(self) -> bool:
        """Everybody's runs, every step of them, and the audit trail."""
        return self.admin or self.role == "auditor"

    @property
    def reads_all_spend(self) -> bool:
        return self.admin or self.role == "finance"

    def refuse_if_read_only(self) -> None:
        if self.role:
            raise Forbidden(f"A token with the role {self.role} only reads. It cannot start or change anything.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Caller) and self._identity() == other._identity()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        return astuple(replace(self, display_name=None))

    def in_scope(self, agent: str) -> bool:
        """Whether the token covers `agent`. A scope that names a card covers each `card.tool`."""
        if self.agents is None:
            return True
        card = card_of(agent)
        return any(fnmatchcase(agent, scope) or fnmatchcase(card, scope) for scope in self.agents)

    def has_tool_of(self, card: str) -> bool:
        return any("." in scope and fnmatchcase(card, card_of(scope)) for scope in self.agents or ())
