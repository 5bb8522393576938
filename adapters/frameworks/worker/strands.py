"""Strands Agents. Its state is a snapshot of each agent, and it asks by an interrupt."""

import mimetypes
import re
from collections import Counter
from contextlib import aclosing
from typing import Any
from urllib.parse import unquote

from strands import Agent
from strands.hooks import BeforeToolCallEvent

from .content import File
from .failures import AgentError, Failure, describe
from .questions import Answer, Question, approval, free_form
from .strands_state import Members
from .turn import Done, Paused, Turn

_STOCK_APPROVAL = "strands:human-in-the-loop"
_DOCUMENTS = {
    "application/pdf": "pdf",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}


class Adapter:
    """Runs a Strands agent, graph or swarm."""

    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self._members = Members(agent)
        self._events: _Events | None = None
        for member in self._members.agents:
            member.hooks.add_callback(BeforeToolCallEvent, self._before_tool, order=float("inf"))
        self.description: str | None = getattr(agent, "description", None)

    async def run(self, turn: Turn) -> Done | Paused:
        events = self._events = _Events(turn)
        stream = self._agent.stream_async(await self._prompt(turn))
        async with aclosing(stream):
            async for event in stream:
                events.report(event)
        if events.result.interrupts:
            return Paused(await self._members.save(), [events.question(item) for item in events.result.interrupts])
        result = _last_result(events.result)
        saved = await self._members.save() if isinstance(self._agent, Agent) else None
        if result.structured_output is not None:
            return Done(saved, data=result.structured_output)
        return Done(saved, "".join(map(_text, result.message["content"])))

    async def _prompt(self, turn: Turn) -> list[dict[str, Any]]:
        await self._members.reset()
        if turn.answers:
            await turn.restore(self._members.load)
            return [_response(answer) for answer in turn.answers]
        blocks = [_block(item) for item in turn.content]
        if not isinstance(self._agent, Agent):
            # A graph or swarm has no messages of its own: it takes one task at a time.
            earlier = "\n".join(f"{said['role']}: {said['text']}" for said in turn.history)
            return [{"text": f"The conversation so far:\n{earlier}\n"}, *blocks] if earlier else blocks
        if not await turn.restore(self._members.load):
            if turn.message.get("state"):
                await self._members.reset()
            roles = {"user": "user", "agent": "assistant"}
            for said in turn.history:
                self._agent.messages.append({"role": roles[said["role"]], "content": [{"text": said["text"]}]})
        return blocks

    def _before_tool(self, event: Any) -> None:
        if self._events is not None:
            self._events.before_tool(event)


class _Events:
    """Reports the events of one run, and keeps its tool calls and its result."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._messages: Counter[tuple[str, ...]] = Counter()
        self._calls: dict[str, Any] = {}
        self.result: Any = None

    def report(self, event: dict[str, Any], node: tuple[str, ...] = ()) -> None:
        if event.get("type") == "multiagent_node_stream":
            self.report(event["event"], (*node, event["node_id"]))
        elif "messageStart" in event.get("event", ()):
            self._messages[node] += 1
        elif isinstance(event.get("data"), str):
            self._turn.say(event["data"], (node, self._messages[node]))
        elif "result" in event and not node:
            self.result = event["result"]
        elif isinstance(event.get("message"), dict) and event["message"]["role"] == "assistant":
            for block in event["message"]["content"]:
                self._give(block)

    def before_tool(self, event: Any) -> None:
        """Runs after the agent's own hooks, so a refusal holds whatever they made of the answer."""
        call = event.tool_use
        self._calls[call["toolUseId"]] = call
        for answer in self._turn.answers:
            if answer.key["call"] == call["toolUseId"] and not answer.approved:
                event.cancel_tool = answer.refusal
                return
        if getattr(event.selected_tool, "tool_type", None) != "structured_output":
            self._turn.calling(call["name"])

    def question(self, interrupt: Any) -> Question:
        """An interrupt from a hook before a tool call is an approval of that call."""
        for call_id, call in self._calls.items():
            if f":before_tool_call:{call_id}:" in unquote(interrupt.id):
                reason = None if interrupt.name == _STOCK_APPROVAL else interrupt.reason
                return approval({"id": interrupt.id, "call": call_id}, call["name"], call["input"], reason)
        return free_form({"id": interrupt.id, "call": None}, interrupt.reason or interrupt.name)

    def _give(self, block: dict[str, Any]) -> None:
        for kind in ("image", "document", "video", "audio"):
            content = block.get(kind, {}).get("source", {}).get("bytes")
            if content:
                name = f"{block[kind].get('name') or kind}.{block[kind]['format']}"
                self._turn.give(File(name, mimetypes.guess_type(name)[0] or "application/octet-stream", content))


class _Yes(str):
    """A "yes" that also equals "y", which is what hooks written after Strands' documentation compare it with."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return other in ("y", "yes")

    def __ne__(self, other: object) -> bool:
        return not self == other

    def lower(self) -> "_Yes":
        return self

    def strip(self, chars: str | None = None, /) -> "_Yes":
        return self


def _response(answer: Answer) -> dict[str, Any]:
    if answer.approved and answer.data is None:
        value: Any = _Yes("yes")
    elif answer.key["call"] and not answer.approved:
        value = "no"
    else:
        value = answer.value
    return {"interruptResponse": {"interruptId": answer.key["id"], "response": value}}


def _last_result(result: Any) -> Any:
    """The result of the agent that spoke last, however deep in graphs and swarms."""
    if isinstance(result, Exception):
        raise AgentError(describe(result)) from result
    if not hasattr(result, "results"):
        return result
    order = [node.node_id for node in getattr(result, "execution_order", None) or getattr(result, "node_history", [])]
    if result.status.value == "failed" or not result.results:
        errors = [describe(node.result) for node in result.results.values() if isinstance(node.result, Exception)]
        if errors:
            raise AgentError(errors[0])
        raise Failure("The agents stopped without an answer, at one of their own limits.")
    return _last_result(result.results[(order or list(result.results))[-1]].result)


def _text(block: dict[str, Any]) -> str:
    cited = block.get("citationsContent", {}).get("content", [])
    return "".join(item.get("text", "") for item in [block, *cited])


def _block(item: str | File) -> dict[str, Any]:
    if isinstance(item, str):
        return {"text": item}
    text = item.as_text()
    if text is not None:
        return {"text": text}
    source = {"bytes": item.content}
    if item.kind in ("image", "video", "audio"):
        return {item.kind: {"format": item.media_type.partition("/")[2], "source": source}}
    if item.media_type not in _DOCUMENTS:
        raise Failure(f"A Strands agent cannot take {item.filename}, which is of the type {item.media_type}.")
    # Bedrock allows few characters in a document's name.
    name = re.sub(r"[^A-Za-z0-9]+", "-", item.filename.rsplit(".", 1)[0])
    return {"document": {"format": _DOCUMENTS[item.media_type], "name": name or "file", "source": source}}
