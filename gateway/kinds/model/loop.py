"""The loop of a model and its tools."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.room import Room
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.model.attempts import Attempts, bound_of, rejected, too_long
from isthmus.gateway.kinds.model.card import ClaudeCard
from isthmus.gateway.kinds.model.opening import Detail, Opening
from isthmus.gateway.kinds.model.summaries import Summariser, summary_parts
from isthmus.gateway.kinds.model.toolbox import Toolbox
from isthmus.gateway.kinds.model.transcript import blocks, extended, followed_by, media_in, retold
from isthmus.gateway.models.bounds import HIDDEN, bound
from isthmus.gateway.models.model import Prompt, Reply
from isthmus.gateway.models.prices import UNLIMITED
from isthmus.gateway.offload import offload
from isthmus.gateway.tasks.parts import GATEWAY, Text

MOST_CALLS = 200
"""Ends a loop that nothing else would, such as a free model's under no turn limit."""
MOST_MISFITS = 2
"""Replies that the API itself discards for not fitting the schema, before the task fails."""
_MOST_FILES, _MOST_FILE_BYTES = 80, 24_000_000
"""In one transcript, and in base64. The Messages API takes 100 and 32 MB."""
_FILE_TOKENS = 3_000

Cause = Literal["full", "files", "redacted", "tools"]


class Restart(Struct, frozen=True):
    """A new transcript, which retells the old one as data. Thinking is bound to its prefix, so none can be edited."""

    cause: Cause
    summary: str = ""


class ToolLoop:
    """Calls one task's model, and its tools, until it answers."""

    def __init__(
        self,
        job: Job,
        card: ClaudeCard,
        attempts: Attempts,
        toolbox: Toolbox,
        opening: Opening,
        summariser: Summariser,
        room: Room,
    ) -> None:
        self._job = job
        self._card = card
        self._attempts = attempts
        self._toolbox = toolbox
        self._opening = opening
        self._summariser = summariser
        self._room = room
        self.summarised = False
        self._detail = Detail.WHOLE
        self._earlier: list[Json] = []
        """The messages since the opening, up to the latest round."""
        self._latest: list[Json] = []
        self._altered = False
        """Whether the transcript has a turn that was read back redacted, and so is not what the model wrote."""

    async def run(self, prompt: Prompt) -> tuple[Prompt, Reply]:
        """The last reply, and the prompt that it answers."""
        steps, sent = self._job.steps, prompt
        most, full, misfits = await offload(prompt, bound_of, prompt), False, 0
        for number in range(MOST_CALLS):
            cause: Cause | None = None if steps.has(f"model:{number}") else "full" if full else self._outdated(prompt)
            prompt, reply = await self._reply(number, sent, prompt, most, cause)
            sent, full = prompt, False
            if reply.stop_reason == "schema_enforcement_failed" and misfits < MOST_MISFITS:
                misfits += 1
                most = bound_of(prompt)
                continue
            uses = [block for block in reply.content if block["type"] == "tool_use"]
            if not (reply.stop_reason == "pause_turn" or (reply.stop_reason == "tool_use" and uses)):
                return prompt, reply
            results = await self._toolbox.use(f"tool:{number}", uses) if uses else []
            written = self._attempts.unredacted.pop(f"model:{number}", None)
            self._altered |= reply.redacted and written is None
            prompt = replace(prompt, messages=extended(prompt.messages, written or reply.content, results))
            self._earlier += self._latest
            self._latest = [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
            most = _bound_after(reply, results) if reply.reported else bound_of(prompt)
            full = self._is_full(prompt, reply)
        raise Stopped("run_limit", f'"{self._card.name}" was stopped after {MOST_CALLS} model calls in one task.')

    async def _reply(
        self, number: int, sent: Prompt, prompt: Prompt, most: int | None, cause: Cause | None
    ) -> tuple[Prompt, Reply]:
        """If the API will not take the prompt, it is sent one with less in it."""
        job, restarts = self._job, 0
        turn = number > 0 or not job.options.turn
        while True:
            while cause or job.steps.has(f"~restart:{number}.{restarts}"):
                prompt = await self._restart(f"~restart:{number}.{restarts}", cause or "full", sent)
                most, cause, restarts = bound_of(prompt), None, restarts + 1
            try:
                reply = await self._attempts.reply(f"model:{number}", prompt, most, self._card.max_tokens, turn=turn)
            except Stopped as stop:
                if not rejected(stop):
                    raise
                if not self._latest and self._opening.reduce():
                    prompt = await self._opening.prompt()
                    most = bound_of(prompt)
                elif (
                    self._latest
                    and self._room.page < UNLIMITED
                    and restarts < 2
                    and (too_long(stop) or media_in(self._latest))
                ):
                    # If a summary did not make room, it is the latest files that are too long.
                    cause = "full" if too_long(stop) and not (restarts and media_in(self._latest)) else "files"
                else:
                    raise
            else:
                return prompt, reply

    def _outdated(self, prompt: Prompt) -> Cause | None:
        if self._altered and _has_thinking(prompt):
            return "redacted"
        return "tools" if self._toolbox.lacks_reading else None

    def _is_full(self, prompt: Prompt, reply: Reply) -> bool:
        files = media_in(prompt.messages)
        if len(files) > _MOST_FILES or sum(len(each["source"]["data"]) for each in files) > _MOST_FILE_BYTES:
            return True
        known = reply.tokens.prompt + reply.tokens.output if reply.reported else 0
        added = self._latest[1:] if reply.reported else prompt.messages
        tokens = known + (bound(retold(added, media=False)) or 0) + _FILE_TOKENS * len(media_in(added))
        return tokens + HIDDEN > self._room.window

    async def _restart(self, key: str, cause: Cause, sent: Prompt) -> Prompt:
        steps = self._job.steps
        if not steps.has(key):
            wanted = cause == "full" and self._earlier
            summary = (await self._summariser.write(f"{key}:summary", sent)).text if wanted else ""
            steps.record(key, Restart(cause, summary))
        restart: Restart = steps.recall(key, Restart)
        if restart.cause == "full":
            self._detail = Detail.MESSAGE_CUT
        if restart.cause == "full" and self._earlier:
            self.summarised = True
            parts = summary_parts(restart.summary) or [Text("Your earlier calls are no longer shown.", sender=GATEWAY)]
            self._earlier = [{"role": "user", "content": blocks(parts, GATEWAY)}]
        elif restart.cause == "files":
            self._latest = [{"role": "user", "content": retold(self._latest, media=False)}]
        opening = await self._opening.prompt(self._detail)
        heading = blocks([Text("This is your work on that so far. Go on from it.", sender=GATEWAY)], GATEWAY)
        work = retold([*self._earlier, *self._latest], media=True)
        self._altered = False
        return replace(opening, messages=followed_by(opening.messages, [*heading, *work]))


def _has_thinking(prompt: Prompt) -> bool:
    return any(block["type"].endswith("thinking") for message in prompt.messages for block in message["content"])


def _bound_after(reply: Reply, results: list[Json]) -> int | None:
    added = bound(results)
    return None if added is None else reply.tokens.prompt + reply.tokens.output + added + HIDDEN
