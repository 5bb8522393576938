"""An agent's question as a form for the user, and the filled form as its answer."""

from __future__ import annotations

from adapters.mcp.server.exchange import Exchange
from gateway.tasks.parts import Data, Json, Part, Text
from gateway.tasks.states import State
from gateway.tasks.task import TaskView

_FREE_TEXT = {
    "type": "object",
    "properties": {"answer": {"type": "string", "title": "Your answer"}},
    "required": ["answer"],
}


def can_ask(exchange: Exchange, view: TaskView) -> bool:
    """A form never stands in for an approval or a sign-in."""
    waiting = view.task.status.waiting
    asks = view.task.state is State.INPUT_REQUIRED and waiting is not None and waiting.approval is None
    return asks and exchange.shows_forms


def question_key(view: TaskView) -> str:
    """No two questions of a task share one, so a late answer is never taken for the next question's."""
    return f"question-{len(view.history)}"


def form(view: TaskView) -> dict[str, Json]:
    """The params of `elicitation/create`."""
    return {"mode": "form", "message": f"{view.task.agent} asks: {view.note}", "requestedSchema": _FREE_TEXT}


def input_requests(view: TaskView) -> dict[str, Json]:
    return {question_key(view): {"method": "elicitation/create", "params": form(view)}}


def answer_in(response: Json) -> tuple[Part, ...]:
    """Empty if the user declined, dismissed the form or left it blank."""
    content = response.get("content") if isinstance(response, dict) and response.get("action") == "accept" else None
    if not isinstance(content, dict):
        return ()
    if content.keys() <= {"answer"} and isinstance(text := content.get("answer", ""), str):
        return (Text(text),) if text.strip() else ()
    return (Data(content),)
