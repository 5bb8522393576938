"""`isthmus mcp` as a process, on its own home or relaying."""

import asyncio
import json
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp_types import ToolListChangedNotification

from tests.support.homes import ISTHMUS, Server, eventually, isthmus, python_card, write_home
from tests.support.mcp_clients import call, connected, gateway_cards, modern_request, soon, stdio_parameters

pytestmark = pytest.mark.anyio


class Process:
    def __init__(self, process):
        self.process = process

    def send(self, method, **params):
        self.process.stdin.write(json.dumps(modern_request(method, params)[0]) + "\n")
        self.process.stdin.flush()

    def ask(self, method, **params):
        self.send(method, **params)
        return self.reply()

    def reply(self):
        return json.loads(self.process.stdout.readline())

    def call(self, name, **arguments):
        return self.ask("tools/call", name=name, arguments=arguments)["result"]["structuredContent"]


@contextmanager
def started(*arguments, env=None):
    parameters, pipe = stdio_parameters(*arguments, env=env), subprocess.PIPE
    command = [parameters.command, *parameters.args]
    with subprocess.Popen(command, env=parameters.env, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield Process(process)
        finally:
            process.kill()


@pytest.fixture
def home(tmp_path):
    return write_home(tmp_path / "home", gateway_cards())


def test_only_protocol_reaches_stdout_and_only_the_server_reads_stdin(home):
    (home / "loud.py").write_text("print('printed on import')\nasync def agent(run): return 'ok'\n")
    write_home(home, {"loud": python_card("agent", file=home / "loud.py")})
    with started("--home", home) as server:
        assert server.call("loud", message="go")["text"] == "ok"
        assert server.call("noisy", message="go")["text"] == "stdin held ''"
        out, err = server.process.communicate(timeout=30)
    assert (out, server.process.returncode) == ("", 0)
    for line in ("printed on import", "printed by the agent", "written by the agent", "printed by its child ''"):
        assert line in err


def test_sigterm_gives_an_open_call_its_id_and_the_next_process_finishes_the_task(home, tmp_path):
    with started("--home", home) as server:
        server.send("tools/call", name="waiter", arguments={"message": str(tmp_path / "gate")})
        eventually((tmp_path / "gate.started").exists, 60)
        server.process.terminate()
        working = server.reply()["result"]["structuredContent"]
        assert (working["state"], server.process.wait(30)) == ("working", 0)
    (tmp_path / "gate").touch()
    with started("--home", home) as server:
        assert server.call("task_wait", task_id=working["task_id"])["text"] == "released"


def test_a_call_cut_off_by_the_end_of_input_is_picked_up_in_the_next_process(home, tmp_path):
    arguments = {"message": str(tmp_path / "gate")}
    with started("--home", home) as server:
        server.send("tools/call", name="two_steps", arguments=arguments)
        eventually((tmp_path / "gate.one").exists, 60)
        server.process.communicate(timeout=30)
    (tmp_path / "gate").touch()
    with started("--home", home) as server:
        done = server.call("two_steps", **arguments)
        assert [task["task_id"] for task in server.call("task_list")["tasks"]] == [done["task_id"]]
    assert done["text"] == "both done"


def test_a_thread_that_an_agent_left_running_does_not_keep_the_process(home, tmp_path):
    with started("--home", home) as server:
        server.send("tools/call", name="stuck", arguments={"message": str(tmp_path / "stuck")})
        eventually((tmp_path / "stuck").exists, 60)
        server.process.communicate(timeout=60)
    assert server.process.returncode == 0


def test_a_broken_home_is_reported_on_stderr(tmp_path):
    done = isthmus(write_home(tmp_path, {"bad": "kind: nothing\n"}), "mcp")
    assert (done.returncode, done.stdout) == (2, "")
    assert "bad.yaml:1" in done.stderr


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("http://127.0.0.1:1", "", "Set ISTHMUS_TOKEN"),
        ("127.0.0.1:8700", "t", "--url takes"),
        ("http://a:b@127.0.0.1", "t", "--url takes"),
    ],
)
def test_the_relay_refuses_to_start_without_a_url_and_a_token(tmp_path, url, token, cause):
    done = isthmus(tmp_path, "mcp", "--url", url, env={"ISTHMUS_TOKEN": token})
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_the_relay_says_what_is_wrong_with_the_token_the_url_or_the_gateway(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for url, token, cause in (
            (server.url, "isth_wrong", "refused ISTHMUS_TOKEN"),
            (f"{server.url}/elsewhere", server.token(), "Check the URL"),
            (f"http://127.0.0.1:{closed.getsockname()[1]}", "isth_any", "Is `isthmus serve` running"),
        ):
            with started("--url", url, env={"ISTHMUS_TOKEN": token}) as relay:
                reply = relay.ask("tools/list")
                _, err = relay.process.communicate("{\n", timeout=30)
            assert reply["id"] == 1
            assert cause in reply["error"]["message"]
            assert cause in err
            assert "malformed" in err or "ends before" in err
            assert token not in err


async def test_the_relay_outlives_a_restart_in_both_revisions(home, tmp_path):
    told = []

    async def note(message):
        told.append(message)

    with Server(home) as server:
        async with (
            connected(server, "relay", "2026") as new,
            connected(server, "relay", "2025", message_handler=note) as old,
            new.listen(tools_list_changed=True) as changes,
        ):
            asked = [await call(client, "asker", message="hi") for client in (new, old)]
            cut = asyncio.create_task(new.call_tool("waiter", {"message": str(tmp_path / "gate")}))
            await soon(Path(tmp_path / "gate.started").exists)
            server.kill()
            [error] = await asyncio.gather(cut, return_exceptions=True)
            assert "task_list" in str(error)
            replies = [
                asyncio.create_task(call(client, "task_reply", task_id=shown["task_id"], message="Ada"))
                for client, shown in zip((new, old), asked, strict=True)
            ]
            await asyncio.to_thread(server.start)
            assert [shown["text"] for shown in await asyncio.gather(*replies)] == ["Hello, Ada."] * 2
            await asyncio.wait_for(anext(aiter(changes)), 60)
            await soon(lambda: any(isinstance(message, ToolListChangedNotification) for message in told))


def test_neither_serve_nor_the_relay_imports_the_sdk_to_start(home):
    script = (
        "import asyncio, sys, isthmus, isthmus.stdio, isthmus.adapters.mcp.server.relay\n"
        "async def main():\n"
        "    async with isthmus.create_app(sys.argv[1]).running(): print('mcp' in sys.modules)\n"
        "asyncio.run(main())"
    )
    assert subprocess.check_output([ISTHMUS[0], "-P", "-c", script, home], text=True).strip() == "False"
