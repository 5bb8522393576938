import asyncio
import socket

import pytest
import uvicorn
from starlette.responses import Response

from isthmus.adapters.http.heads import MOST_BYTES, BoundedHeads
from tests.support.core import until

pytestmark = pytest.mark.anyio
START = b"GET / HTTP/1.1\r\nHost: localhost\r\nX: "


@pytest.fixture
async def exchange():
    """Sends bytes, and gives all that comes back before the server hangs up."""

    async def app(scope, receive, send):
        await asyncio.sleep(0.3)
        await Response("late")(scope, receive, send)

    async def talk(sent):
        reader, writer = await asyncio.open_connection(*address)
        writer.write(sent)
        try:
            return await asyncio.wait_for(reader.read(), 30)
        finally:
            writer.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        server = uvicorn.Server(uvicorn.Config(app, http=BoundedHeads, lifespan="off", ws="none", log_config=None))
        serving = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        yield talk
        server.should_exit = True
        await serving


async def test_a_head_is_refused_once_it_passes_the_limit(exchange):
    assert b" 431 " in await exchange(START.ljust(MOST_BYTES + 1, b"x"))
    assert b"late" in await exchange(START.ljust(MOST_BYTES - 30, b"x") + b"\r\nConnection: close\r\n\r\n")


async def test_a_head_that_never_ends_is_dropped_but_a_slow_answer_is_not(exchange, monkeypatch):
    monkeypatch.setattr("isthmus.adapters.http.heads.SECONDS", 0.2)
    assert await exchange(b"") == await exchange(START) == b""
    assert b"late" in await exchange(START + b"x\r\nConnection: close\r\n\r\n")
