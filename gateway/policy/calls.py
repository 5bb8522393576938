"""What a call is made with, and which of the policies that depend on that apply to it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from isthmus.gateway.json import Json
from isthmus.gateway.policy.arguments import values_of
from isthmus.gateway.policy.comparing import Truth, agreed, all_of
from isthmus.gateway.policy.schema import Hint, Match, Policy

Verdicts = tuple[tuple[str, bool], ...]
"""Each conditional policy that applies to a call, by name, and whether it may also loosen what others set."""


@dataclass(frozen=True)
class Call:
    """What a policy's conditions are judged by. None stands for what is not known."""

    data: Sequence[Json] | None = None
    """The value of each data part."""
    hints: Collection[str] | None = None

    def fits(self, match: Match) -> Truth:
        return all_of([self._has_hints(match), *(self._has_argument(match, name) for name in match.arguments or ())])

    def _has_hints(self, match: Match) -> Truth:
        if match.hints is None:
            return True
        return None if self.hints is None else any(hint in self.hints for hint in match.hints)

    def _has_argument(self, match: Match, name: str) -> Truth:
        if self.data is None or match.arguments is None:
            return None
        condition = match.arguments[name]
        return agreed(map(condition.holds, values_of(name, self.data, condition.default)))

    def verdicts(self, policies: Iterable[Policy]) -> Verdicts:
        """A policy that may or may not fit is applied, and loosens nothing. Nor does one that relies on a hint."""
        found = ((policy, self.fits(policy.match)) for policy in policies)
        return tuple(
            (policy.name, bool(fits and not policy.match.hints)) for policy, fits in found if fits is not False
        )


def hints_of(annotations: Mapping[str, Json] | None) -> tuple[Hint, ...]:
    """What a tool's annotations come to, with MCP's default for each that is missing."""
    said = annotations or {}
    read_only = said.get("readOnlyHint") is True
    hints: dict[Hint, bool] = {
        "read_only": read_only,
        "writes": not read_only,
        "destructive": said.get("destructiveHint") is True or not (read_only or said.get("destructiveHint") is False),
        "idempotent": said.get("idempotentHint") is True,
        "open_world": said.get("openWorldHint") is not False,
    }
    return tuple(hint for hint, holds in hints.items() if holds)
