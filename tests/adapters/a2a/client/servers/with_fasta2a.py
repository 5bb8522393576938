"""An A2A 0.1 agent on fasta2a. Its argument is a listening socket's descriptor."""

import asyncio
import socket
import sys
from collections import defaultdict
from contextlib import asynccontextmanager

import uvicorn
from fasta2a import FastA2A, Worker
from fasta2a.broker import InMemoryBroker
from fasta2a.storage import InMemoryStorage
from orders import carry_out

storage, broker, said, running = InMemoryStorage(), InMemoryBroker(), defaultdict(list), {}


async def work(task_id, received):
    texts = said[task_id]
    texts.append("".join(part.get("text", "") for part in received))
    async for action, *details in carry_out(texts[0], texts[1:]):
        parts = [{"type": "text", "text": details[0]}] if details and details[0] else None
        if action in ("echo", "chunk"):
            artifact = {"index": 0, "parts": parts or received, "append": action == "chunk" and details[1]}
            await storage.update_task(task_id, "working", artifacts=[artifact])
        else:
            state = "working" if action == "progress" else action
            await storage.update_task(task_id, state, parts and {"role": "agent", "parts": parts})


class Obedient(Worker):
    build_message_history = build_artifacts = None

    async def run_task(self, params):
        running[params["id"]] = asyncio.create_task(work(params["id"], params["message"]["parts"]))

    async def cancel_task(self, params):
        running[params["id"]].cancel()


@asynccontextmanager
async def lifespan(app):
    async with app.task_manager, Obedient(broker, storage).run():
        yield


listener = socket.socket(fileno=int(sys.argv[1]))
app = FastA2A(storage=storage, broker=broker, lifespan=lifespan, url=f"http://127.0.0.1:{listener.getsockname()[1]}")
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
