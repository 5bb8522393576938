"""What every card says about its agent, and the traits by which the core tells the kinds apart."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from isthmus.gateway.agents.payment import Sell
from isthmus.gateway.config.problems import Finding, Key, quoted, suggestion
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.config.values import (
    AnyCase,
    Flag,
    JsonObject,
    Name,
    Names,
    Prose,
    Section,
    Several,
    Usd,
    variables_in,
)
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.names import is_glob

TEXT_AND_DATA = ("text/plain", "application/json")
ANYTHING = (*TEXT_AND_DATA, "*/*")


class Skill(Section):
    id: Name = Field(description="Identifies the skill within its card.")
    name: Prose | None = Field(default=None, description="A title for people. Default: the id.")
    description: Prose | None = Field(default=None, description="What the skill does. Default: the card's description.")
    tags: Names = Field(default=(), description="Keywords to find it by.")
    examples: Several[Prose] = Field(default=(), description="Requests that it handles well.")


class Card(Section):
    """The base of every kind's card. A subclass adds `kind: Literal["NAME"] = "NAME"` and its own keys.

    Its traits are the class variables and methods. Their defaults are the safe ones, and they are all that the core
    knows of a kind. A trait is never a field, since the fields make up `digest`.
    """

    output: ClassVar[Literal["outside", "code", "model"]] = "outside"
    """Who writes its output. `outside`: anyone, so it is screened and taints the run. `code`: the operator's own, so it
    is screened only as another agent's input. `model`: the gateway's models, so the agent that calls it screens it.
    A conversation does that only for a member that `is_model`, so any other such kind must screen what it passes on."""
    has_tools: ClassVar[bool] = False
    """It is a set of tools, each called as `card.tool`."""
    listens: ClassVar[bool] = False
    """A message may be sent to one of its root tasks while it works (see `Dialog.hear`)."""
    answer_only: ClassVar[bool] = False
    """Other agents are shown its answer, and not its other artifacts."""
    takes_history: ClassVar[bool] = False
    """It reads `Job.history`, so a conversation can tell it what was said before."""
    is_model: ClassVar[bool] = False
    """It follows the instructions, tools and schema in `CallOptions`."""
    remote: ClassVar[bool] = False
    """It stands for a server, which can be asked what it offers."""
    labels_senders: ClassVar[bool] = False
    """It passes on only text, so a conversation must name each part's sender and spell out its duties."""
    media_types: ClassVar[tuple[tuple[str, ...], tuple[str, ...]]] = (ANYTHING, ANYTHING)
    """What it takes, and what it gives."""

    if TYPE_CHECKING:
        # As a field here it would come first in `stored`, and change every digest.
        kind: str

    name: str = Field(
        description="The agent's name in URLs and tool lists: up to 48 of `a-z`, `0-9`, `-` and `_`, without `__` or "
        "a leading `task_`. Default: the file's name without its extension."
    )
    description: Prose = Field(description="What the agent does. Models and people choose it by this text.")
    owner: Prose | None = Field(default=None, description="The team that answers for it.")
    version: Name = Field(default="1.0.0", description="The version shown in its Agent Card.")
    visibility: Annotated[Literal["public", "private", "internal"], AnyCase] = Field(
        default="private",
        description="`public`: anyone may read its Agent Card. `private`: that needs a token. "
        "`internal`: only other agents can call it.",
    )
    skills: Several[Skill] = Field(default=(), description="The skills listed in its Agent Card.")
    input_schema: JsonObject | None = Field(default=None, description="A JSON Schema for the data that it takes.")
    output_schema: JsonObject | None = Field(default=None, description="A JSON Schema for the data that it returns.")
    price_per_call_usd: Usd | None = Field(default=None, description="A fixed price, charged to the run for each call.")
    sell: Sell | None = Field(default=None, description="Has callers with a token pay for each task, by x402.")

    file: SkipJsonSchema[str] = ""
    """Relative to the home, with forward slashes."""
    directory: SkipJsonSchema[Path] = Path()
    """Where its file is, and so where its relative paths start."""

    @field_validator("name")
    @classmethod
    def _fits_urls_and_tool_names(cls, name: str) -> str:
        if name.startswith("task_"):
            raise ValueError('cannot start with "task_", which the gateway keeps for its own tools.')
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,47}", name) or "__" in name:
            fitted = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:48]
            advice = f' Try "{fitted}".' if fitted else ""
            raise ValueError(
                f'must be up to 48 of a-z, 0-9, "-" and "_", start with a-z or 0-9, and have no "__".{advice}'
            )
        return name

    @cached_property
    def digest(self) -> str:
        """Changes with anything that is stored, and not with comments or layout."""
        return short_hash(self.stored())

    @cached_property
    def callees(self) -> tuple[str, ...]:
        """Every card or `card.tool` that it may call."""
        return tuple(dict.fromkeys(self.calls().values()))

    def calls(self) -> dict[Key, str]:
        """Each callee, by the place in the file that names it."""
        return {}

    def stored(self) -> bytes:
        """Without its directory, so that a home can be moved, or mounted elsewhere on each replica."""
        return self.model_dump_json(by_alias=True, exclude_none=True, exclude={"directory"}).encode()

    def with_price(self, description: str) -> str:
        return f"{description}\n\nCallers with a token are charged {self.sell.terms}." if self.sell else description

    @property
    def examples(self) -> tuple[str, ...]:
        return tuple(example for skill in self.skills for example in skill.examples)

    @property
    def summary(self) -> str:
        """Its kind in a few words, for people."""
        return self.kind

    @property
    def model_id(self) -> str | None:
        """The model that the gateway calls for it."""
        return None

    @property
    def unmetered(self) -> str | None:
        """If its agent can spend where the gateway cannot see: how to change that, as a sentence."""
        return None

    @property
    def metering(self) -> Literal["serial", "tagged"] | None:
        """If its agent has a key to the model endpoint: how its calls are matched to its tasks."""
        return None

    @property
    def has_accounts(self) -> bool:
        """Whether its remote is called with each caller's own account, which they may have yet to connect."""
        return False

    @property
    def prompt(self) -> str:
        """Its system prompt, if it has one."""
        return ""

    @property
    def guards_prompts(self) -> bool:
        """Whether the model endpoint adds the guard prompt to its agent's calls."""
        return True

    def secret_variables(self) -> set[str]:
        """The environment variables whose values are redacted from all output and logs."""
        return variables_in(self)

    def tool_fault(self, tool: str) -> str | None:
        """With `has_tools`: why the card does not serve `tool`, as far as that is known without its server."""
        return None

    def check(self, roster: Roster) -> Iterator[Finding]:
        """Its faults that no one key shows, such as in what it says of other cards."""
        return iter(())

    def check_settings(self, settings: Settings) -> Iterator[Finding]:
        """What it needs of the settings and does not find there."""
        return iter(())


class CardWithOwnModels(Card):
    """The base of the cards whose agents may call models by themselves, through the model endpoint."""

    guard_prompt: Flag | None = Field(
        default=None, description="`false` keeps the model endpoint from adding the guard prompt to its calls."
    )

    @property
    def guards_prompts(self) -> bool:
        return self.guard_prompt is not False


class CardWithTools(Card):
    """The base of the cards whose agents may call others."""

    tools: Names = Field(
        default=(),
        description="The cards that it may call. `card.tool` or `card.get_*` names tools of an `mcp` card.",
    )

    def calls(self) -> dict[Key, str]:
        return {("tools", at): name for at, name in enumerate(self.tools)}


@dataclass(frozen=True)
class Roster:
    """The cards of a home while it is being checked."""

    cards: Mapping[str, Card]
    broken: Collection[str]
    """Cards whose own faults are already reported, so naming one is not another fault."""

    def fault(self, agent: str, *, whole: bool = False, globs: bool = False) -> str | None:
        """Why `agent` cannot be called. With `whole`, an `mcp` card may stand for all of its tools.

        With `globs`, it may stand for some. Whether any fits is known only to the server.
        """
        name, dot, tool = agent.partition(".")
        if name in self.broken:
            return None
        if (card := self.cards.get(name)) is None:
            return f"there is no card named {quoted(name)}.{self.nearest(name)}"
        if not card.has_tools:
            return f'only an mcp card has tools, and "{name}" is of kind {card.kind}. Write "{name}".' if dot else None
        if not tool:
            return None if whole and not dot else f'"{name}" is a set of tools. Name one of them, as "{name}.TOOL".'
        if is_glob(tool):
            return None if globs else 'a glob of tools can stand only under "tools". Name one tool here.'
        return card.tool_fault(tool)

    def nearest(self, name: str) -> str:
        card, joined, tool = name.partition("__")
        if joined and card in self.cards:
            return f" Did you mean {quoted(f'{card}.{tool}')}?"
        return suggestion(name, self.cards)

    def reach(self, agents: Collection[str], not_through: Collection[str] = ()) -> set[str]:
        """`agents`, and all that they may call in turn."""
        reached, pending = set(agents), list(agents)
        while pending:
            if (card := self.cards.get(pending.pop())) and card.name not in not_through:
                pending += [callee for callee in card.callees if callee not in reached]
                reached.update(card.callees)
        return reached


CardClasses = Mapping[str, type[Card]]
"""The card class of each kind, by the kind's name."""


def load_card(stored: bytes, home: Path, kinds: CardClasses) -> Card:
    """The card that `Card.stored` wrote."""
    keys = json.loads(stored)
    return kinds[keys["kind"]].model_validate({**keys, "directory": (home / keys["file"]).parent})
