"""Typed access to a JSON object, with errors that name the field."""

from __future__ import annotations

import re
from functools import cache

from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import Json

MAX_ID = 256
_MAX_COUNT = 2**31 - 1
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_DIGITS = re.compile(r"[0-9]{1,10}")


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


class Fields:
    """As in ProtoJSON, a null is an absent field, and `camelCase` names may be written in `snake_case`."""

    __slots__ = ("path", "raw")

    def __init__(self, value: Json, path: str) -> None:
        if not isinstance(value, dict):
            raise Invalid(f'"{path}" must be an object.')
        self.raw: dict[str, Json] = value
        self.path = path

    def invalid(self, name: str, problem: str) -> Invalid:
        return Invalid(f'"{self.path}.{name}" {problem}.')

    def get(self, name: str) -> Json:
        value = self.raw.get(name)
        return self.raw.get(_snake(name)) if value is None else value

    def text(self, name: str) -> str | None:
        value = self.get(name)
        if value is None or isinstance(value, str):
            return value
        raise self.invalid(name, "must be a string")

    def line(self, name: str, limit: int = MAX_ID) -> str | None:
        """An id, or other text that may end up in a key, a log or a header. An empty one is absent."""
        value = self.text(name)
        return self._checked(name, value, limit) if value else None

    def required_line(self, name: str, limit: int = MAX_ID) -> str:
        if value := self.line(name, limit):
            return value
        raise self.invalid(name, "is required")

    def lines(self, name: str, limit: int = MAX_ID) -> tuple[str, ...]:
        values = self.array(name)
        if not values:
            return ()
        if not all(isinstance(value, str) for value in values):
            raise self.invalid(name, "must be a list of strings")
        return tuple(self._checked(name, value, limit) for value in values)

    def _checked(self, name: str, value: str, limit: int) -> str:
        if len(value) > limit:
            raise self.invalid(name, f"is longer than {limit} characters")
        if _CONTROL.search(value):
            raise self.invalid(name, "must not contain control characters")
        return value

    def flag(self, name: str) -> bool | None:
        value = self.get(name)
        if value is None or isinstance(value, bool):
            return value
        if value in ("true", "false"):
            return bool(value == "true")
        raise self.invalid(name, "must be true or false")

    def count(self, name: str) -> int | None:
        """A whole number, which a query writes as digits and protobuf may write as a float."""
        value = self.get(name)
        if value is None:
            return None
        if (isinstance(value, str) and _DIGITS.fullmatch(value)) or (isinstance(value, float) and value.is_integer()):
            value = int(value)
        if type(value) is int and 0 <= value <= _MAX_COUNT:
            return value
        raise self.invalid(name, f"must be a whole number from 0 to {_MAX_COUNT}")

    def array(self, name: str) -> list[Json]:
        value = self.get(name)
        if value is None:
            return []
        if isinstance(value, list):
            return value
        raise self.invalid(name, "must be a list")

    def child(self, name: str) -> Fields | None:
        value = self.get(name)
        return None if value is None else Fields(value, f"{self.path}.{name}")

    def required_child(self, name: str) -> Fields:
        if child := self.child(name):
            return child
        raise self.invalid(name, "is required")

    def children(self, name: str) -> list[Fields]:
        return [Fields(value, f"{self.path}.{name}[{index}]") for index, value in enumerate(self.array(name))]

    def metadata(self) -> dict[str, Json] | None:
        child = self.child("metadata")
        return child.raw if child and child.raw else None


def present(**fields: Json) -> dict[str, Json]:
    """An object of the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
