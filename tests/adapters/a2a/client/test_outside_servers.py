"""Remotes on other people's older servers, each in an environment of its own."""

import os
import socket
import subprocess
from pathlib import Path

import httpx2
import pytest

from isthmus.gateway.tasks.parts import Data, File, Text
from tests.support import orders
from tests.support.core import ALICE, core, outcome, until
from tests.support.outside import python_environment, slow_install

pytestmark = [pytest.mark.anyio, slow_install]

SERVERS = [
    ("a2a-sdk==0.2.16", "with_old_sdk.py", "streaming"),
    ("a2a-sdk==0.2.16", "with_old_sdk.py", "polled"),
    ("a2a-sdk[http-server]==0.3.26", "with_old_sdk.py", "streaming"),
    ("a2a-sdk[http-server]==0.3.26", "with_old_sdk.py", "polled"),
    ("fasta2a==0.2.6", "with_fasta2a.py", "polled"),
]


@pytest.fixture
def url(package, script, mode):
    command = [python_environment(package, "uvicorn==0.35.0"), Path(__file__).with_name("servers") / script]
    environment = {**os.environ, "PYTHONPATH": str(Path(orders.__file__).parent)}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        process = subprocess.Popen([*command, str(descriptor), mode], env=environment, pass_fds=[descriptor])
    try:
        httpx2.get(f"{address}/.well-known/agent.json", timeout=120, trust_env=False).raise_for_status()
        yield address
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize(("package", "script", "mode"), SERVERS)
async def test_a_whole_exchange(url, package, mode, tmp_path):
    async with core(tmp_path, {"far": {"kind": "a2a", "description": "An old agent.", "url": url}}) as gateway:
        parts = [Text("héllo"), Data({"big": 2**53 + 1}), File("a.png", b"\x89PNG\xff\xfe", "image/png")]
        view = await gateway.run("far", *parts)
        assert (outcome(view), view.parts) == (("completed", "done"), parts), view.note
        assert (await gateway.run("far", "do:chunks")).parts == [Text("".join(orders.CHUNKS))]
        assert (await gateway.run("far", "do:status")).text == "Forty-two."

        view = await gateway.run("far", "do:ask")
        assert (view.task.state, view.note) == ("input-required", orders.QUESTION)
        assert (await gateway.reply(view, "Ada")).text == "Hello, Ada."

        view = await gateway.run("far", "do:fail")
        assert (outcome(view), view.note) == (("failed", "error"), f'"far" failed: {orders.FAILURE}')

        if (package, mode) == ("a2a-sdk==0.2.16", "polled"):
            return  # It always blocks, so it names a task only when there is nothing left to cancel.
        view = await gateway.start("far", f"do:wait({tmp_path / 'gate'})")
        await until((tmp_path / "gate.started").exists)
        await gateway.tasks.cancel(ALICE, view.task.id)
        await until((tmp_path / "gate.canceled").exists)
