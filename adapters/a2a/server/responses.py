"""Answers that may be large: they are written off the event loop, and sent a slice at a time."""

import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from starlette.responses import Response, StreamingResponse

from isthmus.adapters.a2a.wire.codec import Object
from isthmus.adapters.a2a.wire.serving import Call
from isthmus.adapters.http.bodies import SLICE, SlicedResponse
from isthmus.gateway.json import encode
from isthmus.gateway.offload import offload
from isthmus.gateway.tasks.task import TaskView

_JSON = "application/json"
Show = Callable[[TaskView], Object]


async def task_response(call: Call, view: TaskView, show: Show, headers: Mapping[str, str] | None = None) -> Response:
    body = await offload(content_of(view), lambda: call.reply(show(view)))
    return SlicedResponse(body, headers=headers, media_type=_JSON)


async def page_response(
    call: Call, page: Object, count: int, batches: AsyncIterator[list[TaskView]], show: Show
) -> Response:
    """`page` with its `count` tasks filled in. If they come in several batches, one is held at a time."""

    async def written(views: Sequence[TaskView]) -> bytes:
        return await offload([*map(content_of, views)], lambda: b",".join([encode(show(view)) for view in views]))

    mark = secrets.token_hex()
    opening, _, closing = call.reply({**page, "tasks": [mark]}).partition(encode(mark))
    first: list[TaskView] = await anext(batches, [])
    if len(first) == count:
        return SlicedResponse(b"".join([opening, await written(first), closing]), media_type=_JSON)

    async def body(views: Sequence[TaskView]) -> AsyncIterator[bytes]:
        lead = opening
        while views:
            yield lead
            content = await written(views)
            for start in range(0, len(content), SLICE):
                yield content[start : start + SLICE]
            del content, views
            lead, views = b",", await anext(batches, [])
        yield closing

    return StreamingResponse(body(first), media_type=_JSON)


def content_of(view: TaskView) -> object:
    """All of a task that can be large."""
    return view.history, view.artifacts, view.task.status.message
