"""The worker's loading, pipes and end, which need no framework."""

import sys
import time
from textwrap import dedent

import psutil
import pytest

from tests.support.frameworks.worker import Worker

AGENT = 'async def agent(run):\n    """Helps."""\n'


@pytest.fixture
def worker(tmp_path):
    with Worker(sys.executable, tmp_path) as worker:
        yield worker


@pytest.fixture
def write(tmp_path):
    def write(name, text=""):
        path = tmp_path / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))
        return path

    return write


def eventually(holds):
    deadline = time.monotonic() + 20
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_it_lists_the_users_own_files(worker, write):
    tools, shop = write("tools.py"), write("shop.py", f"import tools, psutil, csv\n{AGENT}")
    files = [str(shop), str(tools)]
    assert worker.load(f"{shop}:agent") == {
        "type": "loaded",
        "framework": "function",
        "description": "Helps.",
        "files": files,
    }


@pytest.mark.parametrize("folder", ["my_agent", "my-agent.v2", "json"])
@pytest.mark.parametrize("init", ["from . import agent", None])
def test_a_file_in_a_package_is_imported_once(worker, write, folder, init):
    if init:
        write(f"{folder}/__init__.py", init)
    write(f"{folder}/tools.py")
    agent = write(f"{folder}/agent.py", f"from . import tools\nprint('imported')\n{AGENT}")
    worker.load(f"{agent}:agent").being("loaded")
    assert worker.log.read_text() == "imported\n"


def test_a_module_is_found_on_the_given_paths(worker, write):
    shop = write("store/shop.py", AGENT)
    assert worker.load("store.shop:agent", shop.parents[1]).being("loaded")["files"] == [str(shop)]


def test_no_module_of_the_worker_hides_or_is_hidden_by_the_users(worker, write):
    for name in ("turn", "channel", "function", "main"):
        write(f"{name}.py", "MINE = True")
    shop = write(
        "asyncio.py",
        """
        import asyncio, importlib.util, turn, channel, function, main
        assert turn.MINE and channel.MINE and function.MINE and main.MINE
        assert importlib.util.find_spec("langgraph_saver") is None
        asyncio.run(asyncio.sleep(0))
        async def agent(run): ...
        """,
    )
    worker.load(f"{shop}:agent").being("loaded")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nimport absent", "ModuleNotFoundError: No module named 'absent' ({path}:2)"),
        ("import json\njson.loads('')", "JSONDecodeError: Expecting value: line 1 column 1 (char 0) ({path}:2)"),
        ("def (", "SyntaxError: invalid syntax ({path}:1)"),
        ("raise SystemExit(2)", "SystemExit: 2 ({path}:1)"),
        ("async def helper(run): ...", '{path} has nothing named "agent". It has: helper.'),
        ("", '{path} has nothing named "agent". It has no agent at its top level.'),
        ("class Agent: ...\nagent = Agent()", "{path}:agent is of the type Agent. It must be an async function, an"),
    ],
)
def test_a_failed_load_names_its_cause(worker, write, source, message):
    path = write("agents.py", source)
    assert worker.load(f"{path}:agent").being("failed")["message"].startswith(message.format(path=path))
    assert worker.turn("Hello.").being("failed")["message"] == "No agent is loaded."


def test_a_missing_file_is_named(worker, tmp_path):
    assert worker.load(f"{tmp_path}/a.py:agent")["message"] == f"There is no file {tmp_path}/a.py."


def test_the_agent_cannot_reach_the_pipes(worker, write):
    shop = write(
        "shop.py",
        """
        import os, subprocess, sys
        print("printed")
        os.write(1, b"written\\n")
        subprocess.run("cat; echo echoed", shell=True, close_fds=False)
        assert sys.stdin.read() == ""
        async def agent(run): ...
        """,
    )
    worker.load(f"{shop}:agent").being("loaded")
    assert worker.log.read_text() == "printed\nwritten\nechoed\n"


def test_the_group_ends_with_the_pipe_while_the_agent_blocks(worker, write):
    shop = write("shop.py", "import subprocess, time\nprint(subprocess.Popen(['sleep', '60']).pid)\ntime.sleep(60)")
    worker.send({"type": "load", "entry": f"{shop}:agent", "paths": []})
    eventually(lambda: worker.log.read_text().endswith("\n"))
    child = psutil.Process(int(worker.log.read_text()))
    worker.process.stdin.close()
    assert worker.process.wait(10) == -9

    def ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(ended)
