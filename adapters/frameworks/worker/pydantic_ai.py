"""Pydantic AI. Its state is the list of messages, and it asks by ending a run with `DeferredToolRequests`."""

import json
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, ToolDenied, messages

from .content import File
from .questions import Answer, Question, approval, free_form
from .turn import Done, Paused, Turn


class Adapter:
    """Runs a Pydantic AI agent."""

    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self.description: str | None = getattr(agent, "description", None)

    async def run(self, turn: Turn) -> Done | Paused:
        options = await self._options(turn)
        events = _Events(turn)
        async with self._agent.run_stream_events(**options, infer_name=False) as stream:
            async for event in stream:
                events.report(event)
        saved = json.loads(events.result.all_messages_json())
        output = events.result.output
        if isinstance(output, DeferredToolRequests):
            return Paused(saved, _questions(output))
        if isinstance(output, str):
            return Done(saved, output)
        items = output if isinstance(output, list) else [output]
        if items and all(isinstance(item, messages.BinaryContent) for item in items):
            for item in items:
                events.give(item)
            return Done(saved, events.result.response.text or "")
        return Done(saved, data=output)

    async def _options(self, turn: Turn) -> dict[str, Any]:
        history = await turn.restore(_load)
        if turn.answers:
            return {"message_history": history, "deferred_tool_results": _results(turn.answers)}
        prompt = [item if isinstance(item, str) else item.as_text() or _binary(item) for item in turn.content]
        if history is None and turn.history:
            history = await self._seed(turn)
        only_text = len(prompt) == 1 and isinstance(prompt[0], str)
        return {"user_prompt": prompt[0] if only_text else prompt, "message_history": history}

    async def _seed(self, turn: Turn) -> list[Any]:
        history = [
            messages.ModelRequest([messages.UserPromptPart(said["text"])])
            if said["role"] == "user"
            else messages.ModelResponse([messages.TextPart(said["text"])])
            for said in turn.history
        ]
        # The agent adds its `system_prompt` only to a conversation that has no messages yet.
        system = await self._agent.system_prompt_parts()
        return [messages.ModelRequest(system), *history] if system else history


class _Events:
    """Reports the events of one run, and keeps its result."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._message = 0
        self._given: set[bytes] = set()
        self.result: Any = None

    def report(self, event: Any) -> None:
        if event.event_kind == "part_start":
            self._start(event.index, event.part)
        elif event.event_kind == "part_delta" and isinstance(event.delta, messages.TextPartDelta):
            self._turn.say(event.delta.content_delta, self._message)
        elif event.event_kind == "function_tool_call":
            self._turn.calling(event.part.tool_name)
        elif event.event_kind == "agent_run_result":
            self.result = event.result
            self._give_generated_files()

    def give(self, content: Any) -> None:
        """A generated image is both a part of a response and the run's output."""
        if content.data not in self._given:
            self._given.add(content.data)
            name = content.identifier if "." in content.identifier else None
            self._turn.give(File(name, content.media_type, content.data))

    def _start(self, index: int, part: Any) -> None:
        if index == 0:
            self._message += 1
        if part.part_kind == "text":
            self._turn.say(part.content, self._message)
        elif part.part_kind == "builtin-tool-call":
            self._turn.calling(part.tool_name)

    def _give_generated_files(self) -> None:
        """From the finished responses, since the stream also has drafts of an image."""
        for message in self.result.new_messages():
            for part in message.parts:
                if isinstance(part, messages.FilePart):
                    self.give(part.content)


def _load(saved: Any) -> Any:
    return messages.ModelMessagesTypeAdapter.validate_json(json.dumps(saved))


def _binary(file: File) -> Any:
    content = messages.BinaryContent(file.content, media_type=file.media_type, identifier=file.name)
    return messages.BinaryContent.narrow_type(content)


def _questions(requests: Any) -> list[Question]:
    questions = []
    for call in requests.approvals:
        reason = requests.metadata.get(call.tool_call_id)
        questions.append(approval(["approval", call.tool_call_id], call.tool_name, call.args_as_dict(), reason))
    for call in requests.calls:
        value = {"question": f"What is the result of {call.tool_name}?", **call.args_as_dict()}
        questions.append(free_form(["result", call.tool_call_id], value))
    return questions


def _results(answers: list[Answer]) -> Any:
    results = DeferredToolResults()
    for answer in answers:
        kind, call_id = answer.key
        if kind == "approval":
            results.approvals[call_id] = True if answer.approved else ToolDenied(answer.refusal)
        else:
            results.calls[call_id] = answer.value
    return results
