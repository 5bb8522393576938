"""The tools that the view calls. A host hides them from its model, but any client with the token can call them.

So they do nothing that the `task_*` tools cannot, and none gives an approval.
"""

from __future__ import annotations

from isthmus.adapters.mcp.server.exchange import Exchange
from isthmus.adapters.mcp.server.results import Result
from isthmus.adapters.mcp.server.tools import TASK_ID, argument, declared, task_tool
from isthmus.adapters.mcp.server.view.open_calls import OpenCalls
from isthmus.adapters.mcp.server.view.updates import Updates
from isthmus.gateway.agents.offers import message_parts
from isthmus.gateway.agents.time_limit import limited
from isthmus.gateway.errors import Invalid, UnknownTask
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.json import Json
from isthmus.gateway.offload import offload
from isthmus.gateway.service.tasks import Request, is_id
from isthmus.gateway.tasks.parts import Message, json_text

_LONGEST_WAIT = 15
"""Seconds for which a call waits for news."""

_TOOLS = (
    task_tool(
        "task_view_find",
        "Find the live view's task",
        "For the live view: the task that a call which has not returned yet has started.",
        reads=True,
        tool=argument("string", "The tool that was called, if the host says."),
        arguments=argument("object", "The call's arguments."),
    ),
    task_tool(
        "task_view_poll",
        "Update the live view",
        "For the live view: what has happened in a task since the last update. It waits a little for news.",
        reads=True,
        task_id=TASK_ID,
        after=argument("integer", "As the last update gave it. Default: 0."),
        seen=argument("string", "As the last update gave it."),
    ),
    task_tool(
        "task_view_send",
        "Send from the live view",
        "For the live view: answers one question, or steps in. It cannot give an approval.",
        reads=False,
        task_id=TASK_ID,
        message_id=argument("string", "Of the view's choosing. The same message under it is sent once."),
        question_id=argument("string", "The question that this answers. Without it, the task must be working."),
        message=argument("string", "The text."),
        data=argument("object", "The fields that the question asks for."),
    ),
)
TOOLS = {tool["name"]: tool | {"_meta": {"ui": {"visibility": ["app"]}}} for tool in _TOOLS}


class ViewTools:
    """Handles the calls to `TOOLS`."""

    def __init__(self, gateway: Gateway) -> None:
        self.open_calls = OpenCalls()
        self._gateway = gateway
        self._updates = Updates(gateway)

    def has(self, name: str) -> bool:
        return name in TOOLS

    async def call(self, exchange: Exchange, name: str, arguments: dict[str, Json]) -> Result:
        given = await limited(arguments, declared, name, TOOLS[name]["inputSchema"]["properties"], arguments)
        handler = {"task_view_find": self._find, "task_view_poll": self._poll, "task_view_send": self._send}[name]
        answer = await handler(exchange, given)
        # As text, since some hosts do not pass `structuredContent` on to a view.
        return {"resultType": "complete", "content": [{"type": "text", "text": json_text(answer)}], "isError": False}

    def _patience(self, exchange: Exchange) -> float:
        return max(0, min(_LONGEST_WAIT, self._gateway.settings.mcp.wait_seconds - exchange.elapsed))

    async def _find(self, exchange: Exchange, given: dict[str, Json]) -> Result:
        caller = exchange.caller
        wanted = (caller.name, given.get("tool"), given.get("arguments", {}))
        call = await self.open_calls.find(*wanted, self._patience(exchange))
        # Two tokens can have one name and different scopes.
        return {"task_id": call.claim() if call and caller.in_scope(call.tool) else None}

    async def _poll(self, exchange: Exchange, given: dict[str, Json]) -> Result:
        position = (given.get("after", 0), given.get("seen"))
        try:
            return await self._updates.next(exchange, given["task_id"], *position, self._patience(exchange))
        except UnknownTask:
            return {"gone": True}

    async def _send(self, exchange: Exchange, given: dict[str, Json]) -> Result:
        if not is_id(message_id := given.get("message_id", "")):
            raise Invalid('task_view_send needs a "message_id" of printable characters.')
        request = Request(
            agent=None,
            message=Message("user", await offload(given, message_parts, given), message_id),
            task_id=given["task_id"],
            once=message_id,
            question_id=given.get("question_id", ""),
            via=exchange.via,
        )
        await self._gateway.tasks.send(exchange.caller, request)
        return {"sent": True}
