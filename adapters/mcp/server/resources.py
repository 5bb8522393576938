"""A caller's own artifacts and transcripts, as resources."""

from __future__ import annotations

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS

from isthmus.adapters.mcp.server.content import contents, media_type
from isthmus.adapters.mcp.server.outputs import TASKS_URI, find, outputs, uri_of
from isthmus.gateway.errors import Unknown
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import Json
from isthmus.gateway.offload import offload
from isthmus.gateway.service.tasks import TaskService
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.cursors import cursor_of, position_of

_TASKS_A_PAGE = 20
_NOT_FOUND_BEFORE_2026 = -32002

TEMPLATE = {
    "uriTemplate": f"{TASKS_URI}{{task_id}}/{{+artifact}}",
    "name": "artifact",
    "description": "An artifact of one of your tasks, such as answer or transcript. Add /N for its Nth part alone.",
}


async def list_resources(tasks: TaskService, caller: Caller, cursor: str | None) -> dict[str, Json]:
    before = position_of(cursor, "The cursor is not one that this server gave.")
    listed, following = await tasks.list(caller, Query(before=before, limit=_TASKS_A_PAGE))
    resources = [
        {"uri": uri_of(view, output), "name": output.name, "title": f"{view.task.agent}: {output.name}"}
        | ({"mimeType": media_type(output.parts[0])} if len(output.parts) == 1 else {})
        async for views in tasks.views(listed)
        for view in views
        for output in outputs(view).values()
    ]
    return {"resources": resources} | ({"nextCursor": cursor_of(following)} if following else {})


async def read_resource(tasks: TaskService, caller: Caller, uri: str, *, modern: bool) -> dict[str, Json]:
    task_id, _, key = uri.removeprefix(TASKS_URI).partition("/")
    try:
        if not uri.startswith(TASKS_URI):
            raise Unknown(f"There is no such resource. Each URI here begins with {TASKS_URI}.")
        view = await tasks.get(caller, task_id)
        output = find(view, key)
    except Unknown as unknown:
        raise MCPError(INVALID_PARAMS if modern else _NOT_FOUND_BEFORE_2026, str(unknown), {"uri": uri}) from None
    pieces = [output] if len(output.parts) == 1 else output.each()
    return {"contents": [await offload(piece.parts, contents, uri_of(view, piece), piece.parts[0]) for piece in pieces]}
