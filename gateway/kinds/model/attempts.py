"""Getting one reply from a model: each attempt paid for before it is made, and retried within the run's limits."""

from __future__ import annotations

import asyncio
import random

from msgspec.structs import replace

from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.reservation import Quote, Reservation
from isthmus.gateway.json import Json
from isthmus.gateway.models.bounds import with_margin
from isthmus.gateway.models.model import Endpoint, Model, ModelError, Prompt, Reply, Tokens
from isthmus.gateway.models.prices import Price
from isthmus.gateway.tasks.events import Usage
from isthmus.gateway.tasks.parts import Text, said

ATTEMPTS = 5
FIRST_DELAY = 0.5
LONGEST_DELAY = 120.0


class _Progress:
    """Passes on what a reply shows while it is being written."""

    def __init__(self, job: Job, reservation: Reservation) -> None:
        self._job = job
        self._reservation = reservation

    def started(self, tokens: Tokens) -> None:
        self._reservation.narrow(tokens)

    def text(self, text: str) -> None:
        self._job.output.type(text)


class Attempts:
    """Makes one task's model calls."""

    def __init__(self, job: Job, model: Model, endpoint: Endpoint, price: Price) -> None:
        self._job = job
        self._model = model
        self._endpoint = endpoint
        self._price = price

    async def reply(self, key: str, prompt: Prompt, bound: int | None, max_tokens: int, *, turn: bool) -> Reply:
        """The stored reply under `key`, or a new one. `bound` is None if the input cannot be bounded by its size."""
        job = self._job
        if not job.steps.has(key):
            self._check_allowed(prompt.model)
            if turn:
                await job.meter.take_turn(f"~turn:{key}")
            await self._model.prepare(self._endpoint)
            quote = await self._quote(prompt, bound, max_tokens)
            for attempt in range(ATTEMPTS):
                try:
                    await self._attempt(key, prompt, quote)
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

    async def _quote(self, prompt: Prompt, bound: int | None, max_tokens: int) -> Quote:
        async def recount() -> int | None:
            try:
                return await self._count(prompt)
            except ModelError:
                return None

        quote = Quote(what="a model call", model=prompt.model, price=self._price, max_tokens=max_tokens)
        if bound is not None:
            quote.input_tokens, quote.recount = bound, recount
            return quote
        for attempt in range(ATTEMPTS):
            try:
                quote.input_tokens = await self._count(prompt) or self._price.window
                break
            except ModelError as error:
                await self._back_off(error, attempt, "Images and PDFs must be counted before they can be paid for. ")
        return quote

    async def _count(self, prompt: Prompt) -> int | None:
        count = await self._model.count(self._endpoint, prompt)
        return None if count is None else with_margin(count)

    async def _attempt(self, key: str, prompt: Prompt, quote: Quote) -> None:
        job = self._job
        job.guard.check_canary()  # An attempt that broke off may have shown it.
        async with job.meter.paying(quote) as reservation:
            job.output.retype()
            reply = await self._send(prompt, reservation)
            if reply.reported:
                usage = Usage(self._price.cost(reply.tokens), reply.tokens.prompt, reply.tokens.output)
                reservation.settle(usage, request_id=reply.request_id)
            else:
                reservation.forfeit(reply.request_id)
            reply = replace(reply, content=self._guarded(reply))
            job.guard.check_canary()
            if reply.stop_reason == "max_tokens" and reservation.squeezed:
                job.output.answer(tuple(text_parts(reply)))
                await reservation.cut_short()
            job.steps.record(key, reply)

    async def _send(self, prompt: Prompt, reservation: Reservation) -> Reply:
        job, endpoint, max_tokens = self._job, self._endpoint, reservation.max_tokens
        with job.meter.span(endpoint.api, prompt.model, max_tokens) as span:
            try:
                reply = await self._model.complete(endpoint, prompt, max_tokens, _Progress(job, reservation))
            except ModelError as error:
                reservation.failed(error.status, error.request_id, billable=error.billable)
                raise
            span.update(tokens=reply.tokens, stop_reason=reply.stop_reason)
            return reply

    def _guarded(self, reply: Reply) -> list[Json]:
        """The reply as it may be stored and acted on. Thinking cannot be edited, and is kept only to be sent back."""
        scrub, goes_on = self._job.guard.scrub, reply.stop_reason in ("tool_use", "pause_turn")
        content = []
        for block in reply.content:
            if block["type"] == "text":
                content.append({**block, "text": scrub(block["text"])})
            elif goes_on:
                content.append({**block, "input": scrub(block["input"])} if block["type"] == "tool_use" else block)
        return content

    async def _back_off(self, error: ModelError, attempt: int, context: str = "") -> None:
        delay = error.retry_after or FIRST_DELAY * 2**attempt * random.uniform(0.5, 1)
        if not error.retryable or attempt == ATTEMPTS - 1 or delay > LONGEST_DELAY:
            tries = f" It was tried {attempt + 1} times." if attempt else ""
            raise Stopped("error", f"{context}{error}{tries}") from error
        self._job.dialog.progress(said(f"{error} Trying again in {delay:.1f} s."))
        await asyncio.sleep(delay)


def text_parts(reply: Reply) -> list[Text]:
    text = "".join(block["text"] for block in reply.content if block["type"] == "text")
    return [Text(text)] if text else []
