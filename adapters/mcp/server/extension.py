"""The tasks extension: a client polls a task itself, with no tool call left open."""

from __future__ import annotations

from contextlib import suppress

from mcp.shared.exceptions import MCPError
from mcp_types import MISSING_REQUIRED_CLIENT_CAPABILITY

from isthmus.adapters.mcp.server.exchange import TASKS_EXTENSION, Exchange
from isthmus.adapters.mcp.server.outputs import clip
from isthmus.adapters.mcp.server.questions import answer_in, can_ask, input_requests, question_key
from isthmus.adapters.mcp.server.results import task_result
from isthmus.adapters.mcp.server.tools import check_json
from isthmus.gateway.clock import iso
from isthmus.gateway.errors import NotCancelable, WrongState
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.json import Json
from isthmus.gateway.service.tasks import Request
from isthmus.gateway.tasks.parts import Message
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import TaskView

_POLL_MILLISECONDS = 1000


def created(view: TaskView) -> dict[str, Json]:
    return {"resultType": "task", **_summary(view, "working")}


class TaskMethods:
    """Handles the extension's methods."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._tasks = gateway.tasks

    async def get(self, exchange: Exchange, task_id: str) -> dict[str, Json]:
        view = await self._view(exchange, task_id)
        state, waiting = view.task.state, view.task.status.waiting
        if state.running:
            return _summary(view, "working")
        if waiting and waiting.approval:
            text = f"Waiting for a person to decide approval {waiting.approval.id}. {view.note}"
            return _summary(view, "working", text)
        if state is State.CANCELED:
            return _summary(view, "cancelled")
        if can_ask(exchange, view):
            return _summary(view, "input_required") | {"inputRequests": input_requests(view)}
        # What no form can ask ends the polling too, with the result that tells the model to use task_reply.
        return _summary(view, "completed") | {"result": task_result(view, exchange.version)}

    async def update(self, exchange: Exchange, task_id: str, responses: dict[str, Json]) -> dict[str, Json]:
        view = await self._view(exchange, task_id)
        if not can_ask(exchange, view) or (response := responses.get(question_key(view))) is None:
            return {}
        check_json(response, self._gateway.settings.limits.json_depth)
        # Someone may have answered or canceled it meanwhile, and a response to a past question is to be ignored.
        with suppress(WrongState):
            if parts := answer_in(view, response):
                request = Request(agent=None, message=Message("user", parts), task_id=task_id, via=exchange.via)
                await self._tasks.send(exchange.caller, request)
            else:
                # The client will not show this question again, and no answer may be made up for the user.
                await self._tasks.cancel(exchange.caller, task_id)
        return {}

    async def cancel(self, exchange: Exchange, task_id: str) -> dict[str, Json]:
        _require(exchange)
        with suppress(NotCancelable):
            await self._tasks.cancel(exchange.caller, task_id)
        return {}

    async def _view(self, exchange: Exchange, task_id: str) -> TaskView:
        _require(exchange)
        return await self._tasks.get(exchange.caller, task_id)


def _require(exchange: Exchange) -> None:
    if not exchange.takes_tasks:
        needed: Json = {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}}
        text = f"The request does not declare {TASKS_EXTENSION}. Declare it, or use the task_* tools."
        raise MCPError(MISSING_REQUIRED_CLIENT_CAPABILITY, text, needed)


def _summary(view: TaskView, status: str, text: str | None = None) -> dict[str, Json]:
    task, message = view.task, clip(text or view.note, 1000)
    return {
        "taskId": task.id,
        "status": status,
        "createdAt": iso(task.created_at),
        "lastUpdatedAt": iso(task.updated_at),
        # A task is kept for as long as it is live, so no span from its creation can be promised to be its end.
        "ttlMs": None,
        "pollIntervalMs": _POLL_MILLISECONDS,
    } | ({"statusMessage": message} if message else {})
