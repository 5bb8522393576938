"""A model's tools: the cards that its own lists, and those that the gateway gives it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from isthmus.gateway.agents.coercion import coerced
from isthmus.gateway.agents.offers import Offer
from isthmus.gateway.agents.schemas import find_violation
from isthmus.gateway.agents.time_limit import limited
from isthmus.gateway.agents.tool_schemas import for_checking
from isthmus.gateway.background import cancel_and_wait
from isthmus.gateway.errors import Invalid, Stopped
from isthmus.gateway.jobs.job import Job, Tool
from isthmus.gateway.jobs.room import MOST_HISTORY, Room
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.model.excerpts import Excerpts, is_media
from isthmus.gateway.kinds.model.reading import READ, Reader
from isthmus.gateway.kinds.model.transcript import blocks
from isthmus.gateway.models.prices import UNLIMITED
from isthmus.gateway.tasks.parts import GATEWAY, Part, Text, answer_of, said
from isthmus.gateway.tasks.states import State


async def _ask(job: Job, key: str, arguments: Json) -> Sequence[Part]:
    answer = await job.dialog.ask(f"{key}/answer", said(arguments["question"]))
    return [part if part.sender else replace(part, sender="caller") for part in answer.parts]


ASK = Tool(
    "task_ask_caller",
    "Asks the caller a question and waits for the answer. Use it only when you cannot go on without one.",
    {"type": "object", "properties": {"question": {"type": "string", "minLength": 1}}, "required": ["question"]},
    _ask,
)


class Toolbox:
    """Describes one task's tools to its model, and runs those that it calls."""

    def __init__(
        self, job: Job, offers: Sequence[Offer], tools: Sequence[Tool], excerpts: Excerpts, room: Room
    ) -> None:
        self._job = job
        self._checking = asyncio.Lock()
        self._excerpts = excerpts
        self._room = room
        everything: list[Offer | Tool] = [*offers, *tools]
        self._tools = {tool.name: tool for tool in everything}
        self._reads = False
        if offers:
            # From the start, since a tool that came later would cost the cached prompt.
            self.offer_reading()

    @property
    def lacks_reading(self) -> bool:
        """Whether something has been cut that the model has no tool to read."""
        return self._excerpts.readable and bool(self._excerpts.documents) and not self._reads

    def offer_reading(self) -> None:
        if self._excerpts.readable:
            self._reads = True
            self._tools |= {tool.name: tool for tool in Reader(self._excerpts, self._room.page).tools}

    @property
    def definitions(self) -> list[Json]:
        return [
            {"name": name, "description": tool.description, "input_schema": tool.input_schema}
            for name, tool in self._tools.items()
        ]

    async def use(self, key: str, uses: list[Json]) -> list[Json]:
        """Runs the calls side by side and returns all their results, in order."""
        room = self._room.each_of(len(uses))
        calls = [asyncio.create_task(self._use(f"{key}.{position}", use, room)) for position, use in enumerate(uses)]
        try:
            return await asyncio.gather(*calls)
        finally:
            await cancel_and_wait(*calls)

    async def _use(self, key: str, use: Json, room: int) -> Json:
        tool = self._tools.get(use["name"])
        try:
            if tool is None:
                raise Invalid(f"You have no such tool. You have: {', '.join(self._tools) or 'none'}.")
            if not isinstance(use["input"], dict):
                raise Invalid("The arguments must be an object.")
            if isinstance(tool, Offer):
                parts, failed = await self._call(key, tool, use["input"])
            else:
                parts, failed = await self._apply(key, tool, use["input"])
        except Invalid as refusal:
            parts, failed = [Text(str(refusal))], True
        sender = f"tool:{use['name']}" if tool else "tool"
        if self._room.page < UNLIMITED:
            # Without the tools to read on, cutting costs a new transcript, so more is let through.
            whole = room if self._reads else max(room, min(self._room.history, MOST_HISTORY) // 2)
            asked_for_file = use["name"] == READ and all(map(is_media, parts))
            parts = await self._excerpts.view(parts, sender, UNLIMITED if asked_for_file else whole, room)
        # The API takes only text in an error. The gateway's note still says that the call failed.
        failed = failed and not any(map(is_media, parts))
        content = blocks(parts, sender)
        return {"type": "tool_result", "tool_use_id": use["id"], "content": content, "is_error": failed}

    async def _call(self, key: str, offer: Offer, arguments: Json) -> tuple[Sequence[Part], bool]:
        job = self._job
        child = await job.call(key, offer.agent, offer.parts(arguments))
        card = await job.history.card_of(child.task)
        parts = child.parts
        if card.answer_only:
            # A conversation's transcript and trace are for people: they are long, and show private turns.
            parts = answer_of(child.artifacts)
        note = [Text(child.note)] if child.note else []
        failed = child.task.state is not State.COMPLETED
        # A task screens its own output as a whole only if it completes, and never a model's.
        unscreened = parts if failed or card.output == "model" else []
        if child.task.status.stop_reason == "guard":
            parts = unscreened = []
        elif card.output == "outside":
            unscreened = [*note, *unscreened]
        try:
            if unscreened:
                await job.guard.incoming(key, unscreened, f'The output of "{offer.agent}"')
        except Stopped as stop:
            if stop.reason != "guard":
                raise
            return [Text(str(stop))], True
        if failed:
            return [Text(f"The call did not complete ({child.task.state}).", sender=GATEWAY), *note, *parts], True
        return [*parts, *note], False

    async def _apply(self, key: str, tool: Tool, arguments: Json) -> tuple[Sequence[Part], bool]:
        job = self._job
        if not job.steps.has(key):
            try:
                arguments = await self._checked(tool, arguments)
                job.steps.record(key, (list(await tool.use(job, key, arguments)), False))
            except Invalid as refusal:
                job.steps.record(key, ([Text(str(refusal))], True))
        result: tuple[Sequence[Part], bool] = job.steps.recall(key, tuple[list[Part], bool])
        return result

    async def _checked(self, tool: Tool, arguments: Json) -> Json:
        """One at a time: a check may move to a thread, and the tools must still act in the order of their calls."""
        async with self._checking:
            arguments = await limited(arguments, coerced, for_checking(tool.input_schema), arguments)
            if problem := await find_violation(tool.input_schema, arguments):
                raise Invalid(f"The arguments do not fit: {problem}.")
        return arguments
