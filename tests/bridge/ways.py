"""Each way into the gateway, behind the same few calls.

A message is a list of text, data (a dict) and `Attachment`s.
"""

import base64
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import httpx2
from anyio.from_thread import start_blocking_portal

from tests.support.a2a_dialects import DIALECTS, Dialect, content, state
from tests.support.homes import eventually
from tests.support.mcp_clients import REVISIONS, connected

WAYS = [
    *(f"a2a {dialect}" for dialect in DIALECTS),
    *(f"mcp {via} {revision}" for via in ("http", "stdio") for revision in REVISIONS),
]
PATIENCE = 90


class Attachment(NamedTuple):
    name: str
    media_type: str
    content: bytes


class Seen(NamedTuple):
    """A task as its caller sees it."""

    id: str
    state: str
    text: str
    """The answer, question or reason."""
    data: list
    files: list
    """Each is its media type and content."""


class _Dialect(Dialect):
    def part(self, value):
        if not isinstance(value, Attachment):
            return super().part(value)
        part = super().part(value.content)
        if self.new:
            return part | {"filename": value.name, "mediaType": value.media_type}
        return part | {"file": part["file"] | {"name": value.name, "mimeType": value.media_type}}


class A2A:
    def __init__(self, dialect, http):
        self._dialect, self._http = dialect, http
        self.canceled = "failed" if dialect == "plain" else "canceled"
        """Plain clients know no other way for a task to end badly."""

    def run(self, agent, message):
        return self._seen(self._speak(agent).send(*self._addressed(agent, message)))

    def reply(self, agent, task, text):
        return self._seen(self._speak(agent).send(text, task=task))

    def start(self, agent, message, progress=None):
        """Leaves the task working, once `progress` has been reported, and returns its id."""
        with self._speak(agent).stream(*self._addressed(agent, message)) as events:
            event = next(events)
            task = event["id"]
            while progress and progress not in _note(event):
                event = next(events, None)
                assert event, "the stream ended without the progress"
        return task

    def look(self, agent, task):
        return self._seen(self._speak(agent).get(task))

    def cancel(self, agent, task):
        return self._seen(self._speak(agent).cancel(task))

    def offers(self, agent):
        return self._http.get(f"/a2a/{agent.partition('.')[0]}/.well-known/agent-card.json").is_success

    def _speak(self, agent):
        return _Dialect(self._dialect, self._http, agent.partition(".")[0])

    def _addressed(self, agent, message):
        tool = agent.partition(".")[2]
        return [{"tool": tool, "arguments": message[0]}] if tool else message

    def _seen(self, task):
        values = content({"artifacts": [{"parts": _carried(task)}]})
        types = [part.get("file", part).get("mimeType", part.get("mediaType")) for part in _carried(task)]
        text = task["artifacts"][0]["parts"][0].get("text") if state(task) == "completed" else _note(task)
        files = [(kind, value) for kind, value in zip(types, values, strict=True) if isinstance(value, bytes)]
        return Seen(task["id"], state(task), text, [value for value in values if isinstance(value, dict)], files)


def _note(task):
    holder = task["status"] if isinstance(task.get("status"), dict) else task
    return "".join(part.get("text", "") for part in holder.get("message", {}).get("parts", ()))


def _carried(task):
    parts = (part for artifact in task.get("artifacts", ()) for part in artifact["parts"])
    return [part for part in parts if not part.get("file", part).keys() & {"url", "uri"}]


class Mcp:
    canceled = "canceled"

    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def run(self, agent, message):
        return self._settled(self._call(*self._addressed(agent, message)))

    def reply(self, agent, task, text):
        return self._settled(self._call("task_reply", {"task_id": task, "message": text}))

    def start(self, agent, message, progress=None):
        heard = []

        async def hear(done, total, message):
            heard.append(message)

        seen = self._call(*self._addressed(agent, message), progress_callback=hear)
        assert seen.state == "working", seen

        def reported():
            # What is reported between two calls is in the next one's result instead.
            later = "" if progress in str(heard) else self._call("task_wait", {"task_id": seen.id}).text
            return progress in f"{heard} {later}"

        assert not progress or eventually(reported, PATIENCE)
        return seen.id

    def look(self, agent, task):
        return self._call("task_wait", {"task_id": task})

    def cancel(self, agent, task):
        return self._call("task_cancel", {"task_id": task})

    def offers(self, agent):
        listed = self._portal.call(partial(self._client.list_tools, cache_mode="bypass"))
        return agent.replace(".", "__") in [tool.name for tool in listed.tools]

    def _settled(self, seen):
        return seen if seen.state != "working" else settled(self, None, seen.id)

    def _addressed(self, agent, message):
        if "." in agent:
            return agent.replace(".", "__"), message[0]
        arguments = {}
        for value in message:
            if isinstance(value, Attachment):
                arguments["files"] = [{"name": value.name, "base64": base64.b64encode(value.content).decode()}]
            else:
                arguments["message" if isinstance(value, str) else "data"] = value
        return agent, arguments

    def _call(self, tool, arguments, **options):
        result = self._portal.call(partial(self._client.call_tool, tool, arguments, **options))
        shown = result.structured_content
        assert "task_id" in shown, shown
        assert result.is_error == (shown["state"] in ("failed", "rejected", "canceled") and tool != "task_cancel")
        assert shown["text"] in result.content[0].text
        files = [_file(block) for block in result.content if block.type in ("image", "audio", "resource")]
        return Seen(shown["task_id"], shown["state"], shown["text"], [shown["data"]], files)


def _file(block):
    if block.type != "resource":
        return block.mime_type, base64.b64decode(block.data)
    held = block.resource
    return held.mime_type, base64.b64decode(held.blob) if hasattr(held, "blob") else held.text.encode()


def settled(way, agent, task):
    return eventually(lambda: (seen := way.look(agent, task)).state != "working" and seen, PATIENCE)


@contextmanager
def opened(server, name):
    protocol, *details = name.split()
    if protocol == "a2a":
        with httpx2.Client(base_url=server.url, headers=server.headers(), timeout=PATIENCE, trust_env=False) as http:
            yield A2A(*details, http)
    else:
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(connected(server, *details)) as client,
        ):
            yield Mcp(portal, client)
