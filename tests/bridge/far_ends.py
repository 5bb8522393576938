"""Each kind of agent: how it is told what to do, and how a test sees what reached it.

The methods that give an order return the agent to call and the message for it.
"""

import base64
import json
import re
from pathlib import Path

from tests.support.model_server import Fail, Say, Use
from tests.support.orders import FAILURE, PROGRESS, QUESTION, order_in


class Obedient:
    """An agent that carries out `orders`: a function, a remote agent, or a conversation of them."""

    progress, failure = PROGRESS, FAILURE

    def __init__(self, name):
        self.name = name

    def answer(self):
        return self.name, ["do:answer"]

    def ask(self):
        return self.name, ["do:ask"]

    def fail(self):
        return self.name, ["do:fail"]

    def work(self, gate):
        return self.name, [f"do:wait({gate})"]

    def report(self, gate):
        return self.work(gate)

    def echo(self, *values):
        return self.name, list(values)

    def started(self, gate):
        return Path(f"{gate}.started").exists()

    def release(self, gate):
        gate.touch()

    def canceled(self, gate):
        return Path(f"{gate}.canceled").exists()

    def carried(self, seen, file):
        return (file.media_type, file.content) in seen.files


class Model(Obedient):
    """A `claude` card, with the model server playing the model."""

    failure = "400"

    def __init__(self, name, server):
        super().__init__(name)
        self._server, server.respond = server, self._respond

    def _respond(self, request):
        verb, argument = order_in(request.texts[0])
        if request.tool_results:
            return Say(f"Hello, {_unmarked(request.tool_results[0])}." if verb == "ask" else "Released.")
        if verb == "wait":
            return Say("Released. At last.", hold=_Gate(argument))
        if request.output_schema or "fits this JSON Schema" in request.system:
            return Say(json.loads(re.search(r"{.*}", request.last_text)[0]))
        return {
            "answer": Say("Forty-two."),
            "ask": Use(("task_ask_caller", {"question": QUESTION})),
            "fail": Fail(400, FAILURE),
            "delegate": Use(("python", {"message": f"do:wait({argument})"})),
            "echo": Say(_unmarked(request.last_text)),
        }[verb]

    def report(self, gate):
        """A model's progress is that of the tools that it calls."""
        return self.name, [f"do:delegate({gate})"]

    def echo(self, *values):
        return f"{self.name}-data" if isinstance(values[-1], dict) else self.name, list(values)

    def started(self, gate):
        return [request for request in self._server.requests if f"({gate})" in request.texts[0]]

    def canceled(self, gate):
        return self.started(gate)[0].abandoned

    def carried(self, seen, file):
        """A model cannot send a file back, so it is enough that it was shown this one."""
        encoded = base64.b64encode(file.content).decode()
        blocks = [block for request in self._server.requests for block in request.messages[0]["content"]]
        source = {"type": "base64", "media_type": file.media_type, "data": encoded}
        return any(block.get("source") == source for block in blocks)


class _Gate:
    def __init__(self, path):
        self.is_set = Path(path).exists


def _unmarked(text):
    return re.sub(r"</?isthmus-data[^>]*>", "", text).strip()


class Tools(Obedient):
    """An `mcp` card."""

    progress = "working"

    def __init__(self, name, remote):
        super().__init__(name)
        self._remote = remote

    def _tool(self, tool, **arguments):
        return f"{self.name}.{tool}", [arguments]

    def answer(self):
        return self._tool("echo", text="Forty-two.")

    def ask(self):
        return self._tool("ask", text=QUESTION)

    def fail(self):
        return self._tool("fail", text=FAILURE)

    def work(self, gate):
        return self._tool("work", text=gate.name)

    def echo(self, text, value=None):
        """A tool takes a file only as one of its arguments, and gives it back as content."""
        if value is None:
            return self._tool("echo", text=text)
        if isinstance(value, dict):
            return self._tool("mirror", **value)
        encoded, typed = base64.b64encode(value.content).decode(), {"mimeType": value.media_type}
        image = {"type": "image", "data": encoded, **typed}
        resource = {"type": "resource", "resource": {"uri": f"test://files/{value.name}", "blob": encoded, **typed}}
        return self._tool("content", blocks=[image if value.media_type.startswith("image/") else resource])

    def started(self, gate):
        return self._remote.events("called", text=gate.name)

    def release(self, gate):
        self._remote.release(gate.name)

    def canceled(self, gate):
        return self._remote.events("canceled", text=gate.name)
