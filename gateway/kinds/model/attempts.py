"""Getting one reply from a model: each attempt paid for before it is made, and retried within the run's limits."""

from __future__ import annotations

import asyncio
import random
import re
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.reservation import Quote, Reservation
from isthmus.gateway.json import Json
from isthmus.gateway.models.bounds import HIDDEN, bound, with_margin
from isthmus.gateway.models.model import Endpoint, Model, ModelError, Prompt, Reply, Tokens
from isthmus.gateway.models.prices import UNLIMITED, Price
from isthmus.gateway.tasks.events import Usage
from isthmus.gateway.tasks.parts import Text, said, text_of

ATTEMPTS = 5
_REJECTIONS = (400, 413, 422)
FIRST_DELAY = 0.5
LONGEST_DELAY = 120.0
_TOO_LONG = re.compile(r"too (long|large)|context[ _](length|window|size)|HTTP 413", re.IGNORECASE)


class _Progress:
    """Passes on what a reply shows while it is being written."""

    def __init__(self, job: Job, reservation: Reservation, shown: bool) -> None:
        self._job = job
        self._shown = shown
        self._reservation = reservation

    def started(self, tokens: Tokens) -> None:
        self._reservation.narrow(tokens)

    def text(self, text: str) -> None:
        if self._shown:
            self._job.output.type(text)


class Attempts:
    """Makes one task's model calls."""

    def __init__(self, job: Job, model: Model, endpoint: Endpoint, price: Price) -> None:
        self._job = job
        self._model = model
        self._endpoint = endpoint
        self._counted: tuple[Prompt, int | None] | None = None
        self.price = price
        self.unredacted: dict[str, list[Json]] = {}
        """By key, what the model wrote where the guards changed it. It goes back to the model, and is never stored."""

    async def reply(self, key: str, prompt: Prompt, most: int | None, max_tokens: int, *, turn: bool) -> Reply:
        """The stored reply under `key`, or a new one. `most` is None if the input cannot be bounded by its size."""
        if turn and not self._job.steps.has(key):
            self._check_allowed(prompt.model)
            await self._job.meter.take_turn(f"~turn:{key}")
        return await self._once(key, prompt, most, max_tokens, self._attempt)

    async def aside(self, key: str, prompt: Prompt, most: int | None, max_tokens: int) -> Reply:
        """A reply that is for the gateway: it takes no turn, and the caller is shown nothing of it."""
        return await self._once(key, prompt, most, max_tokens, self._attempt_aside)

    async def count(self, prompt: Prompt) -> int | None:
        """The prompt's tokens, if the API will say. One that it refuses counts as too many."""
        self._check_allowed(prompt.model)
        try:
            return await self._count(prompt)
        except ModelError as error:
            return UNLIMITED if error.status in _REJECTIONS else None

    async def _once(
        self,
        key: str,
        prompt: Prompt,
        most: int | None,
        max_tokens: int,
        make_attempt: Callable[[str, Prompt, Quote], Awaitable[None]],
    ) -> Reply:
        job = self._job
        if not job.steps.has(key):
            self._check_allowed(prompt.model)
            await self._model.prepare(self._endpoint)
            quote = await self._quote(prompt, most, max_tokens)
            for attempt in range(ATTEMPTS):
                try:
                    await make_attempt(key, prompt, quote)
                    break
                except ModelError as error:
                    await self._back_off(error, attempt)
            await job.steps.flush()
        reply: Reply = job.steps.recall(key, Reply)
        return reply

    def _check_allowed(self, model: str) -> None:
        """Before each call, since an operator who shuts a caller out means its loop under way too."""
        job = self._job
        job.info.check_access()
        if source := job.info.policy.model_refused(model):
            raise Stopped("denied", f'The model "{model}" is not allowed here ({source}).')

    async def _quote(self, prompt: Prompt, most: int | None, max_tokens: int) -> Quote:
        async def recount() -> int | None:
            try:
                return await self._count(prompt)
            except ModelError:
                return None

        quote = Quote(what="a model call", model=prompt.model, price=self.price, max_tokens=max_tokens)
        if most is not None:
            quote.input_tokens, quote.recount = most, recount
            return quote
        for attempt in range(ATTEMPTS):
            try:
                quote.input_tokens = await self._count(prompt) or self.price.window
                break
            except ModelError as error:
                await self._back_off(error, attempt, "Images and PDFs must be counted before they can be paid for. ")
        return quote

    async def _count(self, prompt: Prompt) -> int | None:
        if self._counted is None or self._counted[0] is not prompt:
            self._counted = prompt, await self._model.count(self._endpoint, prompt)
        count = self._counted[1]
        return None if count is None else with_margin(count)

    async def _attempt(self, key: str, prompt: Prompt, quote: Quote) -> None:
        job = self._job
        job.guard.check_canary()  # An attempt that broke off may have shown it.
        async with job.meter.paying(quote) as reservation:
            job.output.retype()
            reply = await self._send(prompt, reservation, shown=True)
            written, guarded = _kept(reply), self._guarded(_kept(reply))
            reply = replace(reply, content=guarded, redacted=guarded != written)
            if reply.redacted:
                self.unredacted[key] = written
            job.guard.check_canary()
            if reply.stop_reason == "max_tokens" and reservation.squeezed:
                job.output.answer(tuple(text_parts(reply)))
                await reservation.cut_short()
            job.steps.record(key, reply)

    async def _attempt_aside(self, key: str, prompt: Prompt, quote: Quote) -> None:
        guard = self._job.guard
        async with self._job.meter.paying(quote) as reservation:
            reply = await self._send(prompt, reservation, shown=False)
            text = text_of(text_parts(reply))
            # Nobody has seen it, so a canary costs only this reply.
            text = "" if "canary" in guard.redactor.json(text)[1] else guard.scrub(text)
            self._job.steps.record(key, replace(reply, content=[{"type": "text", "text": text}]))

    async def _send(self, prompt: Prompt, reservation: Reservation, *, shown: bool) -> Reply:
        job, endpoint, max_tokens = self._job, self._endpoint, reservation.max_tokens
        with job.meter.span(endpoint.api, prompt.model, max_tokens) as span:
            try:
                reply = await self._model.complete(endpoint, prompt, max_tokens, _Progress(job, reservation, shown))
            except ModelError as error:
                reservation.failed(error.status, error.request_id, billable=error.billable)
                raise
            span.update(tokens=reply.tokens, stop_reason=reply.stop_reason)
        if reply.reported:
            usage = Usage(self.price.cost(reply.tokens), reply.tokens.prompt, reply.tokens.output)
            reservation.settle(usage, request_id=reply.request_id)
        else:
            reservation.forfeit(reply.request_id)
        return reply

    def _guarded(self, content: list[Json]) -> list[Json]:
        """The content as it may be stored and acted on. Thinking cannot be edited."""
        scrub, fields = self._job.guard.scrub, {"text": "text", "tool_use": "input"}
        return [
            {**block, field: scrub(block[field])} if (field := fields.get(block["type"])) else block
            for block in content
        ]

    async def _back_off(self, error: ModelError, attempt: int, context: str = "") -> None:
        delay = error.retry_after or FIRST_DELAY * 2**attempt * random.uniform(0.5, 1)
        if not error.retryable or attempt == ATTEMPTS - 1 or delay > LONGEST_DELAY:
            tries = f" It was tried {attempt + 1} times." if attempt else ""
            raise Stopped("error", f"{context}{error}{tries}") from error
        self._job.dialog.progress(said(f"{error} Trying again in {delay:.1f} s."))
        await asyncio.sleep(delay)


def _kept(reply: Reply) -> list[Json]:
    """All but the text is kept only to be sent back."""
    goes_on = reply.stop_reason in ("tool_use", "pause_turn")
    return [block for block in reply.content if goes_on or block["type"] == "text"]


def bound_of(prompt: Prompt) -> int | None:
    size = bound([prompt.system, prompt.tools, prompt.output_schema, prompt.messages])
    return None if size is None else size + HIDDEN


def rejected(stop: Stopped) -> bool:
    """Whether the API would not take the prompt as it was."""
    return isinstance(stop.__cause__, ModelError) and stop.__cause__.status in _REJECTIONS


def too_long(stop: Stopped) -> bool:
    return _TOO_LONG.search(str(stop)) is not None


def text_parts(reply: Reply) -> list[Text]:
    text = "".join(block["text"] for block in reply.content if block["type"] == "text")
    return [Text(text)] if text else []
