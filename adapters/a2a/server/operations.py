"""Carrying out a decoded request, whatever its version and binding."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from isthmus.adapters.a2a.server.connection import EventStream
from isthmus.adapters.a2a.server.profiles import Profiles
from isthmus.adapters.a2a.server.responses import page_response, task_response
from isthmus.adapters.a2a.server.webhook_registry import WebhookRegistry
from isthmus.adapters.a2a.wire import extensions
from isthmus.adapters.a2a.wire import requests as asked
from isthmus.adapters.a2a.wire.cards import CARD_FILES, card_for
from isthmus.adapters.a2a.wire.codec import Codec
from isthmus.adapters.a2a.wire.requests import OLDER
from isthmus.adapters.a2a.wire.serving import Call
from isthmus.adapters.a2a.wire.streams import keeps_last_chunk_only
from isthmus.adapters.a2a.wire.v10 import task_page
from isthmus.adapters.http.disconnects import while_connected
from isthmus.adapters.http.site import base_url, claim_stream
from isthmus.adapters.http.traceparent import first_traceparent
from isthmus.adapters.http.x402 import PAYMENT_HEADER, SETTLEMENT_HEADER, payment_in, to_header
from isthmus.gateway.errors import Invalid, Unavailable, UnknownTask, WrongState
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import Json
from isthmus.gateway.money import usd
from isthmus.gateway.service import tasks as task_service
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.cursors import cursor_of, position_of
from isthmus.gateway.tasks.parts import Message
from isthmus.gateway.tasks.task import Task, TaskView

_STEERING = ("skill", "max_cost_usd", "maxCostUsd")
"""The keys of a request's metadata that are meant for the gateway."""
_UNWATCHED_SECONDS = 1.0
"""A quick task is waited for without the cost of watching whether its client is still there."""


class Asker(NamedTuple):
    """Who made a request, and to which agent."""

    http: Request
    caller: Caller
    agent: str | None
    """None at the root."""
    via: str


class Operations:
    """Turns each A2A request into calls to the core."""

    def __init__(self, gateway: Gateway, profiles: Profiles, webhooks: WebhookRegistry) -> None:
        self._gateway = gateway
        self._tasks = gateway.tasks
        self._profiles = profiles
        self._webhooks = webhooks

    async def answer(self, asker: Asker, call: Call, request: asked.Request) -> Response:
        """Raises a `Refusal`."""
        try:
            match request:
                case asked.Send():
                    return await self._answer_send(asker, call, request)
                case asked.Get():
                    view = await self._tasks.get(asker.caller, request.task_id, asker.agent)
                    return await task_response(
                        call, view, partial(call.codec.task, history_length=request.history_length)
                    )
                case asked.Cancel():
                    view = await self._tasks.cancel(asker.caller, request.task_id, asker.agent)
                    return await task_response(call, view, call.codec.task)
                case asked.ListTasks():
                    return await self._list(asker, call, request)
                case asked.Subscribe():
                    view = await self._unfinished(asker, request.task_id)
                    # Before 1.0 a pause is a `final` event, after which a client reads no more.
                    return EventStream(self._tasks, call, view, patient=call.codec.protocol_version not in OLDER)
                case _:
                    result = await self._result(asker, call.codec, request)
        except UnknownTask:
            # Checked only now, since a task outlives its card. A wrong URL is the more useful thing to be told of.
            self._check_agent(asker)
            raise
        return Response(call.reply(result), media_type="application/json")

    async def _answer_send(self, asker: Asker, call: Call, send: asked.Send) -> Response:
        if send.stream:
            claim_stream(asker.http)
        send = replace(send, message=_carrying(asker.http, send))
        view = await self._send(asker, send)
        settled = await self._settlement(asker, view)
        if send.stream:
            recapping = keeps_last_chunk_only(send.message)
            stream = EventStream(self._tasks, call, view, send.history_length, recapping=recapping)
            stream.headers.update(settled)
            return stream
        if send.blocking:
            await self._wait(asker, view)
        sent = partial(call.codec.sent, history_length=send.history_length)
        return await task_response(call, view, sent, {**_used(send.message, view), **settled})

    async def _settlement(self, asker: Asker, view: TaskView) -> dict[str, str]:
        """The header that says what became of the request's payment."""
        if PAYMENT_HEADER not in asker.http.headers:
            return {}
        settlement = await self._tasks.sales.settlement(view.task)
        return {SETTLEMENT_HEADER: to_header(settlement)} if settlement else {}

    async def _result(self, asker: Asker, codec: Codec, request: asked.Immediate) -> Json:
        caller, agent, webhooks = asker.caller, asker.agent, self._webhooks
        if isinstance(request, asked.GetCard):
            profile = await self._profiles.extended(caller, agent, base_url(asker.http, self._gateway.settings))
            return card_for(profile, CARD_FILES[0], codec.protocol_version)
        task = await self._task(asker, request.task_id)
        match request:
            case asked.SetPush():
                await webhooks.check(request.config)
                return codec.push_config(task, await webhooks.add(task, request.config))
            case asked.GetPush():
                return codec.push_config(task, await webhooks.get(task, request.config_id))
            case asked.ListPush():
                return codec.push_configs(task, await webhooks.all(task))
            case asked.DeletePush():
                await webhooks.remove(task, request.config_id)
                return codec.deleted()

    async def _send(self, asker: Asker, send: asked.Send) -> TaskView:
        if send.misplaced_task_id:
            with suppress(UnknownTask, WrongState, Invalid):
                return await self._send(asker, replace(send, task_id=send.misplaced_task_id, misplaced_task_id=None))
        if send.push:
            await self._webhooks.check(send.push, await self._task(asker, send.task_id) if send.task_id else None)
        request = task_service.Request(
            agent=asker.agent or await self._chosen(asker, send),
            message=send.message,
            task_id=send.task_id,
            alias=send.alias,
            anywhere=asker.agent is None,
            context_id=send.context_id,
            max_cost_usd=None if send.max_cost is None else usd(send.max_cost),
            deduplicate=send.identified,
            trace=first_traceparent(asker.http.headers.get("traceparent")),
            via=asker.via,
            payment=payment_in(asker.http.headers),
        )
        view = await self._tasks.send(asker.caller, request)
        if send.push:
            await self._webhooks.add(view.task, send.push)
        return view

    async def _chosen(self, asker: Asker, send: asked.Send) -> str | None:
        """The agent for a message that came to the root. One that answers a task needs none."""
        agent = send.skill or self._gateway.settings.a2a.default_agent
        if agent or send.task_id:
            return agent
        if send.alias:
            with suppress(UnknownTask):
                return (await self._task(asker, send.alias)).agent
        raise Invalid('Name an agent as "skill" in the metadata, or call its own URL: a2a.default_agent is not set.')

    async def _wait(self, asker: Asker, view: TaskView) -> None:
        # At shutdown the task is returned as it stands, because its id is all that the client needs to carry on.
        with suppress(Unavailable):
            await self._tasks.wait(view, _UNWATCHED_SECONDS)
            if view.task.state.running:
                async with while_connected(asker.http.receive):
                    await self._tasks.wait(view)

    async def _unfinished(self, asker: Asker, task_id: str) -> TaskView:
        view = await self._tasks.get(asker.caller, task_id, asker.agent)
        if view.task.state.finished:
            raise WrongState(f'Task "{task_id}" has already ended: it is {view.task.state}. Get it instead.')
        return view

    async def _list(self, asker: Asker, call: Call, request: asked.ListTasks) -> Response:
        self._check_agent(asker)
        query = Query(
            card=asker.agent,
            context_id=request.context_id,
            state=request.state,
            changed_after=request.updated_after,
            before=position_of(request.page_token, '"pageToken" must be the "nextPageToken" of an earlier page.'),
            limit=request.page_size,
        )
        tasks, following = await self._tasks.list(asker.caller, query)
        total = await self._tasks.count(asker.caller, query)
        page = task_page(request, (), following and cursor_of(following), total)
        show = partial(call.codec.task, history_length=request.history_length, artifacts=request.include_artifacts)
        if request.history_length == 0 and not request.include_artifacts:
            page["tasks"] = [show(TaskView(task)) for task in tasks]
            return Response(call.reply(page), media_type="application/json")
        return await page_response(call, page, len(tasks), self._tasks.views(tasks), show)

    async def _task(self, asker: Asker, task_id: str) -> Task:
        return await self._tasks.task(asker.caller, task_id, asker.agent)

    def _check_agent(self, asker: Asker) -> None:
        if asker.agent:
            self._gateway.directory.card(asker.caller, asker.agent)


def _carrying(http: Request, send: asked.Send) -> Message:
    """The message, with what the request round it holds for the agent."""
    message = send.message
    named = extensions.listed(value for name in extensions.HEADERS for value in http.headers.getlist(name))
    if not named and not send.metadata:
        return message
    metadata = {key: value for key, value in (send.metadata or {}).items() if key not in _STEERING}
    uris = tuple(dict.fromkeys((*message.extensions, *named)))
    return replace(message, extensions=uris, request_metadata=metadata or None)


def _used(sent: Message, view: TaskView) -> Mapping[str, str]:
    """The header that names those of the caller's extensions that the agent's reply uses."""
    if not sent.extensions:
        return {}
    status = view.task.status.message
    used = {uri for each in (*view.artifacts, status) if each for uri in each.extensions}
    return extensions.headers_for(uri for uri in sent.extensions if uri in used)
