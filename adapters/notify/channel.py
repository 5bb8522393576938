"""What the ways of sending a notice have in common."""

from dataclasses import dataclass
from typing import Protocol

from isthmus.gateway.storage.notices import Notice

SEND_SECONDS = 20


@dataclass(frozen=True)
class Letter:
    """A notice, with what is looked up only when it is sent."""

    notice: Notice
    url: str
    text: str | None = None


class Unusable(Exception):
    """A target that this process cannot send to. The message says what to do, and has nothing of the address."""


class Undelivered(Exception):
    """An attempt that failed. The message has nothing of the address but its host."""

    def __init__(self, cause: str, *, overloaded: bool = False, retry_after: int = 0, gone: bool = False) -> None:
        super().__init__(cause)
        self.overloaded = overloaded
        """The target is away or too busy, so its other notices should wait too."""
        self.retry_after = retry_after
        self.gone = gone
        """It has asked to be sent nothing more."""


class Channel(Protocol):
    """Sends to one address."""

    caution: str | None
    """What works, and should be changed."""

    async def send(self, letter: Letter) -> None:
        """Makes one attempt. Raises `Undelivered`."""
