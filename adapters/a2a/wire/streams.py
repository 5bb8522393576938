"""A task's log as the events of a stream."""

from msgspec.structs import replace

from isthmus.adapters.a2a.wire.codec import Codec, Object
from isthmus.gateway.tasks.events import Entry, Output, Status
from isthmus.gateway.tasks.task import TaskView


class _Forgetful(TaskView):
    """Follows a task's state and keeps none of its content."""

    __slots__ = ()

    def fold(self, entry: Entry) -> None:
        return


class Stream:
    """One subscriber's events. Send `call.reply(event)` as the data of each SSE event.

    The stream is over once the task is not running: at its opening, or at the first such `Status`.
    """

    __slots__ = ("_codec", "_indexes", "view")

    def __init__(self, codec: Codec, view: TaskView) -> None:
        self._codec = codec
        self.view = view
        """What to watch, once `opening` has been called."""
        self._indexes: dict[str, int] = {}

    def opening(self, history_length: int | None = None) -> list[Object]:
        """The task as it stands."""
        view = self.view
        self._indexes = {artifact.id: index for index, artifact in enumerate(view.artifacts)}
        # Only the plain dialect says again what it has sent, so no other stream need grow with its task.
        if self._codec.protocol_version != "plain":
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
                return self._codec.artifact_event(task, output, self._indexes[output.artifact.id])
        return None
