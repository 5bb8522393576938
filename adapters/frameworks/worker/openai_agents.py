"""OpenAI Agents. Its state is the list of input items after an answer, and a `RunState` while it waits for approval."""

import base64
import json
from typing import Any

from agents import RunConfig, Runner, RunState

from .content import File
from .failures import Failure
from .questions import Answer, Question, approval
from .turn import Done, Paused, Turn


class Adapter:
    """Runs an agent of the OpenAI Agents SDK. Each task starts at that agent, whoever had the last one handed off."""

    def __init__(self, agent: Any) -> None:
        self._agent = agent
        # It holds the model's client, which would otherwise be made for each run.
        self._config = RunConfig()
        self.description: str | None = agent.handoff_description

    async def run(self, turn: Turn) -> Done | Paused:
        result = Runner.run_streamed(self._agent, await self._input(turn), run_config=self._config)
        try:
            await _report(result, turn)
        except BaseException:
            result.cancel()
            raise
        if result.interruptions:
            state = result.to_state()
            return Paused(state.to_json(), [_question(item) for item in state.get_interruptions()])
        saved = result.to_input_list()
        output = result.final_output
        return Done(saved, output) if isinstance(output, str) else Done(saved, data=output)

    async def _input(self, turn: Turn) -> Any:
        if turn.answers:
            state = await turn.restore(lambda saved: RunState.from_json(self._agent, saved))
            _decide(state, turn.answers)
            return state
        items = await turn.restore(_items)
        if items is None:
            roles = {"user": "user", "agent": "assistant"}
            items = [{"role": roles[said["role"]], "content": said["text"]} for said in turn.history]
        content = [_content(item) for item in turn.content]
        only_text = len(content) == 1 and "text" in content[0]
        return [*items, {"role": "user", "content": content[0]["text"] if only_text else content}]


async def _report(result: Any, turn: Turn) -> None:
    message = 0
    guarded = False
    async for event in result.stream_events():
        if event.type == "agent_updated_stream_event":
            # Text that an output guardrail may yet refuse is not for the caller to see.
            guarded = bool(event.new_agent.output_guardrails)
        elif event.type == "run_item_stream_event":
            _report_item(event.item, turn)
        elif event.type == "raw_response_event" and event.data.type == "response.created":
            message += 1
        elif event.type == "raw_response_event" and event.data.type == "response.output_text.delta" and not guarded:
            turn.say(event.data.delta, message)
    if result.run_loop_exception is not None:
        raise result.run_loop_exception


def _report_item(item: Any, turn: Turn) -> None:
    if item.type not in ("tool_call_item", "handoff_call_item"):
        return
    call = item.raw_item if isinstance(item.raw_item, dict) else item.raw_item.model_dump()
    turn.calling(call.get("name") or call["type"].removesuffix("_call"))
    if call["type"] == "image_generation_call" and call.get("result"):
        turn.give(File(None, f"image/{call.get('output_format') or 'png'}", base64.b64decode(call["result"])))


def _items(saved: Any) -> list[dict[str, Any]]:
    return [dict(item) for item in saved]


def _content(item: str | File) -> dict[str, Any]:
    if isinstance(item, str):
        return {"type": "input_text", "text": item}
    text = item.as_text()
    if text is not None:
        return _content(text)
    url = f"data:{item.media_type};base64,{item.encoded}"
    if item.kind == "image":
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    return {"type": "input_file", "file_data": url, "filename": item.filename}


def _key(item: Any) -> list[Any]:
    return [item.call_id, item.name, item.arguments]


def _question(item: Any) -> Question:
    try:
        arguments = json.loads(item.arguments)
    except (TypeError, ValueError):
        # The shell and patch tools keep theirs in fields of their own.
        arguments = item.arguments or item.raw_item
    return approval(_key(item), item.name or "a tool", arguments)


def _decide(state: Any, answers: list[Answer]) -> None:
    waiting = list(state.get_interruptions())
    for answer in answers:
        keys = [_key(item) for item in waiting]
        if answer.key not in keys:
            raise Failure(f"The agent no longer waits to call {answer.key[1]}.")
        item = waiting.pop(keys.index(answer.key))
        if answer.approved:
            state.approve(item)
        else:
            state.reject(item, rejection_message=answer.refusal)
