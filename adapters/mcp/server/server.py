"""The MCP methods that the gateway answers, on any transport."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import mcp_types as types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import MCP_NAME_HEADER, decode_header_value
from pydantic import Field, ValidationError

from isthmus.adapters.mcp.server.apps import VIEW_URI
from isthmus.adapters.mcp.server.calls import Calls
from isthmus.adapters.mcp.server.changes import Changes
from isthmus.adapters.mcp.server.exchange import TASKS_EXTENSION, Context, Exchange
from isthmus.adapters.mcp.server.extension import TaskMethods
from isthmus.adapters.mcp.server.resources import TEMPLATE, list_resources, read_resource
from isthmus.adapters.mcp.server.tools import INSTRUCTIONS, tools_for
from isthmus.gateway.errors import Refusal, Unavailable
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import Json
from isthmus.gateway.version import VERSION

log = logging.getLogger(__name__)

Handler = Callable[[Exchange, Any], Awaitable[dict[str, Json]]]
Subscribe = Callable[[Callable[[], None]], Callable[[], None]]
"""Takes a callback for when the tools may have changed, and returns the function that stops the calls."""

_UNCACHED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
# The state only names the caller's own task, and refusing a late answer would lose the client that task's id.
_STATE_SECONDS = 365 * 24 * 3600


class _TaskParams(types.RequestParams):
    """The parameters of a method that names a task."""

    task_id: str


class _UpdateParams(_TaskParams):
    """The parameters of a reply to a task."""

    input_responses: dict[str, Any] = Field(default_factory=dict)


class GatewayServer(Server[Any]):
    """The SDK's server, with the gateway's handlers."""

    def __init__(self, gateway: Gateway, state_key: bytes, *, sessions: bool = True) -> None:
        """Replicas share `state_key`. Without `sessions`, an older client cannot be told of changes."""
        super().__init__(
            "isthmus", version=VERSION, title="Isthmus", instructions=INSTRUCTIONS, get_tool_input_schema=lambda _: None
        )
        self.gateway = gateway
        self._sessions = sessions
        self.changes = Changes()
        security = RequestStateSecurity(
            keys=[state_key], ttl=_STATE_SECONDS, bind_principal=lambda context: self._caller(context).name
        )
        # This leaves out the SDK's own tracing: the core already gives each task a span.
        self.middleware = [_plain_errors, RequestStateBoundary(security, default_audience=self.name)]

        core: list[tuple[str, type[types.RequestParams], Handler]] = [
            ("tools/list", types.PaginatedRequestParams, self._list_tools),
            ("tools/call", types.CallToolRequestParams, Calls(gateway).call),
            ("resources/list", types.PaginatedRequestParams, self._list_resources),
            ("resources/templates/list", types.PaginatedRequestParams, self._list_templates),
            ("resources/read", types.ReadResourceRequestParams, self._read_resource),
        ]
        for name, params_type, handler in core:
            self.add_request_handler(name, params_type, partial(self._handle, handler))
        self.add_request_handler("subscriptions/listen", types.SubscriptionsListenRequestParams, self.changes.listen)
        if sessions:
            self.add_notification_handler("notifications/initialized", types.NotificationParams, self.changes.accompany)

        tasks = TaskMethods(gateway)
        extension: list[tuple[str, type[types.RequestParams], Handler]] = [
            ("tasks/get", _TaskParams, lambda exchange, p: tasks.get(exchange, p.task_id)),
            ("tasks/update", _UpdateParams, lambda exchange, p: tasks.update(exchange, p.task_id, p.input_responses)),
            ("tasks/cancel", _TaskParams, lambda exchange, p: tasks.cancel(exchange, p.task_id)),
        ]
        for name, params_type, handler in extension:
            self.add_request_handler(name, params_type, partial(self._handle_task, handler))

    @contextmanager
    def announcing(self, *sources: Subscribe) -> Iterator[None]:
        with ExitStack() as stack:
            for subscribe in sources:
                stack.callback(subscribe(self.changes.announce))
            yield

    def get_capabilities(self, *_: Any, protocol_version: str | None = None, **__: Any) -> types.ServerCapabilities:
        modern = protocol_version is not None
        return types.ServerCapabilities(
            tools=types.ToolsCapability(list_changed=modern or self._sessions),
            resources=types.ResourcesCapability(),
            extensions={TASKS_EXTENSION: {}} if modern else None,
        )

    def _caller(self, context: Context) -> Caller:
        """Over HTTP it is whoever the gate found on this very request, whatever the session began with."""
        return self.gateway.local_caller if context.request is None else context.request.scope["caller"]

    def _exchange(self, context: Context) -> Exchange:
        return Exchange(context, self._caller(context), self.gateway.settings.mcp.wait_seconds)

    async def _handle(self, handler: Handler, context: Context, params: Any) -> dict[str, Json]:
        return await handler(self._exchange(context), params)

    async def _handle_task(self, handler: Handler, context: Context, params: _TaskParams) -> dict[str, Json]:
        """A proxy may have routed or allowed the request by the task that its header names."""
        exchange, request = self._exchange(context), context.request
        named = params.task_id if request is None else decode_header_value(request.headers.get(MCP_NAME_HEADER))
        if exchange.modern and named != params.task_id:
            raise MCPError(types.HEADER_MISMATCH, 'The Mcp-Name header must be the same as "taskId".')
        return await handler(exchange, params)

    async def _list_tools(self, exchange: Exchange, _: object) -> dict[str, Json]:
        tools = await tools_for(self.gateway, exchange.caller, with_view=exchange.shows_apps)
        if exchange.shows_apps:
            from isthmus.adapters.mcp.server.view.tools import TOOLS

            tools += TOOLS.values()
        return {"tools": tools, **_UNCACHED}

    async def _list_resources(self, exchange: Exchange, params: types.PaginatedRequestParams) -> dict[str, Json]:
        listed = await list_resources(self.gateway.tasks, exchange.caller, params.cursor)
        if exchange.shows_apps and not params.cursor:
            from isthmus.adapters.mcp.server.view.page import LISTED

            listed["resources"].insert(0, LISTED)
        return listed | _UNCACHED

    async def _list_templates(self, exchange: Exchange, _: object) -> dict[str, Json]:
        return {"resourceTemplates": [TEMPLATE], **_UNCACHED}

    async def _read_resource(self, exchange: Exchange, params: types.ReadResourceRequestParams) -> dict[str, Json]:
        if params.uri == VIEW_URI and exchange.shows_apps:
            from isthmus.adapters.mcp.server.view.page import contents

            return {"contents": [contents()], **_UNCACHED}
        return await read_resource(self.gateway.tasks, exchange.caller, params.uri, modern=exchange.modern) | _UNCACHED


async def _plain_errors(ctx: Context, call_next: CallNext) -> HandlerResult:
    """Every error names its cause, and none carries an exception's text."""
    try:
        return await call_next(ctx)
    except MCPError:
        raise
    except Refusal as refusal:
        code = types.INTERNAL_ERROR if isinstance(refusal, Unavailable) else types.INVALID_PARAMS
        raise MCPError(code, str(refusal)) from None
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))[:100] or "params"
        raise MCPError(types.INVALID_PARAMS, f'"{where}" is missing or not valid in {ctx.method[:100]}.') from None
    except Exception:
        log.exception("An MCP request failed")
        raise MCPError(types.INTERNAL_ERROR, "The gateway failed. Its log has the cause.") from None
