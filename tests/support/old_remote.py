"""An agent of A2A 0.1, the plain dialect or 0.2, written from their schemas and sharing no code with the gateway."""

import asyncio
import json
from datetime import UTC, datetime
from uuid import uuid4

from starlette.requests import Request
from starlette.responses import JSONResponse, StreamingResponse

from tests.support.orders import carry_out

RUNNING = ("submitted", "working")
METHODS = {
    "0.1": {"tasks/send": "send", "tasks/sendSubscribe": "stream", "tasks/get": "get", "tasks/cancel": "cancel"},
    "0.2": {"message/send": "send", "message/stream": "stream", "tasks/get": "get", "tasks/cancel": "cancel"},
    "plain": {"/tasks/send": "send", "/tasks/sendSubscribe": "stream"},
}


class OldTask:
    def __init__(self, protocol_version, task_id, context_id):
        self.protocol_version, self.id, self.context_id = protocol_version, task_id, context_id
        self.said, self.parts, self.listeners = [], [], []

    def start(self, parts):
        self.said.append("\n".join(part["text"] for part in parts if "text" in part))
        self.move("working")
        self.work = asyncio.create_task(self._work(parts))

    async def _work(self, received):
        try:
            async for action, *details in carry_out(self.said[0], self.said[1:]):
                if action == "echo":
                    self._add(received, False, True)
                elif action == "chunk":
                    self._add([self._text(details[0])], *details[1:])
                else:
                    self.move("working" if action == "progress" else action, details[0])
        except RuntimeError as error:
            self.move("failed", str(error))

    def move(self, state, text=None):
        if self.protocol_version != "0.2":
            state = {"rejected": "failed", "auth-required": "input-required"}.get(state, state)
        self.state, self.status = state, {"state": state, "timestamp": datetime.now(UTC).isoformat()}
        if text:
            self.status["message"] = {"role": "agent", "parts": [self._text(text)]}
        self._tell("status-update", status=self.status, final=state not in RUNNING)

    def _text(self, text):
        return {"kind" if self.protocol_version == "0.2" else "type": "text", "text": text}

    def _artifact(self, parts):
        return {"artifactId": "a", "parts": parts} if self.protocol_version == "0.2" else {"index": 0, "parts": parts}

    def _add(self, parts, append, last):
        self.parts = [*self.parts, *parts] if append else parts
        flags = {"append": append, "lastChunk": last}
        if self.protocol_version == "0.2":
            self._tell("artifact-update", artifact=self._artifact(parts), **flags)
        else:
            self._tell("artifact-update", artifact=self._artifact(parts) | flags)

    def _tell(self, kind, **fields):
        if self.protocol_version == "0.2":
            event = {"kind": kind, "taskId": self.id, "contextId": self.context_id, **fields}
        else:
            event = self.shown() if self.protocol_version == "plain" else {"id": self.id, **fields}
        for listener in self.listeners:
            listener.put_nowait((event, self.state in RUNNING))

    def shown(self):
        task = {"id": self.id, "artifacts": [self._artifact(self.parts)] if self.parts else []}
        if self.protocol_version == "plain":
            status = self.status
            return task | {"status": self.state, "message": status.get("message"), "updatedAt": status["timestamp"]}
        if self.protocol_version == "0.1":
            return task | {"sessionId": self.context_id, "status": self.status}
        return task | {"kind": "task", "contextId": self.context_id, "status": self.status}

    async def stream(self, parts, wrapped):
        self.move("submitted")
        self.listeners.append(listener := asyncio.Queue())
        if self.protocol_version != "0.1":
            listener.put_nowait((self.shown(), True))
        self.start(parts)
        running = True
        while running:
            event, running = await listener.get()
            yield f"data: {json.dumps(wrapped(event))}\n\n"


class OldRemote:
    def __init__(self, url, protocol_version, streaming):
        self.protocol_version, self.tasks = protocol_version, {}
        skills = [{"id": "obey", "name": "Obey", "description": "Carries out an order.", "tags": ["test"]}]
        self.card = {"name": "Old Agent", "description": "Does as it is told.", "url": url, "skills": skills}
        self.card["capabilities"] = {"streaming": streaming}
        self.card |= {"0.1": {"authentication": {"schemes": []}}, "0.2": {"protocolVersion": "0.2.5"}}.get(
            protocol_version, {}
        )

    async def __call__(self, scope, receive, send):
        await (await self._route(Request(scope, receive)))(scope, receive, send)

    async def _route(self, request):
        path, methods = request.url.path, METHODS[self.protocol_version]
        if path == "/.well-known/agent.json" and self.card:
            return JSONResponse(self.card)
        if self.protocol_version == "plain":
            if request.method == "GET" and path.startswith("/tasks/"):
                return await self._serve("get", {"id": path.removeprefix("/tasks/")}, None)
            if path in methods:
                return await self._serve(methods[path], await request.json(), None)
        elif path == "/" and request.method == "POST":
            call = await request.json()
            return await self._serve(methods.get(call["method"]), call["params"], {"jsonrpc": "2.0", "id": call["id"]})
        return JSONResponse({"detail": "Not Found"}, 404)

    async def _serve(self, operation, params, envelope):
        def wrapped(result):
            return envelope | {"result": result} if envelope else result

        def error(code, message):
            return JSONResponse(
                {**(envelope or {}), "error": {"code": code, "message": message}}, 200 if envelope else 404
            )

        if operation is None:
            return error(-32601, "Method not found")
        message = params.get("message", {})
        task_id = params.get("id") or message.get("taskId") or str(uuid4())
        if task_id not in self.tasks:
            if operation in ("get", "cancel") or "taskId" in message:
                return error(-32001, "Task not found")
            context_id = params.get("sessionId") or message.get("contextId") or str(uuid4())
            self.tasks[task_id] = OldTask(self.protocol_version, task_id, context_id)
        task = self.tasks[task_id]
        if operation == "stream":
            return StreamingResponse(task.stream(message["parts"], wrapped), media_type="text/event-stream")
        if operation == "send":
            task.start(message["parts"])
            if self.protocol_version == "0.1":
                await asyncio.wait([task.work])
        elif operation == "cancel":
            task.work.cancel()
            task.move("canceled")
        return JSONResponse(wrapped(task.shown()))
