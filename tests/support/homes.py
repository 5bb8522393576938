"""Homes for tests, and a real `isthmus serve` on one.

home = write_home(tmp_path, {"echo": python_card("echo"), "ask": claude_card(model)}, policies={...}, settings={...})
with Server(home, env={"TEST_MODEL_KEY": model.key}) as server:
    httpx2.post(f"{server.url}/a2a/echo/", headers=server.headers("alice"), ...)
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from isthmus.adapters.store.tokens import TokenRows
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.tokens import Tokens
from isthmus.wiring.files import load_home
from isthmus.wiring.store import connected, location

AGENTS = Path(__file__).with_name("agents.py")
ISTHMUS = [sys.executable, "-P", "-m", "isthmus"]


def python_card(function, file=AGENTS, **keys):
    return {"kind": "python", "description": f"The {function} agent.", "entry": f"{file}:{function}", **keys}


def claude_card(model, /, system="Be helpful.", **keys):
    card = {"kind": "claude", "description": "A model.", "model": "claude-sonnet-5-6", "system": system}
    return {**card, "base_url": model.url, "api_key_env": "TEST_MODEL_KEY", **keys}


def write_home(path, cards=(), policies=(), settings=None):
    """Each file is given as text, or as data to be written out. It may be called again to edit the home."""
    files = {f"cards/{name}.yaml": card for name, card in dict(cards).items()}
    files |= {f"policies/{name}.yaml": policy for name, policy in dict(policies).items()}
    files |= {"isthmus.yaml": settings} if settings else {}
    (path / "cards").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(
            content if isinstance(content, str) else json.dumps(content, indent=1), encoding="utf-8"
        )
    return path


def isthmus(home, *arguments, env=None, input=None, timeout=90):
    """Runs one command to its end."""
    command, environment = [*ISTHMUS, *map(str, arguments)], {**os.environ, "ISTHMUS_HOME": str(home), **(env or {})}
    return subprocess.run(
        command, env=environment, input=input or "", capture_output=True, encoding="utf-8", timeout=timeout
    )


def eventually(probe, seconds=30):
    """Polls until `probe` returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value


class Server:
    def __init__(self, home, *arguments, env=None, port=0, command=ISTHMUS):
        self.home, self.env, self.port = home, env or {}, port
        self._command, self._arguments = command, arguments
        self._tokens = {}

    def launch(self):
        """Starts the process without waiting for it, for a test in which it may die before it serves."""
        self._output = self.home / f".output-{id(self)}-{time.monotonic_ns()}"
        command = [*self._command, "serve", "--home", self.home, "--port", self.port, *self._arguments]
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [*map(str, command)],
                env={**os.environ, **self.env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def start(self):
        """It can be started again after `stop` or `kill`, on the same port."""
        self.launch()

        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r"is serving .* on (http://\S+:(\d+))\n", self.log)

        try:
            found = eventually(announced, 90)
        except BaseException:
            self.kill()
            raise
        self.url, self.port = found[1], int(found[2])
        return self

    @property
    def log(self):
        """All that it has printed."""
        return self._output.read_text(encoding="utf-8")

    def token(self, caller="alice", *options):
        """Made once for each caller and `isthmus token create` options. Without any, no process need be started."""
        if (caller, options) not in self._tokens:
            if options:
                made = isthmus(self.home, "token", "create", caller, *options, env=self.env)
                assert made.returncode == 0, made.stderr
                self._tokens[caller, options] = made.stdout.strip()
            else:
                with ThreadPoolExecutor(1) as thread:
                    self._tokens[caller, options] = thread.submit(asyncio.run, self._create_token(caller)).result()
        return self._tokens[caller, options]

    async def _create_token(self, caller):
        where = self.env.get("ISTHMUS_DATABASE") or location(load_home(self.home, settings_only=True))
        async with connected(where) as database:
            return await Tokens(TokenRows(database)).create(Caller(caller))

    def headers(self, caller="alice", *options):
        return {"Authorization": f"Bearer {self.token(caller, *options)}"}

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
