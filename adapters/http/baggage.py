"""The W3C `baggage` header, by which a `tagged` agent says which task a model call is for."""

from collections.abc import Iterable
from urllib.parse import unquote

_KEY = "isthmus.task"


def baggage_for(task_id: str) -> str:
    return f"{_KEY}={task_id}"


def task_in(headers: Iterable[str]) -> str | None:
    """None unless the headers name exactly one task."""
    members = (member.partition(";")[0].partition("=") for header in headers for member in header.split(","))
    named = {unquote(value.strip()) for key, _, value in members if key.strip() == _KEY}
    return named.pop() if len(named) == 1 else None
