"""What an agent asks its caller, and the caller's answer."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .content import as_json, as_text, plain

_WORDING_KEYS = ("question", "message", "prompt", "text")
_REFUSAL = re.compile(
    r"\s*(no?|nope|never|false|den(y|ied)|reject(ed)?|declined?|cancel|stop|abort|don.?t|do not)(\s*$|[.,!;\s])",
    re.IGNORECASE,
)
_ASKS_LEAVE = re.compile(r"approv|confirm|proceed|allow|yes\W+(or\W+)?no", re.IGNORECASE)


class _No(str):
    """A refusal in the caller's own words, which is false for an agent that writes `if interrupt(...):`."""

    def __bool__(self) -> bool:
        return False


def with_truth(value: Any) -> Any:
    return _No(value) if isinstance(value, str) and _REFUSAL.match(value) else value


@dataclass(frozen=True)
class Question:
    """One thing that a paused agent waits for. `key` is the adapter's own, in JSON's types, and is never shown."""

    key: Any
    text: str
    data: Any = None


@dataclass(frozen=True)
class Answer:
    """The caller's answer to the question that had this key."""

    key: Any
    text: str
    data: Any
    approved: bool
    question: str = ""

    @property
    def value(self) -> Any:
        """What a free-form question resumes with."""
        if _REFUSAL.match(self.text):
            return _No(self.text)
        if self.data is not None:
            return self.data
        if self.approved:
            return "yes"
        return _No(self.text) if _ASKS_LEAVE.search(self.question) else self.text

    @property
    def refusal(self) -> str:
        """What the model is told in place of the result of a call that was not approved."""
        return f"The user did not approve this call, so it was not made. They said: {self.text or as_text(self.value)}"


def approval(key: Any, tool: str, arguments: Any, reason: Any = None) -> Question:
    text = f'Call {tool} with {as_text(arguments)}? Answer "yes" to approve.'
    data = {"tool": tool, "arguments": plain(arguments)}
    return Question(key, f"{as_text(reason)}\n{text}" if reason else text, data)


def free_form(key: Any, value: Any) -> Question:
    """The text has all of the value, since some callers are shown nothing else."""
    if isinstance(value, str):
        return Question(key, value)
    if value is None:
        return Question(key, "The agent is waiting for your answer.")
    data = plain(value)
    return Question(key, _wording(data) if isinstance(data, Mapping) else as_json(data), data)


def _wording(data: Mapping[str, Any]) -> str:
    for name in _WORDING_KEYS:
        if isinstance(data.get(name), str):
            rest = {key: item for key, item in data.items() if key != name}
            return f"{data[name]}\n{as_json(rest)}" if rest else str(data[name])
    return as_json(data)
