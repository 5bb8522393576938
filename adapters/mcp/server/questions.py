"""An agent's question as a form for the user, and the filled form as its answer."""

from __future__ import annotations

from mcp_types.methods import parse_server_request
from mcp_types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError

from isthmus.adapters.mcp.server.exchange import Exchange
from isthmus.adapters.mcp.server.outputs import status_of
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Data, Part, Text, data_of
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import TaskView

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
    schema = own_schema(view) or _FREE_TEXT
    return {"mode": "form", "message": f"{view.task.agent} asks: {view.note}", "requestedSchema": schema}


def input_requests(view: TaskView, asked: dict[str, Json] | None = None) -> dict[str, Json]:
    return {question_key(view): {"method": "elicitation/create", "params": asked or form(view)}}


def answer_in(view: TaskView, response: Json) -> tuple[Part, ...]:
    """Empty if the user declined, dismissed the form or left it blank."""
    if not isinstance(response, dict) or response.get("action") != "accept":
        return ()
    if not isinstance(content := response.get("content") or {}, dict):
        return ()
    if own_schema(view) is None and content.keys() <= {"answer"} and isinstance(text := content.get("answer", ""), str):
        return (Text(text),) if text.strip() else ()
    return (Data(content),)


def own_schema(view: TaskView) -> Json:
    """The fields that the question asks for in a data part `{"schema": ...}`, if a form can show them."""
    data = data_of(status_of(view).parts)
    if not (isinstance(data, dict) and isinstance(schema := data.get("schema"), dict)):
        return None
    try:
        params = {"mode": "form", "message": "", "requestedSchema": schema}
        parse_server_request("elicitation/create", LATEST_HANDSHAKE_VERSION, params)
    except ValidationError:
        return None
    return schema


def link_to_open(exchange: Exchange, view: TaskView) -> dict[str, Json] | None:
    """The params of `elicitation/create` for a task that waits for an account, if the client opens links."""
    waiting, declared = view.task.status.waiting, exchange.context.session.client_capabilities
    if not (waiting and waiting.account and declared and declared.elicitation and declared.elicitation.url is not None):
        return None
    message = f'Connect your own account for "{waiting.account}".'
    return {"mode": "url", "message": message, "url": data_of(status_of(view).parts)["url"]}
