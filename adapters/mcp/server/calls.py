"""A tool call, from its arguments to the moment when there is something to tell the client."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, CallToolRequestParams
from pydantic import ValidationError

from isthmus.adapters.mcp.server.exchange import Exchange
from isthmus.adapters.mcp.server.extension import created
from isthmus.adapters.mcp.server.holds import Holds
from isthmus.adapters.mcp.server.outputs import as_text, clip, turn_of
from isthmus.adapters.mcp.server.payments import demand_result, with_settlement
from isthmus.adapters.mcp.server.questions import answer_in, can_ask, form, input_requests, link_to_open, question_key
from isthmus.adapters.mcp.server.results import (
    Result,
    error_result,
    links_result,
    list_result,
    page_result,
    task_result,
    with_advice,
)
from isthmus.adapters.mcp.server.tools import CONNECT_TOOL, TASK_TOOLS, check_json, declared, offer_named, properties_of
from isthmus.gateway.agents.offers import message_parts
from isthmus.gateway.agents.time_limit import limited
from isthmus.gateway.audit.records import refused
from isthmus.gateway.errors import Invalid, NotCancelable, PaymentRequired, Refusal, Stopped, Unavailable, WrongState
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.json import Json
from isthmus.gateway.offload import offload
from isthmus.gateway.service.tasks import Request
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.events import Event, Status
from isthmus.gateway.tasks.parts import Message, Part, Text
from isthmus.gateway.tasks.task import TaskView

if TYPE_CHECKING:
    from isthmus.adapters.mcp.server.view.tools import ViewTools

_HEARTBEAT_SECONDS = 10
_BEFORE_A_TASK_SECONDS = 0.5
"""Work that ends this soon is answered at once, even to a client that would poll."""
_FINDING_SECONDS = 4
"""How long a live view gets to find the task of a call that is open."""
_WATCHED = "The user is watching this task in a live view, where they can also answer it. Do not repeat its turns."
_MOST_LISTED = 30
_LISTED_CHARACTERS = 10_000


class Calls:
    """Handles `tools/call`."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._tasks = gateway.tasks
        self._holds = Holds(gateway)

    @cached_property
    def _view_tools(self) -> ViewTools:
        from isthmus.adapters.mcp.server.view.tools import ViewTools

        return ViewTools(self._gateway)

    async def call(self, exchange: Exchange, params: CallToolRequestParams) -> Result:
        name, arguments = params.name, params.arguments or {}
        try:
            await offload(arguments, check_json, arguments, self._gateway.settings.limits.json_depth)
            if params.request_state is not None:
                return await self._resume(exchange, params.request_state, params)
            if name == CONNECT_TOOL:
                return links_result(await self._gateway.directory.unconnected(exchange.caller))
            if name in TASK_TOOLS:
                properties = TASK_TOOLS[name]["inputSchema"]["properties"]
                given = await limited(arguments, declared, name, properties, arguments)
                return await self._drive(exchange, name, given)
            if name.startswith("task_view_") and exchange.shows_apps and self._view_tools.has(name):
                return await self._view_tools.call(exchange, name, arguments)
            return await self._start(exchange, name, arguments)
        except PaymentRequired as unpaid:
            return demand_result(unpaid, name)
        except (Refusal, Stopped) as refusal:
            return error_result(refusal)

    async def _start(self, exchange: Exchange, name: str, arguments: dict[str, Json]) -> Result:
        caller = exchange.caller
        if (offer := await offer_named(self._gateway, caller, name)) is None:
            self._gateway.services.audit(refused(caller.name, name, "unknown_agent", exchange.via))
            raise MCPError(INVALID_PARAMS, f'There is no tool named "{name[:100]}".')
        own = {} if offer.direct else await limited(arguments, declared, name, properties_of(offer), arguments)
        request = Request(
            agent=offer.agent,
            message=Message("user", await limited(own, offer.parts, arguments if offer.direct else own)),
            context_id=own.get("context_id"),
            max_cost_usd=own.get("max_cost_usd"),
            trace=exchange.trace,
            via=exchange.via,
            payment=exchange.payment,
        )
        if request.payment is not None:
            # Not held, and so not canceled if its client leaves: the same payment finds it again at any time.
            view = await self._tasks.send(caller, request)
            settlement = await self._tasks.sales.settlement(view.task)
            return with_settlement(await self._outcome(exchange, view, as_task=exchange.takes_tasks), settlement)
        async with self._holds.started(caller, (name, arguments), request) as view:
            if exchange.shows_apps and not offer.direct:
                return await self._outcome_with_view(exchange, view, name, arguments)
            return await self._outcome(exchange, view, as_task=exchange.takes_tasks)

    async def _outcome_with_view(
        self, exchange: Exchange, view: TaskView, name: str, arguments: dict[str, Json]
    ) -> Result:
        """If no view finds the task, the call returns early, since its result is the only other way to name it.

        The host may show views only after a result, the view may have reached another replica, or two calls be equal.
        """
        with self._view_tools.open_calls.holding(exchange, name, arguments, view.task.id) as call:
            seconds = min(self._gateway.settings.mcp.wait_seconds, exchange.elapsed + _FINDING_SECONDS)
            await self._follow(exchange, view, seconds)
            if view.task.state.running and not call.found:
                return await offload(view.parts, task_result, view, exchange.version)
            result = await self._outcome(exchange, view, as_task=exchange.takes_tasks)
            return with_advice(result, _WATCHED) if call.found else result

    async def _drive(self, exchange: Exchange, name: str, given: dict[str, Json]) -> Result:
        caller, version = exchange.caller, exchange.version
        match name:
            case "task_list":
                tasks, _ = await self._tasks.list(caller, Query(limit=_MOST_LISTED))
                return list_result([_abridged(view) async for views in self._tasks.views(tasks) for view in views])
            case "task_reply":
                parts = await offload(given, message_parts, given)
                return await self._outcome(exchange, await self._reply(exchange, given["task_id"], parts))
            case "task_cancel":
                with suppress(NotCancelable):
                    await self._tasks.cancel(caller, given["task_id"])
                return task_result(await self._tasks.get(caller, given["task_id"]), version, as_error=False)
            case "task_read":
                view = await self._tasks.get(caller, given["task_id"])
                return await offload(
                    view.parts, page_result, view, version, given.get("artifact"), given.get("offset", 0)
                )
            case _:
                view = await self._tasks.get(caller, given["task_id"])
                # An approval or a sign-in that the client already knows of is something to wait for, not news.
                if (waiting := view.task.status.waiting) and waiting.kind != "answer":
                    return await self._outcome_after_pause(exchange, view)
                return await self._outcome(exchange, view)

    async def _resume(self, exchange: Exchange, state: str, params: CallToolRequestParams) -> Result:
        """The same call again, now with the form that its first round asked for."""
        task_id, _, key = state.partition(" ")
        view = await self._tasks.get(exchange.caller, task_id)
        response = (params.input_responses or {}).get(key)
        if link_to_open(exchange, view) and question_key(view) == key:
            return await self._after_link(exchange, view, getattr(response, "action", None))
        if can_ask(exchange, view) and question_key(view) == key:
            if (answered := await self._answer(exchange, view, response and response.model_dump())) is None:
                return task_result(view, exchange.version)
            view = answered
        return await self._outcome(exchange, view, as_task=exchange.takes_tasks and params.name not in TASK_TOOLS)

    async def _outcome(self, exchange: Exchange, view: TaskView, *, as_task: bool = False) -> Result:
        settings = self._gateway.settings.mcp
        patience = min(settings.wait_seconds, _BEFORE_A_TASK_SECONDS) if as_task else settings.wait_seconds
        while True:
            await self._follow(exchange, view, patience)
            if as_task and (view.task.state.running or (can_ask(exchange, view) and not settings.elicit)):
                return created(view)
            link = link_to_open(exchange, view)
            if not (link or (settings.elicit and can_ask(exchange, view))):
                break
            asked = link or form(view)
            if exchange.modern:
                requests, state = input_requests(view, asked), f"{view.task.id} {question_key(view)}"
                return {"resultType": "input_required", "inputRequests": requests, "requestState": state}
            response = await self._elicit(exchange, view, asked)
            if link:
                return await self._after_link(exchange, view, response and response["action"])
            if (answered := await self._answer(exchange, view, response)) is None:
                break
            view = answered
        return await offload(view.parts, task_result, view, exchange.version)

    async def _after_link(self, exchange: Exchange, view: TaskView, action: str | None) -> Result:
        """`accept` says only that the user is opening the link. Otherwise it goes to the model, in the result."""
        if action == "accept":
            return await self._outcome_after_pause(exchange, view)
        return task_result(view, exchange.version)

    async def _outcome_after_pause(self, exchange: Exchange, view: TaskView) -> Result:
        paused = view.task.status
        await self._follow(exchange, view, self._gateway.settings.mcp.wait_seconds, past=paused)
        return (
            task_result(view, exchange.version) if view.task.status is paused else await self._outcome(exchange, view)
        )

    async def _follow(self, exchange: Exchange, view: TaskView, seconds: float, past: Status | None = None) -> None:
        """Reports progress until the task stops at a status other than `past`, or the call is `seconds` old."""
        # At a shutdown the client is told how things stand, so that it has the id to come back with.
        with self._tasks.watch(view) as watch, suppress(Unavailable):
            while (view.task.state.running or view.task.status is past) and (left := seconds - exchange.elapsed) > 0:
                entries = await watch.next(min(left, _HEARTBEAT_SECONDS))
                for text in filter(None, (_progress(entry.event) for entry in entries)):
                    await exchange.report(text)
                if not entries and left > _HEARTBEAT_SECONDS:
                    await exchange.report(f"Still {view.task.state}.")

    async def _elicit(self, exchange: Exchange, view: TaskView, asked: dict[str, Json]) -> Json:
        """The user's response, or None. Some clients declare forms and never show them, and then cut the call."""
        settings, session, request_id = (
            self._gateway.settings.mcp,
            exchange.context.session,
            exchange.context.request_id,
        )
        left = min(settings.elicit_seconds, max(settings.wait_seconds, settings.elicit_seconds) - exchange.elapsed)
        if left >= settings.elicit_seconds / 4:
            with suppress(TimeoutError, MCPError, ValidationError):
                async with asyncio.timeout(left):
                    if asked["mode"] == "url":
                        name = f"{view.task.id} {question_key(view)}"
                        response = await session.elicit_url(asked["message"], asked["url"], name, request_id)
                    else:
                        response = await session.elicit_form(asked["message"], asked["requestedSchema"], request_id)
                    return response.model_dump()
        return None

    async def _answer(self, exchange: Exchange, view: TaskView, response: Json) -> TaskView | None:
        """The task after the user's response, or None if the question stands and goes to the model instead."""
        with suppress(Invalid, Unavailable):
            current = await self._tasks.get(exchange.caller, view.task.id)
            if question_key(current) != question_key(view) or not current.task.state.paused:
                return current
            if parts := answer_in(view, response):
                try:
                    return await self._reply(exchange, view.task.id, parts)
                except WrongState:
                    return await self._tasks.get(exchange.caller, view.task.id)
        return None

    async def _reply(self, exchange: Exchange, task_id: str, parts: tuple[Part, ...]) -> TaskView:
        request = Request(agent=None, message=Message("user", parts), task_id=task_id, via=exchange.via)
        return await self._tasks.send(exchange.caller, request)


def _abridged(view: TaskView) -> TaskView:
    """The task with only the start of its request, which is all that a list shows."""
    short = TaskView(view.task)
    short.history = [Message("user", (Text(as_text(first.parts)[:_LISTED_CHARACTERS]),)) for first in view.history[:1]]
    return short


def _progress(event: Event) -> str | None:
    if not (isinstance(event, Status) and event.state.running and event.message):
        return None
    if event.is_turn:
        return clip("Turn {turn}, {speaker}: {text}".format_map(turn_of(event.message)), 2000)
    return clip(event.message.text, 2000)
