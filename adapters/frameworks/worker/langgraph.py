"""LangGraph, and LangChain's agents. Its state is the newest checkpoint, and it asks by an interrupt."""

import base64
import copy
import json
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.graph import StateGraph
from langgraph.types import Command

from .content import File, as_json, plain
from .failures import Failure
from .langgraph_saver import Saver
from .questions import Answer, Question, approval, free_form
from .turn import Done, Paused, Turn

_INTERRUPT = "__interrupt__"


class Adapter:
    """Runs a graph, with a checkpointer of ours in place of its own."""

    def __init__(self, graph: Any) -> None:
        self._graph = graph.compile() if isinstance(graph, StateGraph) else graph
        self.description: str | None = None

    async def run(self, turn: Turn) -> Done | Paused:
        restored = await turn.restore(Saver(turn).load)
        graph = copy.copy(self._graph)
        graph.checkpointer = restored or Saver(turn)
        run = _Run(graph, turn)
        try:
            if turn.recover:
                return await run.recover()
            if turn.answers:
                return await run.resume()
            return await run.stream(_input(graph, turn, seed=restored is None))
        finally:
            await graph.checkpointer.settle()


class _Run:
    """One turn of a graph."""

    def __init__(self, graph: Any, turn: Turn) -> None:
        self._graph = graph
        self._turn = turn
        self._config = {"configurable": {"thread_id": turn.context_id, "user_id": turn.caller}}
        self._interrupts: dict[str, Any] | None = None
        self._values: Any = None

    async def recover(self) -> Done | Paused:
        """Carrying on from a checkpoint would pass a breakpoint there as if it had been approved."""
        breakpoints = self._graph.interrupt_before_nodes
        if breakpoints:
            state = await self._graph.aget_state(self._config)
            unfinished = len(state.next) == len(state.tasks)
            if unfinished and any(breakpoints == "*" or node in breakpoints for node in state.next):
                return await self._breakpoint()
        return await self.stream(None)

    async def resume(self) -> Done | Paused:
        first = self._turn.answers[0]
        if first.key["form"] != "breakpoint":
            return await self.stream(Command(resume=_resume_values(self._turn.answers)))
        if first.approved:
            return await self.stream(None)
        nodes, calls = first.key["nodes"], first.key["calls"]
        if not calls:
            return Done(self._graph.checkpointer.dump(), f"Stopped before {', '.join(nodes)}.")
        refusals = [ToolMessage(first.refusal, tool_call_id=call_id, status="error") for call_id in calls]
        await self._graph.aupdate_state(self._config, {"messages": refusals}, as_node=nodes[0])
        return await self.stream(None)

    async def stream(self, given: Any) -> Done | Paused:
        stream = self._graph.astream(
            given,
            self._config,
            stream_mode=["messages", "updates", "values"],
            output_keys=self._graph.output_channels,
            subgraphs=True,
            durability="sync",
        )
        async with aclosing(stream):
            async for namespace, mode, chunk in stream:
                if mode == "messages":
                    self._report(chunk[0])
                elif not namespace:
                    self._note(mode, chunk)
        if self._interrupts is None:
            return self._done()
        if not self._interrupts:
            return await self._breakpoint()
        questions = [question for interrupt in self._interrupts.values() for question in _questions(interrupt)]
        return Paused(self._graph.checkpointer.dump(), questions)

    def _note(self, mode: str, chunk: Any) -> None:
        if isinstance(chunk, dict) and _INTERRUPT in chunk:
            self._interrupts = {**(self._interrupts or {}), **{item.id: item for item in chunk[_INTERRUPT]}}
        elif mode == "values":
            self._values = chunk

    def _report(self, message: Any) -> None:
        if not isinstance(message, AIMessage):
            return
        self._turn.say(_text(message), message.id)
        for call in getattr(message, "tool_call_chunks", message.tool_calls):
            if call["name"]:
                self._turn.calling(call["name"])
        if isinstance(message.content, list) and any(map(_may_be_file, message.content)):
            for block in message.content_blocks:
                if block.get("base64"):
                    self._turn.give(_file(block))

    def _done(self) -> Done:
        saved, values = self._graph.checkpointer.dump(), self._values
        if not isinstance(values, Mapping) or not values.get("messages"):
            return Done(saved, values) if isinstance(values, str) else Done(saved, data=values)
        if values.get("structured_response") is not None:
            return Done(saved, data=values["structured_response"])
        last = convert_to_messages(values["messages"][-1:])[0]
        text = "" if isinstance(last, HumanMessage) else _text(last)
        if text and "messages" in _input_keys(self._graph):
            return Done(saved, text)
        return Done(saved, text, {key: value for key, value in values.items() if key != "messages"} or None)

    async def _breakpoint(self) -> Done | Paused:
        """The graph was compiled with `interrupt_before` or `interrupt_after`."""
        root = state = await self._graph.aget_state(self._config, subgraphs=True)
        if not root.next:
            return self._done()
        while state.tasks and getattr(state.tasks[0].state, "next", None):
            state = state.tasks[0].state
        messages = state.values.get("messages") if isinstance(state.values, Mapping) else None
        calls = getattr(messages[-1], "tool_calls", []) if messages else []
        nodes = list(dict.fromkeys(state.next))
        answerable = state is root and len(nodes) == 1
        key = {"form": "breakpoint", "nodes": nodes, "calls": [call["id"] for call in calls if answerable]}
        shown = " and ".join(f"{call['name']} with {as_json(call['args'])}" for call in calls)
        text = f"Call {shown}?" if calls else f"Go on to {', '.join(nodes)}?"
        return Paused(self._graph.checkpointer.dump(), [Question(key, f'{text} Answer "yes" to approve.')])


def _input_keys(graph: Any) -> list[str]:
    """Empty for a graph that is not made from a state, such as an `@entrypoint`."""
    builder = getattr(graph, "builder", None)
    return list(builder.schemas[builder.input_schema]) if builder else []


def _input(graph: Any, turn: Turn, *, seed: bool) -> Any:
    keys = _input_keys(graph)
    if "messages" not in keys:
        return _data_input(keys, turn)
    kinds = {"user": HumanMessage, "agent": AIMessage}
    earlier = [kinds[said["role"]](said["text"]) for said in turn.history] if seed else []
    blocks = [_block(item) for item in turn.content]
    only_text = len(blocks) == 1 and "text" in blocks[0]
    return {"messages": [*earlier, HumanMessage(blocks[0]["text"] if only_text else blocks)]}


def _data_input(keys: list[str], turn: Turn) -> Any:
    for part in turn.message["parts"]:
        if part.get("data") is not None:
            return part["data"]
    text = "\n".join(item for item in turn.content if isinstance(item, str))
    with suppress(ValueError):
        data = json.loads(text)
        if isinstance(data, dict):
            return data
    if len(keys) > 1:
        raise Failure(f"This graph takes data and not text. Send a JSON object with keys among: {', '.join(keys)}.")
    return {keys[0]: text} if keys else text


def _block(item: str | File) -> dict[str, Any]:
    if isinstance(item, str):
        return {"type": "text", "text": item}
    text = item.as_text()
    if text is not None:
        return _block(text)
    block = {"base64": item.encoded, "mime_type": item.media_type}
    if item.kind in ("image", "audio", "video"):
        return {"type": item.kind, **block}
    return {"type": "file", **block, "extras": {"filename": item.filename}}


def _text(message: Any) -> str:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    texts = [block if isinstance(block, str) else block.get("type") == "text" and block.get("text") for block in blocks]
    return "".join(text for text in texts if text)


def _may_be_file(block: Any) -> bool:
    """Spares each chunk of text or arguments the translation to standard blocks."""
    return isinstance(block, dict) and str(block.get("type")).startswith(("image", "file", "audio", "video"))


def _file(block: dict[str, Any]) -> File:
    name = block.get("filename") or block.get("extras", {}).get("filename")
    return File(name, block.get("mime_type") or "application/octet-stream", base64.b64decode(block["base64"]))


def _questions(interrupt: Any) -> list[Question]:
    """LangChain's human-in-the-loop middleware interrupts once for a batch of calls, or once for each."""
    value = interrupt.value
    if isinstance(value, dict) and "action_requests" in value and "review_configs" in value:
        return [_approval(interrupt.id, "batch", action) for action in value["action_requests"]]
    if isinstance(value, dict) and value.get("type") == "tool_approval" and {"name", "args"} <= set(value):
        return [_approval(interrupt.id, "call", value)]
    schema = plain(getattr(interrupt, "response_schema", None)) or {}
    if schema.get("type") != "boolean":
        return [free_form({"id": interrupt.id, "form": "value"}, value)]
    question = free_form({"id": interrupt.id, "form": "boolean"}, value)
    return [Question(question.key, f'{question.text}\nAnswer "yes" to approve.', question.data)]


def _approval(interrupt_id: str, form: str, action: dict[str, Any]) -> Question:
    # The middleware's own description only repeats the call.
    description = action.get("description") or ""
    reason = None if f"\nTool: {action['name']}\n" in description else description
    return approval({"id": interrupt_id, "form": form}, action["name"], action.get("args", {}), reason)


def _resume_values(answers: list[Answer]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for answer in answers:
        interrupt_id, form = answer.key["id"], answer.key["form"]
        decision = {"type": "approve"} if answer.approved else {"type": "reject", "message": answer.refusal}
        if form == "batch":
            values.setdefault(interrupt_id, {"decisions": []})["decisions"].append(decision)
        elif form == "call":
            values[interrupt_id] = decision
        elif form == "boolean":
            values[interrupt_id] = answer.approved or answer.data is True
        else:
            values[interrupt_id] = answer.value
    return values
