"""Everything that an agent puts out goes through here: guarded first, and only then stored."""

from __future__ import annotations

import asyncio
import time

from msgspec.structs import replace

from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.jobs.guards import GuardedStream, TaskGuard
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import ANSWER, Artifact, Part, Text
from isthmus.gateway.tasks.task import joined

GATHER = 0.04
"""How long a model's tokens are gathered into one chunk, in seconds."""
TURN = 0.002
"""How long an agent may write without a pause, in seconds."""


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
        self._writing = asyncio.Lock()
        self._yielded_at = time.perf_counter()

    async def drain(self) -> None:
        """Slows an agent that writes faster than the store takes it, or that would never let other tasks run."""
        await self._frame.run.journal.drain()
        if time.perf_counter() - self._yielded_at > TURN:
            await asyncio.sleep(0)
            self._yielded_at = time.perf_counter()

    def emit(self, artifact: Artifact, *, append: bool = False, last: bool = True, key: str | None = None) -> None:
        """Adds an artifact, or with `append` more of one. An emission with a `key` is made once, however often asked.

        Until the `last` chunk, the end of its text may be held back, in case it is the start of a secret.
        """
        stream, begun = self._begin(artifact, append, last, key)
        self._store(artifact, self._guarded(artifact, stream, last), stream, begun, last, key)

    async def write(
        self, artifact: Artifact, *, append: bool = False, last: bool = True, key: str | None = None
    ) -> None:
        """As `emit`, but a large artifact is guarded off the event loop. Writes keep the order of their calls."""
        async with self._writing:
            stream, begun = self._begin(artifact, append, last, key)
            guarded = await self._guard.offload(artifact, self._guarded, artifact, stream, last)
            self._store(artifact, guarded, stream, begun, last, key)

    def _begin(
        self, artifact: Artifact, append: bool, last: bool, key: str | None
    ) -> tuple[GuardedStream | None, bool]:
        """The stream that guards the artifact unless it comes whole, and whether any of it has been let out."""
        self._frame.ran = True
        _, stream, begun = self._open.pop(artifact.id, (None, None, self._frame.view.has(artifact.id)))
        if not append:
            stream, begun = None, False
            self._replayed.pop(artifact.id, None)
        if key and artifact.id not in self._written:
            self._replayed.setdefault(artifact.id, [])
        return stream or (None if last else GuardedStream(self._guard)), begun

    def _guarded(self, artifact: Artifact, stream: GuardedStream | None, last: bool) -> Artifact | None:
        """None if all of it is held back."""
        guard = self._guard
        parts = stream.feed(artifact.parts, last) if stream else guard.outgoing(artifact.parts)
        if not parts and not last:
            return None
        labels = [artifact.name, artifact.description, artifact.metadata, list(artifact.extensions)]
        name, description, metadata, extensions = guard.labels(labels)
        return Artifact(artifact.id, parts or (Text(""),), name, description, metadata, tuple(extensions))

    def _store(
        self,
        artifact: Artifact,
        guarded: Artifact | None,
        stream: GuardedStream | None,
        begun: bool,
        last: bool,
        key: str | None,
    ) -> None:
        if stream and not last:
            self._open[artifact.id] = (artifact, stream, begun or guarded is not None)
        if guarded is None:
            return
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
        rest, append = self._unshown(parts)
        if rest:
            self.emit(Artifact(ANSWER, rest, ANSWER), append=append)

    async def write_answer(self, parts: tuple[Part, ...]) -> None:
        """As `answer`, but a large one is guarded off the event loop."""
        rest, append = self._unshown(parts)
        if rest:
            await self.write(Artifact(ANSWER, rest, ANSWER), append=append)

    def _unshown(self, parts: tuple[Part, ...]) -> tuple[tuple[Part, ...], bool]:
        """What is left to send of the answer, and whether it continues what was typed."""
        self._stop_typing()
        shown = "".join(self._typed[: self._shown])
        self._typed, self._shown = [], 0
        if shown and parts and isinstance(parts[0], Text) and parts[0].text.startswith(shown):
            return (Text(parts[0].text[len(shown) :]), *parts[1:]), True
        return parts, False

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
