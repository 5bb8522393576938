"""The lightest A2A agent that the gateways will talk to: it answers "echo: TEXT", in 1.0 or 0.3, and does not stream.

uvicorn benchmarks.light_agent:app
"""

import uuid

import msgspec


def card(url):
    skill = {"id": "echo", "name": "Echo", "description": "Echoes.", "tags": ["echo"]}
    return {
        "name": "up",
        "description": "Echoes.",
        "version": "1",
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": False},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [skill],
    }


def answer(request):
    text = f"echo: {request['params']['message']['parts'][0]['text']}"
    task = {"id": uuid.uuid4().hex, "contextId": uuid.uuid4().hex}
    if request["method"] == "SendMessage":
        artifacts = [{"artifactId": "a", "parts": [{"text": text}]}]
        result = {"task": {**task, "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": artifacts}}
    else:
        artifacts = [{"artifactId": "a", "parts": [{"kind": "text", "text": text}]}]
        result = {**task, "kind": "task", "status": {"state": "completed"}, "artifacts": artifacts}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


async def app(scope, receive, send):
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body")
    reply = answer(msgspec.json.decode(body)) if body else card("http://{}:{}/".format(*scope["server"]))
    encoded = msgspec.json.encode(reply)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(encoded))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": encoded})
