"""Other people's clients, each at a pinned version in an environment of its own. Their programs are in clients/."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.a2a_dialects import content, unwrapped
from tests.support.homes import eventually
from tests.support.outside import node_environment, node_folder, program, python_environment, slow_install

pytestmark = slow_install
CLIENTS = Path(__file__).with_name("clients")
ECHOED = ["héllo", {"n": 42}, "AAE="]


def seen_by(server, *command, env=os.environ, **options):
    environment = {**env, "AUTHORIZATION": server.headers()["Authorization"]}
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=150, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def check_whole_exchange(seen, hook):
    assert 'There is no task "none".' in seen.pop("missing")
    assert seen == {"echo": ECHOED, "question": "What is your name?", "answer": "Hello, Ada.", "canceled": True}
    eventually(lambda: hook.posts and content(unwrapped(hook.posts[-1].body)) == ["Hello, Ada."])


def test_fasta2a(server):
    python = python_environment("fasta2a==0.2.6", "httpx==0.28.1")
    assert seen_by(server, python, CLIENTS / "with_fasta2a.py", server.url) == {"echo": ECHOED, "missing": -32001}


def test_python_a2a(server):
    assert seen_by(server, python_environment("python-a2a==0.5.10"), CLIENTS / "with_python_a2a.py", server.url) == {
        "card": "echo",
        "answers": ["héllo", "again"],
        "states": ["input-required", "input-required", "canceled"],
    }


@pytest.mark.parametrize("version", ["0.2.16", "0.3.26"])
def test_older_python_sdks(server, receiver, version):
    python, hook = python_environment(f"a2a-sdk=={version}"), receiver.hook()
    check_whole_exchange(seen_by(server, python, CLIENTS / "with_old_sdk.py", server.url, hook.url), hook)


@pytest.mark.parametrize(("version", "binding"), [("0.3.14", "json-rpc"), ("1.3.0", "json-rpc"), ("1.3.0", "rest")])
def test_javascript_sdks(server, receiver, version, binding):
    folder, hook = node_folder(f"@a2a-js/sdk@{version}"), receiver.hook()
    command = [program("node"), "--input-type=module", "-", server.url, hook.url, binding]
    source = (CLIENTS / "with_js_sdk.mjs").read_text(encoding="utf-8")
    check_whole_exchange(seen_by(server, *command, env=node_environment(), cwd=folder, input=source), hook)
