"""The gateway's end of a worker's pipes."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.frameworks import OFFLINE

MAIN = Path(__file__).parents[3] / "adapters/frameworks/worker/main.py"


class Ending(dict):
    """A turn's last message. `events` has those before it."""

    events = ()

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def shown(self):
        """The streamed text of each model message."""
        texts = []
        for event in self.of("text"):
            texts.append(event["text"] if event["new"] else texts.pop() + event["text"])
        return texts

    @property
    def progress(self):
        return [event["text"] for event in self.of("progress")]

    def being(self, kind):
        assert self["type"] == kind, self.get("trace") or self.get("text")
        return self


class Worker:
    """A worker process, with `folder` as its home and nothing of this process's environment."""

    def __init__(self, python, folder, **variables):
        self.log = folder / "stderr"
        self.entry = None
        environment = {"PATH": os.defpath, "HOME": str(folder), **OFFLINE, **variables}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [python, MAIN], **pipes, stderr=log, env=environment, cwd=folder, start_new_session=True
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.stdout.close()
        self.process.wait()

    def send(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        return json.loads(line)

    def load(self, entry, *paths):
        self.send({"type": "load", "entry": str(entry), "paths": [str(path) for path in paths]})
        self.entry = entry
        return Ending(self.receive())

    def start(self, *parts, **fields):
        parts = [{"text": part} if isinstance(part, str) else part for part in parts]
        who = {"task_id": "task", "context_id": "context", "caller": "ivy"}
        rest = {"state": None, "history": [], "answer": None, "recover": False}
        self.send({"type": "turn", **who, "parts": parts, **rest, **fields})

    def turn(self, *parts, **fields):
        self.start(*parts, **fields)
        return self.finish()

    def finish(self):
        events = []
        while (message := self.receive())["type"] not in ("done", "question", "failed"):
            events.append(message)
            if message["type"] == "checkpoint":
                self.send({"type": "stored"})
        ending = Ending(message)
        ending.events = events
        return ending

    def answer(self, question, text, data=None):
        answer = {"text": text, "data": data, "approved": text == "yes"}
        return self.turn(state=question.being("question")["state"], answer=answer)
