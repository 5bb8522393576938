"""Copying a remote task's output into ours, once, whether it comes as events, as snapshots or as both."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

import msgspec
from msgspec.structs import replace

from isthmus.adapters.a2a.wire.replies import Update
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import ANSWER, Artifact, Message, Part, Text, new_id, text_first, text_of


class Mirror:
    """Writes a remote task's artifacts and progress to our task."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._copied: dict[str, list[Part]] = {each.id: list(each.parts) for each in job.info.view.artifacts}
        """Each artifact as the remote sent it. Ours differs by what the guard has changed or still holds back."""
        self._said = job.info.task.status.message
        self._bytes = 0

    @property
    def empty(self) -> bool:
        return not self._copied

    def take(self, update: Update) -> None:
        running = update.state is None or update.state.running
        if update.whole:
            for artifact in _assembled(update.outputs):
                self._catch_up(artifact, running)
        else:
            for output in update.outputs:
                self._emit(output.artifact, output.append, output.last)
        if running and (message := update.message):
            if not (update.whole and self._said and self._said.parts == message.parts):
                self._count(message.parts)
                self._job.dialog.announce(self.message(message))
            self._said = message

    def message(self, message: Message) -> Message:
        """A remote's message as ours. As a child it may not name a speaker, or it could add turns to a transcript."""
        metadata = message.metadata
        if metadata and self._job.info.parent:
            metadata = {key: value for key, value in metadata.items() if key != "speaker"}
        return Message("agent", message.parts, metadata=metadata, extensions=message.extensions)

    def answer(self, closing: Message | None) -> Answer:
        """What the remote's last words add to its artifacts. With no artifact, they are all the answer there is."""
        if self.empty:
            closing = closing or self._said
            return Answer(text_first(closing.parts) if closing else ())
        if closing is None:
            return Answer()
        copied = [part for parts in self._copied.values() for part in parts]
        if not _has_text(copied):
            fresh = [part for part in closing.parts if part not in copied]
            return Answer(text_first([*fresh, *self._copied.get(ANSWER, ())]) if fresh else ())
        self.attach(closing)
        bare = "".join(closing.text.split())
        repeated = any(bare == "".join(text_of(parts).split()) for parts in self._copied.values())
        return Answer(note=None if repeated else closing.text)

    def attach(self, closing: Message) -> None:
        """Keeps the files and data of a last message, of which our own status carries only the text."""
        copied = [part for parts in self._copied.values() for part in parts]
        if parts := tuple(part for part in closing.parts if not isinstance(part, Text) and part not in copied):
            self._emit(Artifact(new_id(), parts), False, True)

    def _catch_up(self, artifact: Artifact, running: bool) -> None:
        known = self._copied.get(artifact.id)
        if known is not None and (rest := _remainder(_joined(known), _joined(artifact.parts))) is not None:
            if rest:
                self._emit(replace(artifact, parts=rest), True, not running)
            return
        if running or _chunked(artifact.parts):
            artifact = replace(artifact, parts=_joined(artifact.parts))
        self._emit(artifact, False, not running)

    def _emit(self, artifact: Artifact, append: bool, last: bool) -> None:
        self._count(artifact.parts)
        if append:
            self._copied.setdefault(artifact.id, []).extend(artifact.parts)
        else:
            self._copied[artifact.id] = list(artifact.parts)
            if len(artifact.parts) > 1 and next(iter(self._copied)) == artifact.id:
                artifact = replace(artifact, parts=text_first(artifact.parts))
        self._job.output.emit(artifact, append=append, last=last)

    def _count(self, parts: Sequence[Part]) -> None:
        """Each response is capped as it is read. This caps what many of them add up to."""
        self._bytes += len(msgspec.json.encode(parts))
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
        artifacts[artifact.id] = artifact
    lead = next((each for each in artifacts.values() if _has_text(each.parts)), None)
    return sorted(artifacts.values(), key=lambda each: each is not lead)


def _has_text(parts: Iterable[Part]) -> bool:
    return any(isinstance(part, Text) and part.text for part in parts)


def _chunked(parts: Sequence[Part]) -> bool:
    """Whether neighbouring text parts are pieces of one text, as a stored stream's are, rather than paragraphs."""
    return any(
        isinstance(left, Text) and isinstance(right, Text) and (left.text[-1:].isspace() or right.text[:1].isspace())
        for left, right in pairwise(parts)
    )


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
