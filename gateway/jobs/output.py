"""Everything that an agent puts out goes through here: guarded first, and only then stored."""

from __future__ import annotations

import asyncio

from msgspec.structs import replace

from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.jobs.guards import GuardedStream, TaskGuard
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import ANSWER, Artifact, Part, Text
from isthmus.gateway.tasks.task import joined

GATHER = 0.04
"""How long a model's tokens are gathered into one chunk, in seconds."""


class OutputWriter:
    """Writes one task's artifacts, whole or as they are streamed."""

    def __init__(self, frame: Frame, guard: TaskGuard) -> None:
        self._guard = guard
        self._frame = frame
        self._open: dict[str, tuple[Artifact, GuardedStream, bool]] = {}
        """Artifacts that are not whole yet, and whether any of each has been let out."""
        self._replayed: dict[str, list[Artifact]] = {}
        """The chunks that were not sent again, of each artifact to which this attempt has added nothing yet."""
        self._written: set[str] = set()
        """The artifacts that this attempt has stored something of."""
        self._typed: list[str] = []
        self._shown = 0
        self._timer: asyncio.TimerHandle | None = None

    async def drain(self) -> None:
        """Slows an agent that writes faster than the store takes it."""
        await self._frame.run.journal.drain()

    def emit(self, artifact: Artifact, *, append: bool = False, last: bool = True, key: str | None = None) -> None:
        """Adds an artifact, or with `append` more of one. An emission with a `key` is made once, however often asked.

        Until the `last` chunk, the end of its text may be held back, in case it is the start of a secret.
        """
        self._frame.ran = True
        guard = self._guard
        _, stream, begun = self._open.pop(artifact.id, (None, None, self._frame.view.has(artifact.id)))
        if not append:
            stream, begun = None, False
            self._replayed.pop(artifact.id, None)
        if key and artifact.id not in self._written:
            self._replayed.setdefault(artifact.id, [])
        if stream is None and last:
            parts = guard.outgoing(artifact.parts)
        else:
            stream = stream or GuardedStream(guard)
            parts = stream.feed(artifact.parts, last)
            if not last:
                self._open[artifact.id] = (artifact, stream, begun or bool(parts))
        if not parts and not last:
            return
        labels = [artifact.name, artifact.description, artifact.metadata, list(artifact.extensions)]
        name, description, metadata, extensions = guard.labels(labels)
        guarded = Artifact(artifact.id, parts or (Text(""),), name, description, metadata, tuple(extensions))
        if key in self._frame.view.emitted and artifact.id not in self._written:
            self._replayed[artifact.id].append(guarded)
            return
        if begun and artifact.id in self._replayed:
            begun = self._match_replayed(artifact.id, last=False)
        self._replayed.pop(artifact.id, None)
        self._written.add(artifact.id)
        self._frame.log(Output(guarded, begun, last, key))

    def type(self, text: str) -> None:
        """Shows the answer to the root's watchers as it is written."""
        if self._frame.parent is None:
            self._typed.append(text)
            if self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(GATHER, self._show)

    def retype(self) -> None:
        """What has been typed was not the answer after all. The next text replaces it."""
        self._stop_typing()
        self._typed, self._shown = [], 0
        self._open.pop(ANSWER, None)

    def answer(self, parts: tuple[Part, ...]) -> None:
        """Makes `parts` the answer, sending only what watchers have not been shown."""
        self._stop_typing()
        shown = "".join(self._typed[: self._shown])
        self._typed, self._shown = [], 0
        if shown and parts and isinstance(parts[0], Text) and parts[0].text.startswith(shown):
            rest = (Text(parts[0].text[len(shown) :]), *parts[1:])
            self.emit(Artifact(ANSWER, rest, ANSWER), append=True)
        elif parts:
            self.emit(Artifact(ANSWER, parts, ANSWER))

    def close(self) -> None:
        """Lets out whatever was held back, because the task is ending."""
        self._show()
        for artifact, _, _ in list(self._open.values()):
            self.emit(replace(artifact, parts=()), append=True)

    def finish(self) -> None:
        """For an agent that has completed. Its last attempt may have streamed less than an earlier one."""
        self.close()
        for artifact_id, chunks in list(self._replayed.items()):
            if max(len(chunks), len(self._frame.view.chunks(artifact_id))) > 1:
                self._match_replayed(artifact_id, last=True)

    def _match_replayed(self, artifact_id: str, *, last: bool) -> bool:
        """Replaces what is stored if this attempt said something else, so that two attempts are never spliced.

        False if this attempt has said nothing yet.
        """
        chunks = self._replayed.pop(artifact_id, None)
        if chunks and (said := joined(chunks)).parts != joined(self._frame.view.chunks(artifact_id)).parts:
            self._frame.log(Output(said, False, last))
        return bool(chunks)

    def _show(self) -> None:
        self._stop_typing()
        if text := "".join(self._typed[self._shown :]):
            append, self._shown = self._shown > 0, len(self._typed)
            self.emit(Artifact(ANSWER, (Text(text),), ANSWER), append=append, last=False)

    def _stop_typing(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
