"""What a policy may say about one argument of a call."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Self

from pydantic import ConfigDict, Field, PlainValidator, WithJsonSchema, model_validator

from isthmus.gateway.config.values import CURLY_QUOTES, Bare, Conflict, Filled, Names, Number, Section, Several
from isthmus.gateway.json import Json
from isthmus.gateway.policy.comparing import Choices, Operand, Truth, all_of, like, number_in, opposite, ordered

_BOUNDS = {"gt": (">", operator.gt), "gte": (">=", operator.ge), "lt": ("<", operator.lt), "lte": ("<=", operator.le)}


def _operand(value: object) -> Operand:
    """A value that is misspelt equals nothing, and its rule would then silently fail to apply."""
    if isinstance(value, bool):
        return value
    if isinstance(value, Bare) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    if isinstance(value, Bare | int | float) and (number := number_in(value)) is not None:
        return number
    if not isinstance(value, str):
        raise ValueError('must be one text, number, true or false. For several, use "in".')
    if value != value.strip(CURLY_QUOTES):
        raise ValueError('has curly quotes, which YAML reads as part of the value. Use straight ones: ".')
    if isinstance(value, Bare) and re.search(r"[,;，、$\u200b-\u200f\ufeff]", value):
        raise ValueError("is unclear. Write a number plainly, several values as [a, b], and odd text in quotes.")
    return str(value)


Value = Annotated[Operand, PlainValidator(_operand), WithJsonSchema({"not": {"type": ["object", "array", "null"]}})]


class Comparison(Section):
    """Tests of one value, which must all hold. A lone value is short for `eq`, and a list for `in`."""

    model_config = ConfigDict(json_schema_extra={"type": ["object", "array", "string", "number", "boolean"]})

    eq: Value | None = Field(default=None, description="It is this text or number, or `true` or `false`.")
    among: Annotated[Several[Value], Filled] | None = Field(default=None, alias="in", description="It is one of these.")
    glob: Annotated[Names, Filled] | None = Field(default=None, description="It is text that fits one of these globs.")
    gt: Number | None = Field(default=None, description="It is more than this.")
    gte: Number | None = Field(default=None, description="It is at least this.")
    lt: Number | None = Field(default=None, description="It is less than this.")
    lte: Number | None = Field(default=None, description="It is at most this.")

    @model_validator(mode="before")
    @classmethod
    def _spelled_out(cls, written: object) -> object:
        if isinstance(written, dict):
            return written
        values = written if isinstance(written, list) else [written]
        if any(
            isinstance(value, str) and re.search(r"\*|^[<>=!]|^(eq|in|glob|[gl]te?|not)\b", value) for value in values
        ):
            raise ValueError('must name its test, as {gt: 100}, {glob: "a*"} or {eq: "a*"}.')
        return {"in" if isinstance(written, list) else "eq": written}

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if not list(self.words()):
            raise ValueError("has no test. Give it one, such as {gt: 100}.")
        for low in ("gt", "gte"):
            for high in ("lt", "lte"):
                least, most = getattr(self, low), getattr(self, high)
                if None not in (least, most) and (least > most or (least == most and (low, high) != ("gte", "lte"))):
                    raise Conflict(high, f'and "{low}" must both hold, and no number fits both. Use two policies.')
        return self

    @cached_property
    def _choices(self) -> list[Choices]:
        return [Choices(each) for each in (() if self.eq is None else (self.eq,), self.among) if each]

    def holds(self, value: Json) -> Truth:
        return all_of(self._tests(value))

    def _tests(self, value: Json) -> Iterator[Truth]:
        yield from (choices.include(value) for choices in self._choices)
        if self.glob:
            yield like(value, self.glob)
        for key, (_, relation) in _BOUNDS.items():
            if (bound := getattr(self, key)) is not None:
                yield ordered(value, relation, bound)

    def words(self) -> Iterator[str]:
        """Each test, for people: `> 100`."""
        if self.eq is not None:
            yield f"is {_written(self.eq)}"
        if self.among:
            yield f"is {' or '.join(map(_written, self.among))}"
        if self.glob:
            yield f"fits {' or '.join(map(_written, self.glob))}"
        for key, (sign, _) in _BOUNDS.items():
            if (bound := getattr(self, key)) is not None:
                yield f"{sign} {_written(bound)}"


class Condition(Comparison):
    """Tests of one argument, which must all hold. A lone value is short for `eq`, and a list for `in`."""

    unless: Comparison | None = Field(default=None, alias="not", description="These tests do not all hold.")
    if_missing: Value | None = Field(
        default=None, description="The text, number, `true` or `false` that the tool uses if the argument is left out."
    )

    @property
    def default(self) -> Json:
        return str(self.if_missing) if isinstance(self.if_missing, Decimal) else self.if_missing

    def _tests(self, value: Json) -> Iterator[Truth]:
        yield from super()._tests(value)
        if self.unless:
            yield opposite(self.unless.holds(value))

    def words(self) -> Iterator[str]:
        yield from super().words()
        if self.unless:
            yield f"not ({' and '.join(self.unless.words())})"

    def described(self, name: str) -> str:
        default = "" if self.if_missing is None else f" ({_written(self.if_missing)} if missing)"
        return f"{name}{default} {' and '.join(self.words())}"


def _written(operand: Operand) -> str:
    return str(operand) if isinstance(operand, Decimal) else json.dumps(operand, ensure_ascii=False)
