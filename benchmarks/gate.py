"""Measures the CPU that the gate adds to a request, and what watching open requests costs.

python -m benchmarks.gate
"""

import asyncio
import tempfile
import time
from pathlib import Path

from isthmus.gateway.identity.callers import Caller
from isthmus.wiring.core import assembled
from isthmus.wiring.files import load_home
from isthmus.wiring.identity import Identity
from tests.support.homes import python_card, write_home

REQUESTS = 20_000
OPEN = 2000
SECONDS = 5


async def answer(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": b"{}"})


async def hang(scope, receive, send):
    await asyncio.Event().wait()


async def discard(message):
    assert message.get("status", 200) == 200


def request(app, token):
    headers = [(b"host", b"127.0.0.1:8700"), (b"accept", b"*/*"), (b"authorization", f"Bearer {token}".encode())]
    return app({"type": "http", "method": "POST", "path": "/a2a/echo/", "headers": headers}, None, discard)


async def main(folder):
    async with assembled(load_home(write_home(folder, {"echo": python_card("echo")}))) as parts:
        tokens = await asyncio.gather(*(parts.gateway.tokens.create(Caller(f"c{number}")) for number in range(OPEN)))
        identity = Identity(parts)
        async with identity.site.running():
            gate, started = identity.guarded(answer, []), time.process_time()
            for _ in range(REQUESTS):
                await request(gate, tokens[0])
            print(f"A request: {(time.process_time() - started) / REQUESTS * 1e6:.0f} µs")
            gate = identity.guarded(hang, [])
            for count in (20, OPEN):
                held = [asyncio.create_task(request(gate, tokens[number % count])) for number in range(OPEN)]
                await asyncio.sleep(2)
                started = time.process_time()
                await asyncio.sleep(SECONDS)
                share = (time.process_time() - started) / SECONDS
                print(f"{OPEN:,} open requests, {count:,} tokens: {share:.1%} of a core")
                for task in held:
                    task.cancel()
                await asyncio.wait(held)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
