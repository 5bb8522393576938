"""What a server says about itself and what a call comes to, in forms that need no SDK."""

from typing import Literal

from msgspec import Struct

from isthmus.adapters.http.x402 import Demand
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.errors import NotConnected
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Part


class About(Struct, frozen=True, kw_only=True):
    """The server's own words, which are not to be trusted."""

    name: str | None
    title: str | None
    instructions: str | None
    tools: list[Ability]
    suspects: dict[str, str] = {}
    """The tools that describe themselves like a prompt injection, each with the rule that it trips."""


class Question(Struct, frozen=True):
    """A form to fill in, or with `url` a page to visit."""

    text: str
    schema: Json = None
    url: str | None = None


class Reply(Struct, frozen=True):
    """The caller's answer to a server's question."""

    action: Literal["accept", "decline", "cancel"]
    content: dict[str, Json] | None = None


class Asking(Struct, frozen=True, tag="asking"):
    """A call that cannot go on until its questions are answered."""

    questions: dict[str, Question]
    then: Literal["answer", "continue", "repeat"]
    """`answer` on the call, which is still open; `continue` in a new call that has the replies; `repeat` the call."""
    state: str | None = None


class Result(Struct, frozen=True, tag="result"):
    """A call that has ended, well or not."""

    parts: tuple[Part, ...] = ()
    error: str | None = None
    note: str | None = None


class Broken(Exception):
    """The server gave no answer. The message is a sentence that may be shown to a caller."""

    def __init__(self, message: str, *, unsent: bool = False, curable: bool = False) -> None:
        super().__init__(message)
        self.unsent = unsent
        """The server certainly did not act on the request."""
        self.curable = curable
        """The connection was at fault, so the same call on a new one may succeed."""


class Down(Broken):
    """The server could not be started or connected to."""

    def __init__(self, message: str) -> None:
        super().__init__(message, unsent=True)


class NeedsAccount(Broken):
    """The server turned the request away, and will take it once the caller has connected."""

    def __init__(self, lack: NotConnected) -> None:
        super().__init__(str(lack), unsent=True)
        self.lack = lack


class NeedsPayment(Broken):
    """The server turned the request away, and will take it with a payment."""

    def __init__(self, demand: Demand) -> None:
        super().__init__(str(demand), unsent=True)
        self.demand = demand
