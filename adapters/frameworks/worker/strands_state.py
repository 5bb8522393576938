"""Empties, saves and refills Strands objects, which keep a conversation in themselves."""

import gc
from collections.abc import Iterator
from typing import Any

from strands import Agent, Snapshot
from strands.handlers.callback_handler import PrintingCallbackHandler, null_callback_handler
from strands.multiagent.base import MultiAgentBase
from strands.telemetry.metrics import EventLoopMetrics
from strands.types.session import decode_bytes_values, encode_bytes_values


class Members:
    """Every agent, graph and swarm that the user's module made, as it was before any caller spoke to it.

    That includes an agent which only a tool's code refers to. It is emptied like the rest, though it cannot be saved,
    having no name that would find it in another process.
    """

    def __init__(self, root: Any) -> None:
        self._named = dict(_walk("", root, set()))
        everything = [item for item in gc.get_objects() if issubclass(type(item), Agent | MultiAgentBase)]
        self._groups = [item for item in everything if not isinstance(item, Agent)]
        self.agents = [item for item in everything if isinstance(item, Agent)]
        for member in everything:
            _detach_session(member)
        for agent in self.agents:
            # It would print each caller's answer to the gateway's log.
            if type(agent.callback_handler) is PrintingCallbackHandler:
                agent.callback_handler = null_callback_handler
        self._initial = [agent.take_snapshot(preset="session", include=["system_prompt"]) for agent in self.agents]

    async def reset(self) -> None:
        for group in self._groups:
            _reset_group(group)
        for agent, snapshot in zip(self.agents, self._initial, strict=True):
            agent.load_snapshot(snapshot)
            agent.event_loop_metrics = EventLoopMetrics()
            archive = _archive(agent)
            if archive is not None:
                await archive.clear()

    async def save(self) -> Any:
        saved = {}
        for path, member in self._named.items():
            if isinstance(member, Agent):
                archive = _archive(member)
                entries = {} if archive is None else await archive.take_snapshot()
                saved[path] = {"agent": member.take_snapshot(preset="session").to_dict(), "archive": entries}
            elif member._interrupt_state.activated:
                saved[path] = {"group": member.serialize_state()}
        return encode_bytes_values(saved)

    async def load(self, saved: Any) -> bool:
        for path, state in decode_bytes_values(saved).items():
            member = self._named[path]
            if "group" in state:
                member.deserialize_state(state["group"])
                continue
            member.load_snapshot(Snapshot.from_dict(state["agent"]))
            if state["archive"]:
                await _archive(member).load_snapshot(state["archive"])
        return True


def _walk(path: str, member: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if not isinstance(member, Agent | MultiAgentBase) or id(member) in seen:
        return
    seen.add(id(member))
    yield path, member
    if isinstance(member, Agent):
        inner = {name: getattr(tool, "_agent", None) for name, tool in member.tool_registry.registry.items()}
    else:
        inner = {name: node.executor for name, node in getattr(member, "nodes", {}).items()}
    for name, child in inner.items():
        yield from _walk(f"{path}/{name}", child, seen)


def _reset_group(group: Any) -> None:
    """A swarm's own way to do this makes a Bedrock client each time."""
    group._interrupt_state.deactivate()
    group._resume_from_session = False
    for node in getattr(group, "nodes", {}).values():
        node.reset_executor_state()
    if hasattr(group, "shared_context"):
        group.shared_context.context = {}


def _archive(agent: Any) -> Any:
    """Where a context manager keeps, in memory, what it has taken out of the messages."""
    manager = getattr(agent, "context_manager", None)
    archive = None if manager is None else manager._archive_for(agent)
    return None if archive is None or archive.is_durable else archive


def _detach_session(member: Any) -> None:
    """A session manager has one session id, under which it would put all callers together."""
    manager = getattr(member, "_session_manager", None) or getattr(member, "session_manager", None)
    if manager is None:
        return
    for entries in member.hooks._registered_callbacks.values():
        entries[:] = [entry for entry in entries if not _belongs_to(entry.callback, manager)]
    member._session_manager = None
    if isinstance(member, Agent):
        member.messages = []
        member._interrupt_state.deactivate()


def _belongs_to(callback: Any, owner: Any) -> bool:
    cells = getattr(callback, "__closure__", None) or ()
    return getattr(callback, "__self__", None) is owner or any(cell.cell_contents is owner for cell in cells)
