"""Copying a remote task's output into ours, once, whether it comes as events, as snapshots or as both."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec.structs import replace

from isthmus.adapters.a2a.client.references import References
from isthmus.adapters.a2a.wire.activity import calls_in, separated
from isthmus.adapters.a2a.wire.pieces import are_pieces, squeezed, without_copies
from isthmus.adapters.a2a.wire.questions import pending_in
from isthmus.adapters.a2a.wire.replies import Update
from isthmus.adapters.a2a.wire.speech import Speech
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer
from isthmus.gateway.json import encode_aside
from isthmus.gateway.offload import offload
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import ANSWER, Artifact, Message, Part, Text, digest, new_id, text_first, text_of


class Mirror:
    """Writes a remote task's artifacts and progress to our task."""

    def __init__(self, job: Job, references: References) -> None:
        self._job = job
        self._references = references
        self._copied: dict[str, list[Part]] = {each.id: list(each.parts) for each in job.info.view.artifacts}
        """Each artifact as the remote sent it. Ours differs by what the guard has changed or still holds back."""
        self._said = job.info.task.status.message
        # After a restart, the last line of progress may yet turn out to be the answer.
        self._speech = Speech([self._said] if self._said and not separated(self._said.parts, None)[1] else ())
        self._reported: set[str] = set()
        """Digests of the thoughts and tool calls so far, which every snapshot lists again."""
        self._newest: str | None = None
        """The artifact that was written last, since the caller last spoke."""
        self._bytes = 0
        self._taking = asyncio.Lock()

    @property
    def empty(self) -> bool:
        return not self._copied

    @property
    def has_text(self) -> bool:
        return any(_has_text(parts) for parts in self._copied.values())

    async def take(self, update: Update) -> None:
        async with self._taking:
            await self._take(update)

    async def _take(self, update: Update) -> None:
        running = update.state is None or update.state.running
        if update.whole:
            for artifact in await offload(update.outputs, _assembled, update.outputs):
                await self._catch_up(artifact, running)
        else:
            for output in update.outputs:
                await self._emit(output.artifact, output.append, output.last)
        if running and (message := update.message):
            if not (update.whole and self._said and self._said.parts == message.parts):
                self._speech.hear(message, standalone=update.standalone)
                calls = [] if message.text else [line for part in message.parts for line in calls_in(part)]
                await self._announce(replace(message, parts=(*calls, *message.parts)))
            self._said = message
        if update.activity:
            await self._report(update)
        if update.history:
            self._recall(update)

    def message(self, message: Message) -> Message:
        """A remote's message as ours. As a child it may not name a speaker, or it could add turns to a transcript."""
        metadata = message.metadata
        if metadata and self._job.info.parent:
            metadata = {key: value for key, value in metadata.items() if key != "speaker"}
        references = self._references.inward(message.references)
        return Message("agent", message.parts, metadata=metadata, extensions=message.extensions, references=references)

    def question(self, last: Update) -> Message | None:
        """What a paused agent asks. If its status does not say, that is the last thing that it sent."""
        stated = None if last.recalled else last.message
        written = _joined(self._copied[self._newest]) if self._newest else ()
        if written and stated is None and (pending_in(written) or last.message is None):
            return Message("agent", written)
        return self._speech.whole(stated) if last.message or self._speech.deliberate else None

    async def answer(self, last: Update) -> Answer:
        """What the remote's messages add to its artifacts. With no text in those, they are all the answer there is."""
        closing = None if last.recalled else last.message
        if self.has_text:
            if closing is None:
                return Answer()
            await self.attach(closing)
            repeated = any(squeezed(closing.text) == squeezed(text_of(parts)) for parts in self._copied.values())
            return Answer(note=None if repeated else self.message(replace(closing, parts=(Text(closing.text),))))
        if not (self.empty or last.message or self._speech.deliberate):
            return Answer()
        spoken = self._speech.whole(closing)
        copied = [part for parts in self._copied.values() for part in parts]
        if spoken and (fresh := [part for part in spoken.parts if part not in copied]):
            await self._write_answer(self.message(spoken), text_first([*fresh, *self._copied.get(ANSWER, ())]))
        return Answer(note=closing.text if closing and self._speech.is_sign_off(closing) else None)

    async def attach(self, closing: Message) -> None:
        """Keeps the files and data of a last message, of which our own status carries only the text."""
        copied = [part for parts in self._copied.values() for part in parts]
        if parts := tuple(part for part in closing.parts if not isinstance(part, Text) and part not in copied):
            await self._emit(Artifact(new_id(), parts), False, True)

    async def _write_answer(self, message: Message, parts: tuple[Part, ...]) -> None:
        """An artifact has no field for references, so they go in its metadata."""
        metadata = message.metadata
        if message.references:
            metadata = {**(metadata or {}), "referenceTaskIds": list(message.references)}
        await self._job.output.write(Artifact(ANSWER, parts, ANSWER, None, metadata, message.extensions))

    def _recall(self, update: Update) -> None:
        """Polling and broken streams miss messages, so the history is believed unless it has only some of ours."""
        stated = None if update.recalled else update.message
        recalled = Speech([each for each in update.history if not (stated and each.id == stated.id)])
        theirs, ours = recalled.whole(), self._speech.whole()
        if theirs and not (ours and theirs.text and theirs.text in ours.text):
            self._speech = recalled

    async def _report(self, update: Update) -> None:
        fresh = [part for part in update.activity if not (update.whole and digest(part) in self._reported)]
        if fresh:
            self._reported.update(map(digest, fresh))
            await self._announce(Message("agent", tuple(fresh)))

    async def _announce(self, message: Message) -> None:
        await self._count(message.parts)
        await self._job.dialog.report(self.message(message))

    async def _catch_up(self, artifact: Artifact, running: bool) -> None:
        known = self._copied.get(artifact.id)
        if known is not None and (rest := _remainder(_joined(known), _joined(artifact.parts))) is not None:
            if rest:
                await self._emit(replace(artifact, parts=rest), True, not running)
            return
        if running or _chunked(artifact.parts):
            artifact = replace(artifact, parts=_joined(artifact.parts))
        await self._emit(artifact, False, not running)

    async def _emit(self, artifact: Artifact, append: bool, last: bool) -> None:
        await self._count(artifact.parts)
        self._newest = artifact.id
        if append:
            self._copied.setdefault(artifact.id, []).extend(artifact.parts)
        else:
            self._copied[artifact.id] = list(artifact.parts)
            if len(artifact.parts) > 1 and next(iter(self._copied)) == artifact.id:
                artifact = replace(artifact, parts=text_first(artifact.parts))
        await self._job.output.write(artifact, append=append, last=last)

    async def _count(self, parts: Sequence[Part]) -> None:
        """Each response is capped as it is read. This caps what many of them add up to."""
        self._bytes += len(await encode_aside(parts))
        if self._bytes > (most := self._job.info.catalog.settings.limits.remote_bytes):
            raise Stopped("error", f'"{self._job.info.card.name}" sent more than {most:,} bytes (limits.remote_bytes).')


def _assembled(outputs: Iterable[Output]) -> list[Artifact]:
    """A snapshot's artifacts, led by one with text. Agents of 0.1 list each chunk as an artifact."""
    artifacts: dict[str, Artifact] = {}
    for output in outputs:
        artifact = output.artifact
        if output.append:
            begun = artifacts[artifact.id]
            artifact = replace(begun, parts=_joined((*begun.parts, *artifact.parts)))
        elif len(artifact.parts) > 1 and all(isinstance(part, Text) for part in artifact.parts):
            kept = without_copies([part.text for part in artifact.parts if isinstance(part, Text)], wary=True)
            artifact = replace(artifact, parts=artifact.parts[-len(kept) :])
        artifacts[artifact.id] = artifact
    lead = next((each for each in artifacts.values() if _has_text(each.parts)), None)
    return sorted(artifacts.values(), key=lambda each: each is not lead)


def _has_text(parts: Iterable[Part]) -> bool:
    return any(isinstance(part, Text) and part.text for part in parts)


def _chunked(parts: Sequence[Part]) -> bool:
    """Whether neighbouring text parts are pieces of one text, as a stored stream's are, rather than paragraphs."""
    runs = ([part.text for part in run if isinstance(part, Text)] for _, run in groupby(parts, type))
    return any(are_pieces(texts) for texts in runs if texts)


def _joined(parts: Iterable[Part]) -> tuple[Part, ...]:
    joined: list[Part] = []
    for _, run in groupby(parts, lambda part: (part.media_type, part.metadata, isinstance(part, Text))):
        same = list(run)
        texts = [part.text for part in same if isinstance(part, Text)]
        joined += [replace(same[0], text="".join(texts))] if texts else same
    return tuple(joined)


def _remainder(known: tuple[Part, ...], whole: tuple[Part, ...]) -> tuple[Part, ...] | None:
    """What `whole` adds to `known`, or None if it does not begin with it."""
    count = len(known)
    if whole[:count] == known:
        return whole[count:]
    if len(whole) < count or whole[: count - 1] != known[:-1]:
        return None
    cut, grown = known[-1], whole[count - 1]
    if isinstance(cut, Text) and isinstance(grown, Text) and grown.text.startswith(cut.text):
        rest = grown.text[len(cut.text) :]
        return (replace(grown, text=rest), *whole[count:]) if rest else whole[count:]
    return None
