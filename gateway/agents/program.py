"""What the cards that start a program have in common."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import BeforeValidator, Field

from isthmus.gateway.agents.card import Card, CardWithOwnModels, Roster
from isthmus.gateway.config.problems import Finding, Key, quoted
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.config.values import Count, Filled, Flag, Name, Several, Variable
from isthmus.gateway.models.providers import key_variables

PROCESSES = 4

_MAY_BE_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_SURELY_SECRET = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


def _not_a_shell_line(command: object) -> object:
    if isinstance(command, str) and re.search(r"\s", command.strip()):
        raise ValueError("is run without a shell, so it must be a list: [program, argument, argument].")
    return command


CommandLine = Annotated[Several[str], Filled, BeforeValidator(_not_a_shell_line)]


def secrets_beside(card: Card, pass_env: Iterable[str]) -> set[str]:
    """Many of the variables that a program is given hold plain settings, which must not be redacted."""
    own = card.model_copy(update={"pass_env": ()})
    return Card.secret_variables(own) | set(filter(_MAY_BE_SECRET.search, pass_env))


def written_secrets(env: Iterable[str]) -> Iterator[Finding]:
    for name in filter(_SURELY_SECRET.search, env):
        message = f'{quoted(name)} looks like a secret. Set it in the environment, and list it under "pass_env".'
        yield ("env", name), message, "warning"


class CardWithProcess(CardWithOwnModels):
    """The base of the cards whose agents run in processes of their own, and call models through the gateway."""

    env: dict[Name, str] | None = Field(
        default=None, description="Plain values for its process's environment. Not for secrets."
    )
    pass_env: Several[Variable] | None = Field(
        default=None, description="Variables of the gateway's own that its process is given."
    )
    max_processes: Count | None = Field(
        default=None, description=f"How many of its tasks one gateway process runs at once. Default: {PROCESSES}."
    )
    safe_to_repeat: Flag | None = Field(
        default=None, description="`true` lets a task start again after a crash in the middle of it."
    )

    def secret_variables(self) -> set[str]:
        return secrets_beside(self, self.pass_env or ())

    def check(self, roster: Roster) -> Iterator[Finding]:
        yield from written_secrets(self.env or ())

    def check_settings(self, settings: Settings) -> Iterator[Finding]:
        withheld = key_variables(settings)
        places: list[tuple[Key, str]] = [(("env", name), name) for name in self.env or ()]
        places += [(("pass_env", at), name) for at, name in enumerate(self.pass_env or ())]
        for key, name in places:
            if name in withheld:
                yield key, f"{quoted(name)} is not passed on: the agent calls models through the gateway.", "warning"
