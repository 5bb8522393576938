"""The `claude` and `model` kinds: what a task is given, and what its last reply means."""

from __future__ import annotations

import hashlib
import re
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
from isthmus.gateway.jobs.room import Room, room_for
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.model.attempts import Attempts, text_parts
from isthmus.gateway.kinds.model.card import ClaudeCard
from isthmus.gateway.kinds.model.context import Context
from isthmus.gateway.kinds.model.excerpts import Excerpts
from isthmus.gateway.kinds.model.loop import ToolLoop
from isthmus.gateway.kinds.model.memory import Memory
from isthmus.gateway.kinds.model.opening import Detail, Opening
from isthmus.gateway.kinds.model.summaries import Summariser
from isthmus.gateway.kinds.model.toolbox import ASK, Toolbox
from isthmus.gateway.models.model import Model, Prompt, Reply
from isthmus.gateway.models.price_list import price_of
from isthmus.gateway.models.prices import UNLIMITED, Price
from isthmus.gateway.names import card_of, covers, is_glob
from isthmus.gateway.policy.resolution import Guard
from isthmus.gateway.tasks.parts import Data, Message, Part, text_of

_FENCED = re.compile(r"```(?:json)?\n(.*)\n```", re.DOTALL)
_SUMMARISED = "The model's window filled, so its earlier calls were summarised."
_UNBOUNDED = Room(UNLIMITED, UNLIMITED, UNLIMITED)


class Setup(Struct, frozen=True):
    """All that precedes the messages. It is stored, since thinking is bound to it and an edit must not change it."""

    canary: str
    rules: str
    offers: list[Offer]
    notes: list[Part]
    room: Room = _UNBOUNDED
    """Unbounded for a model that must see all, and for a task that the first release began."""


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
        setup = await self._setup(job, card, price)
        job.guard.canary = setup.canary
        options, room, excerpts = job.options, setup.room, Excerpts()
        excerpts.readable = room != _UNBOUNDED and not options.bare
        own = [] if options.bare else [*([ASK] if card.ask else []), *([self._memory.tool] if card.memory else [])]
        toolbox = Toolbox(job, setup.offers, [*own, *options.tools], excerpts, room)
        system = (heading(setup.canary), card.system.strip(), options.instructions, setup.rules)
        base = Prompt(
            model=card.model,
            system="\n\n".join(filter(None, system)),
            messages=[],
            tools=toolbox.definitions,
            effort=card.effort,
            output_schema=options.output_schema or card.output_schema,
        )
        summariser = Summariser(job, attempts, room)
        context = None if room == _UNBOUNDED else Context(job, room, excerpts, summariser)
        opening = Opening(job, base, toolbox, excerpts, room, attempts)
        prompt = await opening.prepare(context, [Message("user", tuple(setup.notes))] if setup.notes else [])
        loop = ToolLoop(job, card, attempts, toolbox, opening, summariser, room)
        prompt, reply = await loop.run(prompt)
        if context and (opening.detail > Detail.MESSAGE_CUT or reply.stop_reason == "model_context_window_exceeded"):
            context.summarise_next_time()
        answer = await _answer(job, card, prompt, reply)
        notes = [answer.note, opening.note, _SUMMARISED if loop.summarised else None]
        return replace(answer, note=" ".join(str(note) for note in notes if note) or None)

    async def _setup(self, job: Job, card: ClaudeCard, price: Price) -> Setup:
        options = job.options
        if not job.steps.has("~setup"):
            guard = job.info.policy.guard
            # The same for every task of a card, so that its prompt is cached from one to the next.
            canary = make_canary(hashlib.sha256(self._salt + card.name.encode()).digest())
            offers = [] if options.bare else await self._offers(job.info.task.caller, card, guard)
            for offer in offers:
                if offer.flagged:
                    job.guard.found(offer.flagged, f'The description of "{offer.agent}"')
            notes = await self._memory.recalled(job) if card.memory and not options.bare else []
            rules = guard_prompt(canary, [each.value for each in guard.prompts])
            fixed = len(msgspec.json.encode([card.system, options.instructions, rules, offers, notes]))
            room = _UNBOUNDED if options.bare and not options.abridged else room_for(job, price, card.max_tokens, fixed)
            job.steps.record("~setup", Setup(canary, rules, offers, notes, room))
        setup: Setup = job.steps.recall("~setup", Setup)
        return setup

    async def _offers(self, caller: Caller, card: ClaudeCard, guard: Guard) -> list[Offer]:
        """A glob stands for those of its server's tools that fit it."""
        offers = await self._tools_of(caller, [card_of(each) if is_glob(each) else each for each in card.tools], guard)
        for glob in filter(is_glob, card.tools):
            if not any(covers([glob], offer.agent) for offer in offers):
                raise Stopped("error", f'"{card_of(glob)}" has no tool that fits "{glob}" ({card.file}).')
        return [offer for offer in offers if covers(card.tools, offer.agent)]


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
        case "max_tokens" if not text_of(parts).strip():
            used = f"the model used all {card.max_tokens:,} tokens on thinking, or on a tool call"
            stop = Stopped("error", f"No answer was written: {used}. Raise max_tokens, or lower effort ({card.file}).")
        case "max_tokens" if not prompt.output_schema:
            return Answer(parts, "truncated", cut)
        case "max_tokens":
            stop = Stopped("error", f"{cut} What is left is not whole JSON.")
        case "refusal":
            stop = Stopped("refusal", f"The model declined to answer ({reply.refusal_category or 'no reason given'}).")
        case "model_context_window_exceeded":
            stop = Stopped("error", "The model's context window is full. Send less, or try again.")
        case "schema_enforcement_failed":
            job.output.retype()
            raise Stopped("error", "The model could not produce an answer that fits the schema.")
        case other:
            stop = Stopped("error", f"The model stopped for a reason that the gateway does not know: {other[:50]!r}.")
    job.output.answer(parts)
    raise stop


async def _structured(schema: Json, text: str) -> Data:
    fenced = _FENCED.fullmatch(text.strip())  # Where the API could not enforce the schema.
    try:
        value = msgspec.json.decode(fenced[1] if fenced else text)
    except (msgspec.DecodeError, RecursionError):
        raise Stopped("error", "The model's answer is not the JSON that its output_schema asks for.") from None
    if problem := await find_violation(schema, value):
        raise Stopped("error", f"The model's answer does not fit its output_schema: {problem}.")
    return Data(value)
