"""A task's log as the events of a stream."""

from msgspec.structs import replace

from adapters.a2a.wire.codec import Codec, Object
from gateway.tasks.events import Entry, Output, Status
from gateway.tasks.task import TaskView


class Stream:
    """One subscriber's events. Send `call.reply(event)` as the data of each SSE event.

    The stream is over once the task is not running: at its opening, or at the first such `Status`.
    """

    __slots__ = ("_codec", "_indexes", "_view")

    def __init__(self, codec: Codec, view: TaskView) -> None:
        self._codec = codec
        self._view = view
        self._indexes: dict[str, int] = {}

    def opening(self, history_length: int | None = None) -> list[Object]:
        """The task as it stands."""
        self._indexes = {artifact.id: index for index, artifact in enumerate(self._view.artifacts)}
        return self._codec.opening(self._view, history_length)

    def event(self, entry: Entry) -> Object | None:
        """What a later entry shows, if anything. The view must have taken it in: plain events are whole tasks."""
        task = self._view.task
        match entry.event:
            case Status() as status:
                then = replace(task, status=status, usage=status.usage, updated_at=entry.at)
                return self._codec.status_event(then, self._view)
            case Output() as output:
                if output.artifact.id not in self._indexes:
                    self._indexes[output.artifact.id] = len(self._indexes)
                    # Clients drop a chunk that claims to continue an artifact that they have not seen.
                    output = replace(output, append=False)
                return self._codec.artifact_event(task, output, self._indexes[output.artifact.id])
        return None
