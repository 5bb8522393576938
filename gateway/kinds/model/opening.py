"""The prompt with which a task begins: as much of its history and its message as the model can take."""

from __future__ import annotations

from enum import IntEnum
from functools import cached_property

from msgspec.structs import replace

from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.room import Room, payable
from isthmus.gateway.kinds.model.attempts import Attempts, bound_of
from isthmus.gateway.kinds.model.context import LEFT_OUT, Context, Past
from isthmus.gateway.kinds.model.excerpts import Excerpts, is_media, size, without_media
from isthmus.gateway.kinds.model.toolbox import Toolbox
from isthmus.gateway.kinds.model.transcript import turns, unreadable
from isthmus.gateway.models.model import Prompt
from isthmus.gateway.models.prices import UNLIMITED
from isthmus.gateway.offload import offload
from isthmus.gateway.tasks.parts import File, Message, Part

_DETAIL = "~detail"
_MOST_BYTES_IN_A_TOKEN = 8
"""Text that would not fit even at this rate is not worth a request to count it."""
_CUT = "The message was too long for the model's window or the run's cap, so it was shown an excerpt."
_NOTES = (
    "",
    "",
    "The model could not be shown the pictures and PDFs of earlier turns.",
    "The model could not be shown the earlier turns.",
)


class Detail(IntEnum):
    """Each leaves out more than the one before."""

    WHOLE = 0
    MESSAGE_CUT = 1
    NO_EARLIER_FILES = 2
    NO_HISTORY = 3


class Opening:
    """Builds a task's first prompt. The detail that it chose is stored, since thinking is bound to the prompt."""

    def __init__(
        self, job: Job, base: Prompt, toolbox: Toolbox, excerpts: Excerpts, room: Room, attempts: Attempts
    ) -> None:
        self._job = job
        self._base = base
        self._toolbox = toolbox
        self._excerpts = excerpts
        self._room = room
        self._attempts = attempts
        self._notes: list[Message] = []
        self._past = Past([])
        self._parts: list[Part] = []
        self._cut = False

    @property
    def detail(self) -> Detail:
        return Detail(self._job.steps.recall(_DETAIL) or 0)

    @property
    def note(self) -> str:
        """What the caller is told about it."""
        notes = [_CUT if self._cut else "", _NOTES[self.detail] or self._past.note]
        return " ".join(filter(None, notes))

    async def prepare(self, context: Context | None, notes: list[Message]) -> Prompt:
        """With no `context`, everything is shown whole."""
        job = self._job
        self._notes = notes
        self._parts = [await _whole(job, part) for part in job.info.message.parts]
        if context is None:
            self._past = Past(await job.history.messages())
            return await self.prompt()
        self._past = await context.recall(self._base, notes)
        if not job.steps.has("model:0") and self._text_size > self._most_tokens * _MOST_BYTES_IN_A_TOKEN:
            self.reduce(Detail.MESSAGE_CUT)
        prompt = await self.prompt()
        if not job.steps.has("model:0") and (self._has_earlier_files or self._has_long_messages):
            while not await self._fits(prompt) and self.reduce(Detail.NO_EARLIER_FILES):
                prompt = await self.prompt()
        return prompt

    def reduce(self, furthest: Detail = Detail.NO_HISTORY) -> bool:
        """Leaves out more, unless there is nothing more to leave out."""
        if self._room.page == UNLIMITED:
            return False
        helps = {
            Detail.MESSAGE_CUT: self._has_long_messages,
            Detail.NO_EARLIER_FILES: self._has_earlier_files,
            Detail.NO_HISTORY: bool(self._past.messages),
        }
        for detail, would_help in helps.items():
            if would_help and self.detail < detail <= furthest:
                self._job.steps.record(_DETAIL, int(detail))
                return True
        return False

    async def prompt(self, least: Detail = Detail.WHOLE) -> Prompt:
        detail, past, page = max(self.detail, least), self._past.messages, self._room.page
        if detail is Detail.NO_HISTORY:
            past = [Message("user", (LEFT_OUT,))]
        elif detail is Detail.NO_EARLIER_FILES:
            past = [replace(message, parts=tuple(without_media(message.parts))) for message in past]
        if detail:
            past = [await self._excerpts.message(each, self._job.info.card.name, 2 * page, page) for each in past]
        parts = self._parts
        if page < UNLIMITED:
            parts = await self._excerpts.view(parts, "caller", page if detail else UNLIMITED, page)
            self._cut = bool(detail) and size(self._parts) > page
        said = [*self._notes, *past, Message("user", tuple(parts))]
        messages = await offload(said, turns, said, "caller")
        if self._excerpts.documents:
            self._toolbox.offer_reading()
        return replace(self._base, messages=messages, tools=self._toolbox.definitions)

    @cached_property
    def _has_long_messages(self) -> bool:
        page = self._room.page
        return size(self._parts) > page or any(size(message.parts) > 2 * page for message in self._past.messages)

    @property
    def _has_earlier_files(self) -> bool:
        return any(is_media(part) for message in self._past.messages for part in message.parts)

    @property
    def _text_size(self) -> int:
        return size([part for part in self._parts if not is_media(part)])

    @property
    def _most_tokens(self) -> int:
        """A fifth of the money is left for the answer."""
        return min(self._room.window, payable(self._job, self._attempts.price, firm=True) * 4 // 5)

    async def _fits(self, prompt: Prompt) -> bool:
        most, bound = self._most_tokens, await offload(prompt, bound_of, prompt)
        if bound is not None and not most < bound < most * _MOST_BYTES_IN_A_TOKEN:
            return bound <= most
        tokens = await self._attempts.count(prompt) or bound
        return tokens is None or tokens <= most


async def _whole(job: Job, part: Part) -> Part:
    if not isinstance(part, File):
        return part
    file = await job.fetch(part)
    if file.sender is None and (why := unreadable(file)):
        name = file.name or file.media_type or "a file"
        raise Stopped("error", f'"{job.info.task.agent}" cannot read {name}. {why}')
    return file
