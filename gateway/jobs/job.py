"""The handle with which a kind of agent performs one task."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from isthmus.gateway.errors import Stopped
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.jobs.dialog import Dialog
from isthmus.gateway.jobs.endpoint import EndpointCalls
from isthmus.gateway.jobs.frame import Frame, TaskInfo
from isthmus.gateway.jobs.guards import SCREEN_INSTRUCTIONS, VERDICT, TaskGuard
from isthmus.gateway.jobs.history import History
from isthmus.gateway.jobs.meter import Meter
from isthmus.gateway.jobs.output import OutputWriter
from isthmus.gateway.jobs.serial import SerialTurn
from isthmus.gateway.jobs.steps import Steps
from isthmus.gateway.json import Json
from isthmus.gateway.names import covers
from isthmus.gateway.tasks.parts import File, Message, Part
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import TaskView


@dataclass(frozen=True)
class Tool:
    """A tool that the gateway itself gives a model. Its name starts with `task_`, as no card's can."""

    name: str
    description: str
    input_schema: Json
    use: Callable[[Job, str, Json], Awaitable[Sequence[Part]]]
    """Takes the model's job, a key unique to this use within it, and valid arguments. Raises `Invalid` to refuse.

    Its result is stored as a step of that job, together with whatever it recorded after its last `await`.
    """


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    """What a parent tells a child beyond the message. It is not stored: a parent that starts again builds it again."""

    context_id: str | None = None
    history: Sequence[Message] | None = None
    """What the child remembers, in place of the earlier tasks of its context."""
    turn: bool = False
    """Whether the call is a conversation's turn, and counts against `max_turns`."""
    gate: Callable[[Job], Awaitable[None]] | None = None
    """Runs before the child and each task under it starts. Raises `Stopped` to refuse one."""
    screening: bool = False
    """The child is a screen, so it and the tasks under it must be shown the very text that others are spared."""

    duties: str = ""
    """What a conversation expects of an agent that takes no `instructions`, as it would tell a remote."""
    works_alone: bool = False
    """The agent is a stage of a pipeline or one of a panel, so it need not know who speaks."""

    instructions: str = ""
    """For a model: added to its system prompt, as are the tools and the schema below to its request."""
    tools: Sequence[Tool] = ()
    output_schema: Json = None
    bare: bool = False
    """For a model: offer it no tools at all, since only a verdict or a summary is wanted."""
    abridged: bool = False
    """A `bare` model may be shown less than all, if all does not fit. One that screens or approves never is."""


StartChild = Callable[[str, str, Message, CallOptions], Awaitable[TaskView]]
"""Takes the step's key, the agent, its message and the options, and returns the child once it has ended."""


class Job:
    """All that a kind of agent can do while it performs a task. Each attribute has one job, in a file of its own."""

    def __init__(
        self, frame: Frame, steps: Steps, options: CallOptions, parent: Job | None, start_child: StartChild
    ) -> None:
        self.info: TaskInfo = frame
        self.options = options
        self.steps = steps
        self.meter = Meter(frame, steps)
        self.guard: TaskGuard = TaskGuard(frame, parent.guard if parent else None, options.screening, self._screen)
        self.output = OutputWriter(frame, self.guard)
        self.history = History(frame, options.history)
        self.dialog = Dialog(frame, steps, self.guard)
        self.endpoint = EndpointCalls(frame, steps, self.meter, options.turn)
        self.serial = SerialTurn(frame, self.dialog)
        self._download = frame.run.services.download
        self._start_child = start_child

    async def call(self, key: str, agent: str, parts: Sequence[Part], options: CallOptions | None = None) -> TaskView:
        """Runs `agent` as a child task and returns it once it has ended, in whatever state."""
        options, card = options or CallOptions(), self.info.card
        if not covers(card.callees, agent) and not options.screening:
            raise Stopped("denied", f'"{card.name}" may not call "{agent[:100]}": {card.file} does not list it.')
        worked = True
        try:
            child = await self._start_child(key, agent, Message("user", tuple(parts)), options)
            worked = child.task.state is not State.REJECTED
        finally:
            self.info.ran = self.info.ran or (worked and not options.screening)
        return child

    async def fetch(self, file: File) -> File:
        """The file with its content. A download is made once, is screened, and counts as outside content."""
        if file.content is not None or file.url is None:
            return file
        key = f"file:{short_hash(file.url)}"
        whole: File = await self.steps.once(key, File, lambda: self._download(file))
        self.info.taint()
        await self.guard.incoming(key, [whole], "A downloaded file")
        return whole

    async def _screen(self, key: str, card: str, parts: Sequence[Part]) -> TaskView:
        options = CallOptions(screening=True, instructions=SCREEN_INSTRUCTIONS, output_schema=VERDICT, bare=True)
        return await self.call(key, card, parts, options)
