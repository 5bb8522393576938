"""A task's log as the events of a stream."""

from msgspec.structs import replace

from isthmus.adapters.a2a.wire.codec import Codec, Object
from isthmus.gateway.tasks.events import Entry, Output, Status
from isthmus.gateway.tasks.parts import Message
from isthmus.gateway.tasks.task import TaskView, joined


def keeps_last_chunk_only(message: Message) -> bool:
    """Whether the sender is ADK's `RemoteA2aAgent`. It names itself nowhere, but marks the parts that it sends."""
    marks = [key for part in message.parts for key in part.metadata or ()]
    marked = any(key == "is_user_input" or key.startswith("adk_") for key in marks)
    return marked or any(uri.startswith("https://google.github.io/adk-docs/") for uri in message.extensions)


class _Forgetful(TaskView):
    """Follows a task's state and keeps none of its content."""

    __slots__ = ()

    def fold(self, entry: Entry) -> None:
        return


class Stream:
    """One subscriber's events. Send `call.reply(event)` as the data of each SSE event.

    The stream is over once the task is not running: at its opening, or at the first such `Status`.
    """

    __slots__ = ("_codec", "_indexes", "_recapping", "view")

    def __init__(self, codec: Codec, view: TaskView, *, recapping: bool = False) -> None:
        """A `recapping` stream has the whole artifact in place of its last chunk."""
        self._codec = codec
        self._recapping = recapping
        self.view = view
        """What to watch, once `opening` has been called."""
        self._indexes: dict[str, int] = {}

    def opening(self, history_length: int | None = None) -> list[Object]:
        """The task as it stands."""
        view = self.view
        self._indexes = {artifact.id: index for index, artifact in enumerate(view.artifacts)}
        # Only a stream that says again what it has sent need grow with its task.
        if self._codec.protocol_version != "plain" and not self._recapping:
            self.view = _Forgetful(view.task)
        return self._codec.opening(view, history_length)

    def event(self, entry: Entry) -> Object | None:
        """What a later entry shows, if anything. The view must have taken it in: plain events are whole tasks."""
        task = self.view.task
        match entry.event:
            case Status() as status:
                then = replace(task, status=status, usage=status.usage, updated_at=entry.at)
                return self._codec.status_event(then, self.view)
            case Output() as output:
                if output.artifact.id not in self._indexes:
                    self._indexes[output.artifact.id] = len(self._indexes)
                    # Clients drop a chunk that claims to continue an artifact that they have not seen.
                    output = replace(output, append=False)
                if self._recapping and output.append and output.last:
                    output = Output(joined(self.view.chunks(output.artifact.id)))
                return self._codec.artifact_event(task, output, self._indexes[output.artifact.id])
        return None
