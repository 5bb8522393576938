"""A remote that answers with as much as it is asked for, over A2A and over MCP, and the agents of `neighbours`."""

import base64
import json
import random
import time

from isthmus import Run

SENTENCE = "Revenue rose in the third quarter, and margins held. "
TOOLS = 5000


def rows(size):
    return [{"id": 1_000_000 + number, "note": f"Sale {number:07} closed."} for number in range(size // 49)]


def part(kind, size):
    """An A2A 1.0 part of about `size` bytes."""
    if kind == "text":
        return {"text": SENTENCE * (size // len(SENTENCE))}
    if kind == "data":
        return {"data": {"rows": rows(size)}}
    if kind == "marks":
        return {"text": "a" + "\u0301" * (size // 12) + "\u0316" * (size // 12)}
    if kind == "keys":
        return {"data": {f"{number:06x}": 0 for number in range(size // 13)}}
    if kind == "tiny":
        return {"data": {"rows": [[]] * (size // 4)}}
    return {"raw": base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode(), "filename": "a.bin"}


async def accept(run: Run):
    return "accepted"


async def block(run: Run):
    await run.step("wait", time.sleep, 2)
    return "accepted"


def _tool(number):
    schema = {"type": "object", "properties": {"message": {"type": "string"}, f"option_{number}": {"type": "integer"}}}
    schema["required"] = ["message"]
    return {"name": f"tool_{number}", "description": f"Report {number}. {SENTENCE * 4}", "inputSchema": schema}


def _result(path, method, params):
    match method:
        case "SendMessage":
            kind, size = params["message"]["parts"][0]["text"].split()
            artifact = {"artifactId": "a", "parts": [part(kind, int(size))]}
            return {"task": {"id": "t", "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [artifact]}}
        case "initialize":
            about = {"name": "bulky", "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list":
            return {"tools": [_tool(number) for number in range(TOOLS if path == "/many" else 1)]}
        case "tools/call":
            kind, size = params["arguments"]["message"].split()
            made = part(kind, int(size))
            if kind == "text":
                return {"content": [{"type": "text", **made}]}
            return {"content": [], "structuredContent": made["data"]}
    return None


async def app(scope, receive, send):
    body, more, status = b"", True, 200
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body")
    if scope["method"] != "POST":
        url = f"http://127.0.0.1:{scope['server'][1]}/"
        interface = {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        reply = {"name": "bulky", "description": "Says much.", "supportedInterfaces": [interface]}
        status = 405 if scope["path"] in ("/one", "/many") else 200
    elif "id" not in (request := json.loads(body)):
        reply, status = {}, 202
    else:
        result = _result(scope["path"], request["method"], request.get("params"))
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        reply = {"jsonrpc": "2.0", "id": request["id"], **outcome}
    await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": json.dumps(reply).encode()})
