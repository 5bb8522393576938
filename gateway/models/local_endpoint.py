"""The model endpoint as agents on this machine reach it."""

from dataclasses import dataclass, field
from typing import Protocol


@dataclass(eq=False)
class LocalKey:
    """A key that exists only in this process's memory."""

    secret: str = field(repr=False)
    task_id: str | None = None
    """The task that it spends for now. With none, it opens nothing."""
    lack: str | None = None
    """What the provider lacked, if that is why the latest call was refused. It follows the agent's name."""


class LocalEndpoint(Protocol):
    """The endpoint on a loopback port of this process."""

    @property
    def url(self) -> str:
        """Without `/v1`. The port is opened when this is first asked for."""

    def issue(self) -> LocalKey: ...

    def revoke(self, key: LocalKey) -> None: ...
