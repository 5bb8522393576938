"""The loop of a model and its tools."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable, Iterable, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from isthmus.gateway.agents.offers import Offer
from isthmus.gateway.agents.schemas import find_violation
from isthmus.gateway.config.providers import Api
from isthmus.gateway.errors import Stopped
from isthmus.gateway.guard.canary import make_canary
from isthmus.gateway.guard.marking import guard_prompt, heading
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer, Kind
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.model.attempts import Attempts, text_parts
from isthmus.gateway.kinds.model.card import ClaudeCard
from isthmus.gateway.kinds.model.memory import Memory
from isthmus.gateway.kinds.model.toolbox import ASK, Toolbox
from isthmus.gateway.kinds.model.transcript import readable, turns
from isthmus.gateway.models.bounds import HIDDEN, bound
from isthmus.gateway.models.model import Model, Prompt, Reply
from isthmus.gateway.models.price_list import price_of
from isthmus.gateway.policy.resolution import Guard
from isthmus.gateway.tasks.parts import Data, File, Message, Part, text_of

MOST_CALLS = 200
"""Ends a loop that nothing else would, such as a free model's under no turn limit."""
MOST_MISFITS = 2
"""Replies that the API itself discards for not fitting the schema, before the task fails."""


class Setup(Struct, frozen=True):
    """All that precedes the messages. It is stored, since thinking is bound to it and an edit must not change it."""

    canary: str
    rules: str
    offers: list[Offer]
    notes: list[Part]


class ModelKind(Kind[ClaudeCard]):
    """Performs a task by calling a model, and its tools, until it answers."""

    def __init__(
        self,
        home: Home,
        models: Mapping[Api, Model],
        memory: Memory,
        tools_of: Callable[[Caller, Iterable[str], Guard], Awaitable[list[Offer]]],
        salt: bytes,
    ) -> None:
        self._home = home
        self._models = models
        self._memory = memory
        self._tools_of = tools_of
        self._salt = salt

    def missing(self, card: ClaudeCard) -> str | None:
        if (access := card.access(self._home.catalog.settings)) is None:
            return f'"{card.name}" needs the provider "{card.provider}". Add it to `providers` in isthmus.yaml.'
        return (lack := access.missing()) and f'"{card.name}" {lack}'

    async def perform(self, job: Job, card: ClaudeCard) -> Answer:
        settings = job.info.catalog.settings
        if (access := card.access(settings)) is None:
            raise Stopped("error", f'There is no longer a provider named "{card.provider}".')
        endpoint = access.endpoint()
        if (price := price_of(card.model, settings.prices, endpoint.api)) is None:
            raise Stopped(
                "error", f'"{card.model}" has no price, so it cannot be capped. Add it to `prices` in isthmus.yaml.'
            )
        attempts = Attempts(job, self._models[endpoint.api], endpoint, price)
        prompt, toolbox = await self._prepare(job, card)
        most = _bound(prompt)
        misfits = 0
        for number in range(MOST_CALLS):
            turn = number > 0 or not job.options.turn
            reply = await attempts.reply(f"model:{number}", prompt, most, card.max_tokens, turn=turn)
            if reply.stop_reason == "schema_enforcement_failed" and misfits < MOST_MISFITS:
                misfits += 1
                continue
            uses = [block for block in reply.content if block["type"] == "tool_use"]
            if not (reply.stop_reason == "pause_turn" or (reply.stop_reason == "tool_use" and uses)):
                return await _answer(job, card, prompt, reply)
            results = await toolbox.use(f"tool:{number}", uses) if uses else []
            prompt = replace(prompt, messages=_extended(prompt.messages, reply, results))
            most = _bound_after(reply, results) if reply.reported else _bound(prompt)
        raise Stopped("run_limit", f'"{card.name}" was stopped after {MOST_CALLS} model calls in one task.')

    async def _prepare(self, job: Job, card: ClaudeCard) -> tuple[Prompt, Toolbox]:
        options, remembers = job.options, card.memory and not job.options.bare
        if not job.steps.has("~setup"):
            guard = job.info.policy.guard
            # The same for every task of a card, so that its prompt is cached from one to the next.
            canary = make_canary(hashlib.sha256(self._salt + card.name.encode()).digest())
            offers = [] if options.bare else await self._tools_of(job.info.task.caller, card.tools, guard)
            for offer in offers:
                if offer.flagged:
                    job.guard.found(offer.flagged, f'The description of "{offer.agent}"')
            notes = await self._memory.recalled(job) if remembers else []
            job.steps.record(
                "~setup", Setup(canary, guard_prompt(canary, [each.value for each in guard.prompts]), offers, notes)
            )
        setup: Setup = job.steps.recall("~setup", Setup)
        job.guard.canary = setup.canary
        own = [*([ASK] if card.ask and not options.bare else []), *([self._memory.tool] if remembers else [])]
        toolbox = Toolbox(job, setup.offers, [*own, *options.tools])
        parts = [await _whole(job, part) for part in job.info.message.parts]
        messages = [Message("user", tuple(setup.notes))] if setup.notes else []
        messages += [*await job.history.messages(), Message("user", tuple(parts))]
        system = (heading(setup.canary), card.system.strip(), options.instructions, setup.rules)
        prompt = Prompt(
            model=card.model,
            system="\n\n".join(filter(None, system)),
            messages=turns(messages, "caller"),
            tools=toolbox.definitions,
            effort=card.effort,
            output_schema=options.output_schema or card.output_schema,
        )
        return prompt, toolbox


def _bound(prompt: Prompt) -> int | None:
    size = bound([prompt.system, prompt.tools, prompt.output_schema, prompt.messages])
    return None if size is None else size + HIDDEN


def _bound_after(reply: Reply, results: list[Json]) -> int | None:
    added = bound(results)
    return None if added is None else reply.tokens.prompt + reply.tokens.output + added + HIDDEN


async def _whole(job: Job, part: Part) -> Part:
    if not isinstance(part, File):
        return part
    file = await job.fetch(part)
    if file.sender is None and not readable(file):
        name = file.name or file.media_type or "a file"
        raise Stopped(
            "error", f'"{job.info.task.agent}" cannot read {name}. It takes text, PDF, PNG, JPEG, GIF and WebP files.'
        )
    return file


def _extended(messages: list[Json], reply: Reply, results: list[Json]) -> list[Json]:
    """The transcript only ever grows. A paused turn goes on in the same `assistant` message."""
    content = [block for block in reply.content if block["type"] != "text" or block["text"].strip()]
    if messages[-1]["role"] == "assistant":
        messages, content = messages[:-1], messages[-1]["content"] + content
    new = [{"role": role, "content": blocks} for role, blocks in (("assistant", content), ("user", results)) if blocks]
    return [*messages, *new]


async def _answer(job: Job, card: ClaudeCard, prompt: Prompt, reply: Reply) -> Answer:
    last = prompt.messages[-1]
    before = last["content"] if last["role"] == "assistant" else []
    parts = tuple(text_parts(replace(reply, content=before + reply.content)))
    job.guard.check_canary(text_of(parts))  # It may show only now that the blocks are joined.
    cut = f"The answer was cut off at the card's max_tokens of {card.max_tokens:,} ({card.file})."
    match reply.stop_reason:
        case "end_turn" | "stop_sequence" | "tool_use":
            if not prompt.output_schema:
                return Answer(parts)
            structured = await _structured(prompt.output_schema, text_of(parts))
            job.guard.check_canary(structured.data)
            return Answer((*parts, structured))
        case "max_tokens" if not prompt.output_schema:
            return Answer(parts, "truncated", cut)
        case "max_tokens":
            stop = Stopped("error", f"{cut} What is left is not whole JSON.")
        case "refusal":
            stop = Stopped("refusal", f"The model declined to answer ({reply.refusal_category or 'no reason given'}).")
        case "model_context_window_exceeded":
            stop = Stopped("error", "The model's context window is full. Start a new context, or send less.")
        case "schema_enforcement_failed":
            job.output.retype()
            raise Stopped("error", "The model could not produce an answer that fits the schema.")
        case other:
            stop = Stopped("error", f"The model stopped for a reason that the gateway does not know: {other[:50]!r}.")
    job.output.answer(parts)
    raise stop


async def _structured(schema: Json, text: str) -> Data:
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        raise Stopped("error", "The model's answer is not the JSON that its output_schema asks for.") from None
    if problem := await find_violation(schema, value):
        raise Stopped("error", f"The model's answer does not fit its output_schema: {problem}.")
    return Data(value)
