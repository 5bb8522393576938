"""Finding an argument in a call's data, in every place from which a tool might take it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from isthmus.gateway.json import Json
from isthmus.gateway.offload import LARGE

MOST_VALUES = 1000
"""Rules are judged on the event loop. Past this many values and keys, or `LARGE` characters, the rest is unread."""

_Place = tuple[Json, tuple[str, ...]]
"""A value, and the steps that are still to be taken in it."""


def values_of(name: str, data: Sequence[Json], default: Json) -> Iterator[Json]:
    """Each value that the argument `name` has in `data`. None stands for one that cannot be read.

    A list gives each of its items, and `default` stands for whatever is left out.
    """
    steps = tuple(step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", name))
    places: list[_Place] = [(list(data), steps)]
    values, characters = MOST_VALUES, LARGE
    while places:
        value, steps = places.pop()
        values -= len(value) if isinstance(value, list | dict) else 0
        characters -= len(value) if isinstance(value, str) else 0
        if values < 0 or characters < 0:
            yield None
            return
        if isinstance(value, list):
            places += [(item, steps) for item in value] or [(default, ())]
        elif isinstance(value, dict) and steps:
            places += _under(value, steps, default)
        else:
            yield None if steps else value
            places += [(parsed, steps) for parsed in _parsed(value)]


def _under(value: dict[str, Json], steps: tuple[str, ...], default: Json) -> Iterator[_Place]:
    """Some tools take `Amount` for `amount`, `dryRun` for `dry_run`, or the one key "a.b" for `b` under `a`."""
    if steps[0] not in value:
        yield default, ()
    heads = {_key(".".join(steps[:count])): steps[count:] for count in range(1, len(steps) + 1)}
    longest = 2 * len(".".join(steps))
    for key, item in value.items():
        if len(key) <= longest and _key(key) in heads:
            yield item, heads[_key(key)]


def _key(name: str) -> str:
    return name.casefold().replace("_", "").replace("-", "")


def _parsed(value: Json) -> list[Json]:
    """The MCP SDK's servers read text as JSON where it spells a list, an object or null."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", "null")):
        with suppress(json.JSONDecodeError):
            try:
                return [json.loads(value, parse_int=str)]
            except RecursionError:
                return [None]
    return []
