"""Programs that the probe kills, that hang, or whose gateway is killed."""

import asyncio
import os
import signal
import sys
from collections import deque
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from isthmus.adapters.mcp.client import connection, stdio
from isthmus.adapters.process.children import Child
from isthmus.gateway.tasks.parts import Data
from isthmus.wiring.files import load_home
from tests.support.core import ALICE, core, outcome, until
from tests.support.homes import Server, write_home
from tests.support.mcp_careless import Careless
from tests.support.mcp_clients import modern_request, post
from tests.support.outside import python_environment, slow_install
from tests.support.processes import alive

pytestmark = pytest.mark.anyio


async def test_a_program_that_the_probe_kills_is_started_without_it_from_then_on(tmp_path):
    server = Careless(tmp_path, on_probe="exit")
    with server.over("stdio") as card:
        async with core(tmp_path / "home", {"tools": card}) as gateway:
            assert (await gateway.run("tools.mirror", Data({"a": 1}))).data == {"a": 1}
            assert "exited with code 3" in (await gateway.run("tools.crash", Data({}))).note
            assert (await gateway.run("tools.mirror", Data({"a": 2}))).data == {"a": 2}
    assert [len(server.requests(method)) for method in ("server/discover", "initialize")] == [1, 2]


@slow_install
async def test_a_server_on_the_python_sdk_1_6(tmp_path):
    python, starts = python_environment("mcp==1.6.0", "pydantic==2.11.10"), tmp_path / "starts"
    command = [str(python), str(Path(__file__).with_name("old_sdk_server.py")), str(starts)]
    async with core(tmp_path, {"old": {"kind": "mcp", "description": "Old.", "command": command}}) as gateway:
        assert (await gateway.run("old.add", Data({"a": "2", "b": None}))).text == "3"
        assert outcome(await gateway.run("old.crash", Data({}))) == ("failed", "error")
        assert (await gateway.run("old.add", Data({"a": 2, "b": 3}))).text == "5"
    assert starts.read_text() == "..."


@pytest.mark.skipif(sys.platform == "win32", reason="uses a signal")
async def test_a_program_ends_with_a_gateway_that_is_killed(tmp_path):
    server = Careless(tmp_path)
    with server.over("stdio") as card, Server(write_home(tmp_path / "home", {"tools": card})) as gateway:
        request = modern_request("tools/call", {"name": "tools__hang", "arguments": {}})
        post(gateway, *request, path="/mcp?wait_seconds=0")
        (called,) = await until(lambda: server.requests("tools/call"))
        gateway.kill()
        try:
            await until(lambda: not alive(called["pid"]), 10)
        finally:
            if alive(called["pid"]):
                os.kill(called["pid"], signal.SIGKILL)


@pytest.mark.parametrize("tool", ["hang", "stall"])
async def test_a_program_that_goes_silent_in_a_call_is_replaced(tmp_path, tool):
    server = Careless(tmp_path)
    with server.over("stdio") as card:
        async with core(tmp_path / "home", {"tools": card}, settings={"limits": {"remote_idle_seconds": 1}}) as gateway:
            assert "limits.remote_idle_seconds" in (await gateway.run(f"tools.{tool}", Data({}))).note
            assert (await gateway.run("tools.mirror", Data({"a": 1}))).data == {"a": 1}
            await until(lambda: not alive(server.requests("tools/call")[0]["pid"]))


@pytest.mark.parametrize(("tool", "programs"), [("hang", 2), ("ignore", 1)])
async def test_a_canceled_call_costs_its_program_only_if_that_is_stuck(tmp_path, monkeypatch, tool, programs):
    monkeypatch.setattr(connection, "RESPONSE", 1)
    server = Careless(tmp_path)
    with server.over("stdio") as card:
        async with core(tmp_path / "home", {"tools": card}, settings={"limits": {"remote_idle_seconds": 9}}) as gateway:
            working = await gateway.start(f"tools.{tool}", Data({}))
            await until(lambda: server.requests("tools/call"))
            await gateway.tasks.cancel(ALICE, working.task.id)
            assert (await gateway.run("tools.mirror", Data({"a": 1}))).data == {"a": 1}
    assert len({request["pid"] for request in server.requests("tools/call")}) == programs


async def test_a_program_that_floods_its_stderr_is_logged_a_line_at_a_time(tmp_path, monkeypatch):
    program, order = Child(), []
    program.stderr = asyncio.StreamReader()
    program.stderr.feed_data(b"x\n" * 100)
    program.stderr.feed_eof()
    monkeypatch.setattr(stdio.log, "info", lambda *_: order.append("line"))
    catalog = load_home(write_home(tmp_path)).catalog
    relay = asyncio.create_task(stdio._log_stderr(program, SimpleNamespace(name="tools"), catalog, deque()))
    while not relay.done():
        order.append("other work")
        await asyncio.sleep(0)
    assert order.count("line") == 100
    assert ("line", "line") not in pairwise(order)
