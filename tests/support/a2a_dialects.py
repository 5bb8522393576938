"""Each way of speaking A2A, spelled out over plain HTTP so that it shares nothing with the codecs."""

import base64
import json
import uuid
from contextlib import contextmanager
from itertools import chain

DIALECTS = ("0.1", "plain", "0.3", "1.0", "rest")
_METHODS = {
    "send": ("tasks/send", "message/send", "SendMessage"),
    "stream": ("tasks/sendSubscribe", "message/stream", "SendStreamingMessage"),
    "get": ("tasks/get", "tasks/get", "GetTask"),
    "cancel": ("tasks/cancel", "tasks/cancel", "CancelTask"),
    "subscribe": ("tasks/resubscribe", "tasks/resubscribe", "SubscribeToTask"),
}
_PATHS = {
    "plain": {
        "send": ("POST", "tasks/send"),
        "stream": ("POST", "tasks/sendSubscribe"),
        "get": ("GET", "tasks/{id}"),
        "cancel": ("POST", "tasks/{id}/cancel"),
    },
    "rest": {
        "send": ("POST", "rest/message:send"),
        "stream": ("POST", "rest/message:stream"),
        "get": ("GET", "rest/tasks/{id}"),
        "cancel": ("POST", "rest/tasks/{id}:cancel"),
        "subscribe": ("POST", "rest/tasks/{id}:subscribe"),
    },
}


class Refused(Exception):
    def __init__(self, response, body):
        super().__init__(body["error"]["message"])
        self.response, self.status, self.code, self.body = response, response.status_code, body["error"]["code"], body


def rpc(http, path, method, params=None):
    return result(http.post(path, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}))


def result(response):
    body = response.json()
    if "error" in body:
        raise Refused(response, body)
    assert response.status_code == 200
    return unwrapped(body)


def unwrapped(body):
    body = body["result"] if "jsonrpc" in body and "result" in body else body
    wrapper = next((key for key in ("task", "statusUpdate", "artifactUpdate") if key in (body or ())), None)
    return body[wrapper] if wrapper else body


def state(task):
    """Of a task or an event, as 0.3 spells it."""
    status = task.get("status", "")
    word = status if isinstance(status, str) else status["state"]
    return word.removeprefix("TASK_STATE_").lower().replace("_", "-")


def note(task):
    """The text of the status message."""
    holder = task["status"] if isinstance(task.get("status"), dict) else task
    return "".join(part["text"] for part in holder.get("message", {}).get("parts", ()))


def content(task):
    """What the artifacts of a task or an event hold: text, data, or a file's bytes."""
    artifacts = [task["artifact"]] if "artifact" in task else task.get("artifacts", ())
    return [_content(part) for artifact in artifacts for part in artifact["parts"]]


def _content(part):
    if "raw" in part or "file" in part:
        return base64.b64decode(part.get("raw") or part["file"]["bytes"])
    return part["text"] if "text" in part else part["data"]


class Dialect:
    def __init__(self, name, http, agent=None):
        self.name, self.http = name, http
        self.path = f"/a2a/{agent}/" if agent else "/"
        self.old, self.new = name in ("0.1", "plain"), name in ("1.0", "rest")

    def part(self, value):
        if isinstance(value, bytes):
            encoded = base64.b64encode(value).decode()
            if self.new:
                return {"raw": encoded, "filename": "a.txt", "mediaType": "text/plain"}
            kind, value = "file", {"bytes": encoded, "name": "a.txt", "mimeType": "text/plain"}
        else:
            kind = "text" if isinstance(value, str) else "data"
        return {kind: value} | ({} if self.new else {"type" if self.old else "kind": kind})

    def params(self, *values, task=None, context=None, message_id=None, wait=True, push=None, **more):
        message = {"role": "ROLE_USER" if self.new else "user", "parts": [self.part(value) for value in values]}
        if self.old:
            return {"id": task, "sessionId": context, "message": message, "pushNotification": push} | more
        message |= {"messageId": message_id or str(uuid.uuid4()), "taskId": task, "contextId": context}
        if self.new:
            settings = {"returnImmediately": not wait, "taskPushNotificationConfig": push}
        else:
            settings = {"blocking": wait, "pushNotificationConfig": push}
        return {"message": message, "configuration": settings} | more

    def request(self, operation, params):
        headers = {"A2A-Version": "1.0"} if self.new else {}
        if self.name in _PATHS:
            method, path = _PATHS[self.name][operation]
            sent = {"json": params} if method == "POST" else {"params": params}
            return self.http.build_request(method, self.path + path.format(**params), headers=headers, **sent)
        method = _METHODS[operation][("0.1", "0.3", "1.0").index(self.name)]
        body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
        return self.http.build_request("POST", self.path, json=body, headers=headers)

    def call(self, operation, params):
        return result(self.http.send(self.request(operation, params)))

    def send(self, *values, **options):
        return self.call("send", self.params(*values, **options))

    def start(self, *values, **options):
        """Returns the task's id without waiting, which before 0.2 only a stream can do."""
        with self.stream(*values, **options) as events:
            return next(events)["id"]

    def get(self, task, **more):
        return self.call("get", {"id": task} | more)

    def cancel(self, task):
        return self.call("cancel", {"id": task})

    def stream(self, *values, **options):
        return self._events("stream", self.params(*values, **options))

    def subscribe(self, task):
        return self._events("subscribe", {"id": task})

    @contextmanager
    def _events(self, operation, params):
        response = self.http.send(self.request(operation, params), stream=True)
        try:
            if not response.headers["content-type"].startswith("text/event-stream"):
                raise Refused(response, json.loads(response.read()))
            events = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
            if "error" in (first := next(events)):
                raise Refused(response, first)
            yield map(unwrapped, chain([first], events))
        finally:
            response.close()
