"""Having a model summarise its own transcript, at the run's cost."""

from __future__ import annotations

from typing import NamedTuple

from msgspec.structs import replace

from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.room import Room, start_of
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.model.attempts import Attempts, bound_of, rejected, text_parts
from isthmus.gateway.kinds.model.transcript import blocks, followed_by, media_in, retold
from isthmus.gateway.models.model import Prompt
from isthmus.gateway.models.summaries import HEADING, WHAT_TO_KEEP
from isthmus.gateway.tasks.parts import GATEWAY, Part, Text
from isthmus.gateway.tasks.states import LIMITS

_REQUEST = (
    "Do not go on, and call no tool. Summarise everything above, any earlier summary included, in at most {words} "
    f"words. You will go on from your summary alone. {WHAT_TO_KEEP} Keep the ids of anything that was cut short."
)
_MAX_TOKENS = 4096
_BYTES_IN_A_WORD = 10


class Written(NamedTuple):
    """What came of asking for a summary."""

    text: str = ""
    hopeless: bool = False
    """There is none because of what was to be summarised, rather than an outage or a limit."""
    unaffordable: bool = False


def summary_parts(text: str) -> list[Part]:
    """A summary is data, like the turns that it stands for."""
    return [Text(HEADING, sender=GATEWAY), Text(text, sender="summary")] if text else []


class Summariser:
    """Writes one task's summaries. A failure is reported, and never ends the task."""

    def __init__(self, job: Job, attempts: Attempts, room: Room) -> None:
        self._job = job
        self._attempts = attempts
        self._room = room

    async def write(self, key: str, prompt: Prompt) -> Written:
        """First with the prompt as it was last sent, which the cache holds. Failing that, with its text alone."""
        request = _REQUEST.format(words=self._room.summary // _BYTES_IN_A_WORD)
        asking = blocks([Text(request, sender=GATEWAY)], GATEWAY)
        prompt = replace(prompt, output_schema=None)
        written = await self._ask(key, replace(prompt, messages=followed_by(prompt.messages, asking)))
        if written.hopeless or (written.unaffordable and media_in(prompt.messages)):
            plain: list[Json] = [{"role": "user", "content": [*retold(prompt.messages, media=False), *asking]}]
            written = await self._ask(f"{key}:plain", replace(prompt, messages=plain, tools=[]))
        return written

    async def _ask(self, key: str, prompt: Prompt) -> Written:
        max_tokens = min(_MAX_TOKENS, self._room.window // 4)
        try:
            reply = await self._attempts.aside(key, prompt, bound_of(prompt), max_tokens)
            parts = text_parts(reply)
            if not parts or reply.stop_reason not in ("end_turn", "stop_sequence", "max_tokens"):
                return Written(hopeless=True)
            text = start_of(parts[0].text.strip(), self._room.summary)
            await self._job.guard.incoming(key, [Text(text)], "A summary")
        except Stopped as stop:
            return Written(hopeless=stop.reason == "guard" or rejected(stop), unaffordable=stop.reason in LIMITS)
        return Written(text, hopeless=not text)
