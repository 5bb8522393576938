"""A place in a list of tasks, as text that a client hands back for the next page."""

import re

from isthmus.gateway.errors import Invalid

Position = tuple[int, str]
"""The `updated_at` and `id` of the last task on a page."""


def cursor_of(position: Position) -> str:
    return f"{position[0]}_{position[1]}"


def position_of(cursor: str | None, complaint: str) -> Position | None:
    if not cursor:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,15})_([0-9a-f-]{36})", cursor)):
        raise Invalid(complaint)
    return int(found[1]), found[2]
