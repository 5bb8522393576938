"""What a stored home talks to: a model, an A2A agent, an MCP server and a webhook receiver, all on loopback.

A task's message is its name, such as `claude-question`. Every answer follows from the request alone, so a server that
has just started can go on with work that another began. While a home is being written, the work of each `-cut` task
stops in mid-step.
"""

import json
import os
import re
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from tests.support.mcp_remote import McpRemote
from tests.support.model_server import Hang, ModelServer, Say, Use
from tests.support.remotes import Remote
from tests.support.webhook_receiver import Hook, Receiver

QUESTION = "What is your name?"
_NAME = re.compile(r"(?:claude|conversation)-[a-z]+")
_FOREIGN = ("ANTHROPIC_", "OPENAI_", "AWS_", "AZURE_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "ISTHMUS_", "OTEL_")


@contextmanager
def own_environment():
    """Without the variables that could lead a command to a real model, cloud, collector or database."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(_FOREIGN)]:
            if not name.startswith("ISTHMUS_TEST_"):
                patch.delenv(name)
        yield


def _position(request):
    """The task's name, the card that asks, and how many replies it has had."""
    card = re.search(r"You are the (\w+)\.", request.system)[1]
    replies = sum(message["role"] == "assistant" for message in request.messages)
    return _NAME.search(json.dumps(request.messages))[0], card, replies


class Surroundings(ExitStack):
    def __init__(self, folder, database, now, *, writing=False):
        """`now` is the Unix time at which the gateway's clock starts."""
        super().__init__()
        self._folder, self._database, self._now, self._writing = folder, database, now, writing
        self._effects = folder / "effects"

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(own_environment())
            self.model = stack.enter_context(ModelServer())
            self.a2a = stack.enter_context(Remote(app=self._a2a_agent))
            self.mcp = stack.enter_context(McpRemote(self._folder / "mcp", "http"))
            receiver = stack.enter_context(Receiver())
            self.push(stack.pop_all())
        self.model.respond = self._model_reply
        self.hook = receiver.hooks["/hook"] = Hook(f"http://127.0.0.1:{receiver.server_port}/hook", ())
        if self._writing:
            self.hook.otherwise = 503
        else:
            self.mcp.release("mcp-cut")
            self.mcp.release("mcp-unsafe")
        self._effects.touch()
        self.addresses = {
            "http://a2a.invalid": self.a2a.url,
            "http://mcp.invalid/mcp": self.mcp.url,
            "http://webhook.invalid/hook": self.hook.url,
        }
        """Each address as it is kept in the repository, and as it is now."""
        self.shift = int(self._now - time.time())
        clock = str(Path(__file__).with_name("clock"))
        self.env = {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": self.model.key,
            "ISTHMUS_DATABASE": self._database or "",
            "PYTHONPATH": os.pathsep.join(filter(None, (clock, os.environ.get("PYTHONPATH")))),
            "TEST_CLOCK_SHIFT": str(self.shift),
            "TEST_EFFECTS": str(self._effects),
            "TEST_WRITING": "yes" if self._writing else "",
        }
        return self

    def work(self, name):
        """All that has been done here for a task, sorted: `python` effects, model calls and calls to the remotes."""
        done = [line.split() for line in self._effects.read_text().split("\n")[:-1]]
        done += [(task, f"{card}:{replies}") for task, card, replies in map(_position, list(self.model.requests))]
        done += [(call["text"], call["tool"]) for call in self.mcp.events("called")]
        for seen in self.a2a.requests("send"):
            message = seen.body["params"]["message"]
            done.append((message["taskId"], "reply") if "taskId" in message else (message["parts"][0]["text"], "send"))
        return sorted(what for task, what in done if task == name)

    def _model_reply(self, request):
        name, card, replies = _position(request)
        if card != "closer" and replies == 0:
            if card == "opener":
                return Use(("task_scratchpad_write", {"title": "Plan", "text": "Three arches."}))
            # The model server refuses a signed thought once the prompt or the tools before it have changed.
            return Use(("note", {"message": name}), thinking="I should note this.")
        if card == "opener":
            return Say("I propose a bridge.")
        if replies == (card == "assistant"):
            if name.endswith("-question"):
                return Use(("task_ask_caller", {"question": QUESTION}))
            if name.endswith("-cut") and self._writing:
                return Hang("So far")
            if name == "claude-approval":
                return Use(("held", {"message": name}))
            if name == "claude-finished":
                return Use(("task_remember", {"title": "Colour", "text": "turquoise"}))
        heard = re.findall("bridge|noted|allowed|Ada|turquoise", json.dumps(request.messages))
        return Say(f"Heard: {' '.join(dict.fromkeys(heard))}")

    async def _a2a_agent(self, scope, receive, send):
        """An A2A 0.3 agent that does not stream. A task's id is its first message."""
        request = Request(scope, receive)
        if request.method == "GET":
            card = {"name": "Remote", "description": "A remote agent.", "version": "1", "protocolVersion": "0.3.0"}
            body = card | {"url": f"{self.a2a.url}/", "capabilities": {"streaming": False}, "skills": []}
        else:
            call = await request.json()
            body = {"jsonrpc": "2.0", "id": call["id"], "result": self._a2a_task(call["params"])}
        await JSONResponse(body)(scope, receive, send)

    def _a2a_task(self, params):
        message = params.get("message", {})
        text = message["parts"][0]["text"] if message else None
        name = params.get("id") or message.get("taskId") or text
        task = {"kind": "task", "id": name, "contextId": message.get("contextId") or f"context-of-{name}"}

        def unfinished(state, note):
            said = {"role": "agent", "messageId": state, "parts": [{"kind": "text", "text": note}]}
            return task | {"status": {"state": state, "message": said}}

        if name.endswith("-question") and "taskId" not in message:
            return unfinished("input-required", QUESTION)
        if name.endswith("-cut") and self._writing:
            return unfinished("working", "Halfway there.")
        parts = [{"kind": "text", "text": f"{text or name} in {task['contextId']}"}]
        return task | {"status": {"state": "completed"}, "artifacts": [{"artifactId": "a", "parts": parts}]}
