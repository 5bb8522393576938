"""A LangGraph checkpointer whose durable copy is kept by the gateway."""

import asyncio
import base64
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver

from .channel import Message
from .questions import with_truth
from .turn import Turn

# The tables of `InMemorySaver` whose keys start with a thread and a namespace. Older releases lack the last two.
_TABLES = ("blobs", "writes", "transcripts", "transcript_entries")
_MIDDLEWARE_STEPS = (".before_agent", ".before_model", ".after_model", ".after_agent")


class Saver(InMemorySaver):  # type: ignore[misc]
    """Holds one thread for one turn.

    It is sent to the gateway when a node finishes, since a checkpoint and the writes made after it are enough to carry
    on from. LangGraph waits for the next checkpoint before its next step, so that is where the gateway is waited for.
    """

    def __init__(self, turn: Turn) -> None:
        super().__init__()
        self._turn = turn
        self._thread = turn.context_id
        # A subgraph that a sync node invokes saves from that node's thread.
        self._lock = threading.RLock()
        self._stored: Future[Message] = Future()
        self._stored.set_result({})

    def put(self, *arguments: Any) -> Any:
        with self._lock:
            config = super().put(*arguments)
        self._stored.result()
        return config

    async def aput(self, *arguments: Any) -> Any:
        with self._lock:
            config = super().put(*arguments)
        if not self._stored.done():
            await asyncio.shield(asyncio.wrap_future(self._stored))
        return config

    def put_writes(self, config: Any, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = "") -> None:
        with self._lock:
            super().put_writes(config, writes, task_id, task_path)
            if _is_progress([channel for channel, _ in writes], task_path):
                self._stored = self._turn.checkpoint(self.dump())

    def get_tuple(self, config: Any) -> Any:
        """A node that asks twice is given its first answer again from here, where it has become plain text."""
        saved = super().get_tuple(config)
        for _, channel, answers in (saved and saved.pending_writes) or ():
            if channel == "__resume__" and isinstance(answers, list):
                answers[:] = map(with_truth, answers)
        return saved

    async def settle(self) -> None:
        """Waits until the gateway has all that it was sent."""
        await asyncio.shield(asyncio.wrap_future(self._stored))

    def dump(self) -> dict[str, Any]:
        """The newest checkpoint of the graph and of each subgraph that is still in use."""
        with self._lock:
            kept = [entry for namespace in self._live_namespaces() for entry in self._needed(namespace)]
            wanted: dict[str, set[tuple[Any, ...]]] = {"writes": set(), "blobs": set()}
            for namespace, checkpoint_id, saved in kept:
                versions = self.serde.loads_typed(saved[0])["channel_versions"]
                wanted["writes"].add((namespace, checkpoint_id))
                wanted["blobs"].update((namespace, *version) for version in versions.items())
            namespaces = {namespace for namespace, _, _ in kept}
            tables = {name: self._rows(name, namespaces, wanted.get(name)) for name in _TABLES}
            return {"checkpoints": _encode(kept), **tables}

    def load(self, saved: dict[str, Any]) -> "Saver":
        for namespace, checkpoint_id, checkpoint in _decode(saved["checkpoints"]):
            self.storage[self._thread][namespace][checkpoint_id] = checkpoint
        for name in _TABLES:
            for key, value in _decode(saved[name]):
                getattr(self, name)[(self._thread, *key)] = value
        # A value that can no longer be read should fail here and not in the middle of the run.
        self.get_tuple({"configurable": {"thread_id": self._thread}})
        return self

    def _rows(self, table: str, namespaces: set[str], wanted: set[tuple[Any, ...]] | None) -> Any:
        rows = [(key[1:], value) for key, value in getattr(self, table, {}).copy().items() if key[0] == self._thread]
        return _encode([row for row in rows if row[0][0] in namespaces and (wanted is None or row[0] in wanted)])

    def _live_namespaces(self) -> Iterator[str]:
        """A namespace with a colon belongs to one call of a subgraph, which is over once the graph has moved on."""
        namespaces = self.storage[self._thread].copy()
        newest = max(namespaces.get("", {}), default="")
        for namespace, checkpoints in namespaces.items():
            if not checkpoints:
                continue
            metadata = self.serde.loads_typed(checkpoints[max(checkpoints)][1])
            if ":" not in namespace or metadata.get("parents", {}).get("", newest) >= newest:
                yield namespace

    def _needed(self, namespace: str) -> Iterator[tuple[str, str, Any]]:
        """The newest checkpoint, and those before it whose writes a `DeltaChannel` is rebuilt from."""
        checkpoints = self.storage[self._thread][namespace]
        checkpoint_id = max(checkpoints)
        while checkpoint_id in checkpoints:
            _, metadata, parent_id = checkpoints[checkpoint_id]
            yield namespace, checkpoint_id, checkpoints[checkpoint_id]
            if not self.serde.loads_typed(metadata).get("counters_since_delta_snapshot"):
                return
            checkpoint_id = parent_id


def _is_progress(channels: list[str], task_path: str) -> bool:
    """False for a node that did not finish, and for middleware that only passed control on."""
    if "__interrupt__" in channels or "__error__" in channels or channels == ["__resume__"]:
        return False
    routed_only = all(channel.startswith(("branch:", "__pregel_tasks", "__no_writes__")) for channel in channels)
    return not (routed_only and task_path.endswith(_MIDDLEWARE_STEPS))


def _encode(value: Any) -> Any:
    """The saver's tables hold only tuples, dicts, scalars and the bytes that LangGraph's serialiser made."""
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, dict):
        return {"items": _encode(list(value.items()))}
    return [_encode(item) for item in value] if isinstance(value, list | tuple) else value


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        return base64.b64decode(value["bytes"]) if "bytes" in value else dict(_decode(value["items"]))
    return tuple(_decode(item) for item in value) if isinstance(value, list) else value
