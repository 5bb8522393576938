"""A remote agent that sends exactly the events that a test lists, in any version, as a stream or as a stored task."""

import json
import uuid

from starlette.requests import Request
from starlette.responses import JSONResponse, Response


def message(*parts, **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"kind": "message", "role": "agent", "parts": parts, **fields}


def status(state, *parts, **fields):
    said = {"message": message(*parts, **fields)} if parts else {}
    return {"kind": "status-update", "status": {"state": state, **said}}


def working(*texts, **fields):
    return [status("working", text, **fields) for text in texts]


def artifact(*parts, id="a", name=None, metadata=None, **flags):
    held = {"artifactId": id, "name": name, "metadata": metadata, "parts": message(*parts)["parts"]}
    return {"kind": "artifact-update", "artifact": held, **flags}


def task(state, **fields):
    return {"kind": "task", "status": {"state": state}, **fields}


def error(code, text):
    return {"error": {"code": code, "message": text}}


class ScriptedRemote:
    """An ASGI app. Each send plays the next of `turns`. An event that is bytes is sent as it is."""

    def __init__(self, version, streaming):
        self.version, self.streaming = version, streaming
        self.play()

    def play(self, *turns, stores=True):
        self._turns, self._stores = list(turns), stores

    async def __call__(self, scope, receive, send):
        response = await self._answer(Request(scope, receive))
        await response(scope, receive, send)

    async def _answer(self, request):
        if request.method == "GET":
            card = {"name": "far", "url": str(request.base_url), "protocolVersion": self.version}
            return JSONResponse({**card, "capabilities": {"streaming": self.streaming}})
        call = await request.json()
        params = call["params"]
        if "message" not in params:
            if not self._stores:
                return JSONResponse(error(-32601, "No such method."))
            return JSONResponse(self._reply(self._snapshot(params)))
        sent = params["message"]
        if not (sent.get("taskId") or (self.version == "0.1" and params["id"] == getattr(self, "task_id", None))):
            self.task_id = params.get("id") or str(uuid.uuid4())
            self._status, self._history, self._artifacts = {"state": "working"}, [], {}
        self._history.append(sent)
        events = [_identified(event) for event in self._turns.pop(0)]
        for event in () if "error" in events[-1] else events:
            self._store(event)
        if self.streaming:
            lines = [each if isinstance(each, bytes) else json.dumps(self._reply(each)).encode() for each in events]
            return Response(b"".join(b"data: %b\n\n" % line for line in lines), media_type="text/event-stream")
        return JSONResponse(self._reply(events[0] if "error" in events[0] else task("working")))

    def _store(self, event):
        """As the SDKs do, a status that is replaced leaves its message in the history."""
        kind = event.get("kind") if isinstance(event, dict) else None
        if kind in ("message", "status-update") and "message" in self._status:
            self._history.append(self._status["message"])
            self._status = {"state": self._status["state"]}
        if kind == "message":
            self._history.append(event)
        elif kind == "status-update":
            self._status = event["status"]
        elif kind == "artifact-update":
            chunk = event["artifact"]
            earlier = self._artifacts.get(chunk["artifactId"]) if event.get("append") else None
            parts = [*(earlier["parts"] if earlier else ()), *chunk["parts"]]
            self._artifacts[chunk["artifactId"]] = {**chunk, "parts": parts}

    def _snapshot(self, params):
        history = self._history[-params.get("historyLength", 0) :]
        return {"kind": "task", "status": self._status, "history": history, "artifacts": [*self._artifacts.values()]}

    def _reply(self, event):
        if "error" in event:
            return {"jsonrpc": "2.0", "id": 1, **event}
        kind = event["kind"]
        ids = {"id" if kind == "task" or self.version == "0.1" else "taskId": self.task_id, "contextId": "c"}
        result = self._spelled({**ids, **event})
        if self.version == "1.0":
            result = {kind.replace("-update", "Update"): result}
        elif self.version == "0.1" and kind == "artifact-update":
            result["artifact"] |= {flag: result.pop(flag, None) for flag in ("append", "lastChunk")}
        return {"jsonrpc": "2.0", "id": 1, "result": result}

    def _spelled(self, value, key=None):
        if isinstance(value, list):
            return [self._spelled(each, key) for each in value]
        if self.version == "1.0" and key in ("state", "role"):
            prefix = "TASK_STATE_" if key == "state" else "ROLE_"
            return prefix + value.upper().replace("-", "_").removeprefix(prefix)
        if not isinstance(value, dict) or key in ("data", "metadata"):
            return value
        spelled = {name: self._spelled(each, name) for name, each in value.items() if each is not None}
        if self.version != "0.3":
            spelled.pop("kind", None)
        if key == "parts" and self.version != "1.0":
            if "raw" in value:
                spelled = {
                    "file": {"bytes": value["raw"], "mimeType": value["mediaType"], "name": value.get("filename")}
                }
            spelled["kind" if self.version == "0.3" else "type"] = next(iter(spelled))
        return spelled


def _identified(event):
    if isinstance(event, bytes):
        return event
    if event.get("kind") == "message":
        return {"messageId": str(uuid.uuid4()), **event}
    if "message" in event.get("status", ()):
        return {**event, "status": {**event["status"], "message": _identified(event["status"]["message"])}}
    return event
