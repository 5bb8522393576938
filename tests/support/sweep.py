"""A well-formed request for every route, method, RPC method and MCP tool, aimed at one caller's tasks."""

import re
from base64 import b64encode
from typing import NamedTuple
from urllib.parse import urlencode
from uuid import uuid4

from isthmus.adapters.a2a.wire.versions import CODECS
from isthmus.adapters.mcp.server.tools import TASK_TOOLS
from tests.support.homes import python_card
from tests.support.oauth import CHALLENGE, VERIFIER, bearer

PRIVATE = "the-private-words"
CARDS = {"echo": python_card("echo"), "asker": python_card("asker"), "held": python_card("echo")}
POLICIES = {"held": {"match": {"agents": ["held"]}, "approval": {"when": "always"}}}
SETTINGS = {"webhooks": {"allow_private": ["127.0.0.1"]}, "a2a": {"default_agent": "asker"}, "mcp": {"wait_seconds": 1}}
MCP_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}},
}


class Target(NamedTuple):
    agent: str
    task: str
    context: str
    approval: str
    webhook: str
    """A URL on the test's own server."""


class Probe(NamedTuple):
    route: str
    method: str
    path: str
    headers: dict
    json: object = None
    form: object = None


async def target_of(http, token, agent, webhook):
    """A paused task with a file and a webhook. Each has `PRIVATE` in it."""
    parts = [{"text": PRIVATE}, {"raw": b64encode(PRIVATE.encode()).decode(), "filename": f"{PRIVATE}.txt"}]
    headers, message = {**bearer(token), "A2A-Version": "1.0"}, {"role": "ROLE_USER", "parts": parts}
    sent = await http.post(
        f"/a2a/{agent}/rest/message:send", json={"message": {**message, "messageId": uuid4().hex}}, headers=headers
    )
    task = sent.json()["task"]
    hook = {"id": "hook", "url": f"{webhook}/{PRIVATE}"}
    added = await http.post(f"/a2a/{agent}/rest/tasks/{task['id']}/pushNotificationConfigs", json=hook, headers=headers)
    assert added.is_success, added.text
    return Target(agent, task["id"], task["contextId"], task["metadata"].get("approval_id", "none"), webhook)


def probes(routes, target, csrf="", client_id="none"):
    for route in routes:
        path = _filled(route.path, target)
        for method in sorted(route.methods or ["GET", "POST", "DELETE"]):
            headers = {"A2A-Version": "1.0"} if "/rest/" in path else {}
            if method != "POST":
                query = _oauth_form(target, client_id) if path.startswith("/oauth/") else {"contextId": target.context}
                yield Probe(route.path, method, path, headers, form=query)
            elif path.startswith("/mcp"):
                yield from (Probe(route.path, method, path, *call) for call in _mcp_calls(target))
            elif route.path in ("/", "/a2a/{agent}", "/a2a/{agent}/"):
                yield from (Probe(route.path, method, path, *call) for call in _a2a_calls(target))
            elif path == "/oauth/register":
                yield Probe(route.path, method, path, {}, {"client_name": "Desk", "redirect_uris": [target.webhook]})
            elif path.startswith("/oauth/"):
                yield Probe(route.path, method, path, {}, form={**_oauth_form(target, client_id), "csrf": csrf})
            elif path.startswith("/console"):
                form = {"message": "Hi", "decision": "approved", "data": "{}", "grant": "1", "max_cost_usd": "0.1"}
                yield Probe(route.path, method, path, {}, form={**form, "csrf": csrf})
            elif path.startswith("/approvals"):
                yield Probe(route.path, method, path, {}, {"note": "Fine.", "grant": 1})
            else:
                yield Probe(route.path, method, path, headers, _params(target, "1.0" if headers else "0.1", path))


def _filled(pattern, target):
    identifier = target.approval if "approvals" in pattern else "hook" if "{taskId}" in pattern else target.task
    values = {"agent": target.agent, "name": target.agent, "id": identifier, "taskId": target.task, "rest": ""}
    values |= {"holder": "messages", "position": "0", "part": "1", "path": "embeddings"}
    return re.sub(r"\{(\w+)(?::\w+)?\}", lambda found: values[found[1]], pattern)


def _params(target, protocol_version, operation):
    hook = {"id": "hook", "url": target.webhook, "token": "t"}
    if "ushNotification" in operation:
        if protocol_version == "1.0":
            return {"taskId": target.task, **hook}
        ids = {"id": target.task, "taskId": target.task, "pushNotificationConfigId": "hook"}
        return {**ids, "pushNotificationConfig": hook}
    if protocol_version == "1.0":
        role, parts = "ROLE_USER", [{"text": "Hi"}, {"data": {"n": 1}}, {"raw": "aGk=", "mediaType": "text/plain"}]
    else:
        tag = "type" if protocol_version == "0.1" else "kind"
        contents = {"text": "Hi", "data": {"n": 1}, "file": {"name": "a.txt", "bytes": "aGk="}}
        role, parts = "user", [{tag: kind, kind: content} for kind, content in contents.items()]
    message = {"role": role, "parts": parts, "messageId": uuid4().hex, "taskId": target.task}
    more = {"contextId": target.context, "historyLength": 5, "pageSize": 5, "metadata": {"max_cost_usd": 0.1}}
    return {"id": target.task, "message": message, **more}


def _a2a_calls(target):
    for protocol_version in ("0.1", "0.3", "1.0"):
        for method in CODECS[protocol_version].methods:
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": _params(target, protocol_version, method)}
            yield ({"A2A-Version": "1.0"} if protocol_version == "1.0" else {}), body


def _mcp_calls(target):
    known = {"task_id": target.task, "message": "Hi", "data": {"n": 1}, "offset": 0}
    calls = [
        ("tools/call", {"name": name, "arguments": {key: known.get(key) for key in tool["inputSchema"]["properties"]}})
        for name, tool in TASK_TOOLS.items()
    ]
    arguments = {"message": "Hi", "context_id": target.context, "files": [{"name": "a.txt", "base64": "aGk="}]}
    calls += [("tools/call", {"name": "echo", "arguments": {**arguments, "data": {"n": 1}, "max_cost_usd": 0.1}})]
    calls += [(f"tasks/{verb}", {"taskId": target.task, "inputResponses": {}}) for verb in ("get", "update", "cancel")]
    calls += [("tools/list", {}), ("resources/list", {})]
    for method, params in calls:
        headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        headers |= {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method}
        headers |= {"Mcp-Name": name} if (name := params.get("name") or params.get("taskId")) else {}
        yield headers, {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": MCP_META}}


def _oauth_form(target, client_id):
    asked = {"response_type": "code", "client_id": client_id, "redirect_uri": target.webhook, "state": "s"}
    asked |= {"code_challenge": CHALLENGE, "code_challenge_method": "S256"}
    redeeming = {"grant_type": "authorization_code", "code": "c", "code_verifier": VERIFIER, "token": "t"}
    return {**asked, **redeeming, "next": "/console", "request": urlencode(asked), "decision": "allow"}
