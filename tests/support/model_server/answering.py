"""Plays a reply to the client on any API, and bills its output as it is produced."""

import asyncio
import json

from aiohttp import web

from tests.support.model_server.billing import Usage
from tests.support.model_server.replies import BadGateway, Fail, Raw, Say


async def answer(call, reply):
    if isinstance(reply, Fail):
        return call.error(reply)
    if isinstance(reply, Raw):
        return web.Response(body=reply.body, content_type=reply.content_type, headers=call.headers)
    if isinstance(reply, BadGateway):
        await _produce(call, _begun(call, reply.reply), _discard)
        page = f"<html><head><title>{reply.status}</title></head><body><h1>Bad Gateway</h1></body></html>"
        return web.Response(status=reply.status, text=page, content_type="text/html")
    return await (_stream if call.request.stream else _whole)(call, _begun(call, reply))


def _begun(call, reply):
    reply = Say(reply) if isinstance(reply, str) else reply
    call.begin(reply)
    return reply


async def _stream(call, reply):
    response = web.StreamResponse(headers={"content-type": call.stream_type, **call.headers})
    await response.prepare(call.http)

    async def send(*events):
        for event in events:
            await response.write(call.frame(event))

    await send(*call.opening())
    await _produce(call, reply, send)
    match reply.ending:
        case "whole":
            await send(*call.closing())
        case "overload":
            await send(*call.overload())
        case "drop":
            call.http.transport.close()
    return response


async def _whole(call, reply):
    await _produce(call, reply, _discard)
    if reply.ending == "whole":
        return call.json(call.whole())
    if reply.ending == "overload":
        call.request.usage = Usage()
        return call.error(Fail(529, "Overloaded"))
    body = json.dumps(call.whole()).encode()
    response = web.StreamResponse(headers={"content-type": "application/json", **call.headers})
    await response.prepare(call.http)
    await response.write(body[: len(body) // 2])
    if reply.ending == "drop":
        call.http.transport.close()
    return response


async def _produce(call, reply, send):
    usage, deltas = call.request.usage, 0
    for event, spent, block in call.steps():
        if block and event:
            if deltas == reply.hold_after:
                await _released(reply.hold)
            deltas += 1
            await asyncio.sleep(reply.delay)
        usage.output += spent
        if block and block.kind == "thinking":
            usage.reasoning += spent
        if event:
            await send(event)
    await _released(reply.hold)
    if reply.ending == "hang":
        await asyncio.Future()
    if reply.ending == "whole":
        usage.output = max(usage.output, 1)


async def _discard(event):
    pass


async def _released(hold):
    while hold is not None and not hold.is_set():
        await asyncio.sleep(0.01)
