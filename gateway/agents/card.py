"""What every card says about its agent, whatever its kind."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from isthmus.gateway.config.values import AnyCase, JsonObject, Name, Names, Prose, Section, Several, Usd
from isthmus.gateway.hashing import short_hash


class Skill(Section):
    id: Name = Field(description="Identifies the skill within its card.")
    name: Prose | None = Field(default=None, description="A title for people. Default: the id.")
    description: Prose | None = Field(default=None, description="What the skill does. Default: the card's description.")
    tags: Names = Field(default=(), description="Keywords to find it by.")
    examples: Several[Prose] = Field(default=(), description="Requests that it handles well.")


class Profile(Section):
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

    def calls(self) -> dict[tuple[str | int, ...], str]:
        """Each callee, by the place in the file that names it."""
        return {}

    def stored(self) -> bytes:
        """Without its directory, so that a home can be moved, or mounted elsewhere on each replica."""
        return self.model_dump_json(by_alias=True, exclude_none=True, exclude={"directory"}).encode()

    @property
    def examples(self) -> tuple[str, ...]:
        return tuple(example for skill in self.skills for example in skill.examples)
