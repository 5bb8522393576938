"""`isthmus run card.tool`, on the home and on a running gateway."""

import json

import pytest

from tests.support.homes import Server, isthmus, write_home
from tests.support.mcp_remote import McpRemote


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    with McpRemote(folder, "http") as remote, Server(write_home(folder / "home", {"tools": remote.card()})) as running:
        yield running


def run(server, *arguments, far=True):
    where = ["--url", server.url] if far else []
    return isthmus(server.home, "run", *where, *arguments, "--json", env={"ISTHMUS_TOKEN": server.token()})


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["tools.echo", "Hi"], 0), (["tools.echo", "--data", '{"text": "Hi"}'], 0), (["tools.absent", "Hi"], 1)],
)
def test_a_tool_ends_the_same_way_on_both(server, arguments, code):
    near, far = run(server, *arguments, far=False), run(server, *arguments)
    assert (near.returncode, far.returncode) == (code, code), far.stderr
    for key in ("state", "text", "data"):
        assert json.loads(far.stdout)[key] == json.loads(near.stdout)[key]


def test_a_tools_question_is_answered_on_a_running_gateway(server):
    asked = run(server, "tools.ask", "Who?")
    assert asked.returncode == 3, asked.stdout + asked.stderr
    answered = run(server, "tools.ask", "Ada", "--task", json.loads(asked.stdout)["task_id"])
    assert answered.returncode == 0 and "Ada" in json.loads(answered.stdout)["text"]


def test_a_tool_of_no_card_is_named(server):
    done = run(server, "absent.echo", "Hi")
    assert done.returncode == 2 and "absent.echo" in done.stderr
