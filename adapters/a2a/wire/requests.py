"""What can be asked of an A2A agent, whatever the version."""

from typing import Literal

from msgspec import Struct, field

from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Message
from isthmus.gateway.tasks.states import State

ProtocolVersion = Literal["0.1", "plain", "0.3", "1.0"]
"""0.2 counts as 0.3: their requests and replies are the same."""
OLDER: tuple[ProtocolVersion, ...] = ("0.1", "plain", "0.3")
"""Any other behaves as 1.0 does, unless its codec says otherwise."""

Operation = Literal[
    "send", "stream", "get", "cancel", "subscribe", "list", "set_push", "get_push", "list_push", "delete_push", "card"
]


class PushConfig(Struct, frozen=True, omit_defaults=True):
    """A webhook. `token` and `credentials` are secrets, and no reply shows them."""

    url: str
    protocol_version: ProtocolVersion = field(name="generation")
    """The one that registered it, and that its notifications are written in."""
    id: str | None = None
    """If the client chose none, the server gives one before it stores or shows the config."""
    token: str | None = None
    scheme: str | None = None
    credentials: str | None = None

    def __repr__(self) -> str:
        return f"PushConfig(id={self.id!r})"


class Send(Struct, frozen=True):
    """Starts a task, or replies to one."""

    message: Message
    stream: bool = False
    task_id: str | None = None
    """A task to continue, which must exist."""
    alias: str | None = None
    """The id that a 0.1 or plain client sent: it continues the task with that alias or id, or else names a new one."""
    context_id: str | None = None
    blocking: bool = True
    history_length: int | None = None
    metadata: dict[str, Json] | None = None
    skill: str | None = None
    """Read from the metadata of the request, or else of its message. When calling, put it in `metadata`."""
    max_cost: int | None = None
    """`max_cost_usd`, found like `skill`, in billionths of a dollar."""
    push: PushConfig | None = None
    output_modes: tuple[str, ...] = ()
    identified: bool = True
    """Whether the client chose the message's id, which before 0.2 it need not."""
    misplaced_task_id: str | None = None
    """A `taskId` beside the message and not in it. If that task cannot take the message, a new one starts."""


class Get(Struct, frozen=True):
    """Reads a task."""

    task_id: str
    """Here and below, an id or an alias."""
    history_length: int | None = None


class Cancel(Struct, frozen=True):
    """Cancels a task."""

    task_id: str


class Subscribe(Struct, frozen=True):
    """Streams a task that exists."""

    task_id: str


class ListTasks(Struct, frozen=True):
    """Reads a page of the caller's tasks."""

    context_id: str | None = None
    state: State | None = None
    page_size: int = 50
    page_token: str | None = None
    history_length: int | None = None
    updated_after: int | None = None
    """Unix milliseconds, inclusive."""
    include_artifacts: bool = False


class SetPush(Struct, frozen=True):
    """Registers a webhook on a task."""

    task_id: str
    config: PushConfig


class GetPush(Struct, frozen=True):
    """Reads one of a task's webhooks."""

    task_id: str
    config_id: str | None
    """Before 1.0 it may be left out, which asks for the task's first."""


class ListPush(Struct, frozen=True):
    """Reads all of a task's webhooks."""

    task_id: str


class DeletePush(Struct, frozen=True):
    """Removes one of a task's webhooks."""

    task_id: str
    config_id: str


class GetCard(Struct, frozen=True):
    """The extended Agent Card."""


Immediate = SetPush | GetPush | ListPush | DeletePush | GetCard
"""What is answered at once, and holds no task."""

Request = Send | Subscribe | Get | Cancel | ListTasks | Immediate
