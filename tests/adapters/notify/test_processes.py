"""Real processes: replicas that are killed, and commands."""

import threading
from collections import defaultdict

import pytest
from mcp import Client as McpClient

from tests.support.core import until
from tests.support.homes import Server, eventually, isthmus, python_card, write_home
from tests.support.mcp_clients import stdio_parameters
from tests.support.notifications import TARGET, taken, types_of
from tests.support.replicas import Client, rows, together

CARDS = {"failer": python_card("failer"), "held": python_card("echo")}
HELD = {"held": {"match": {"agents": ["held"]}, "approval": {"when": "always"}}}
SETTINGS = {"lease_seconds": 2, "notify": [TARGET]}


def ids_by_event(hook):
    ids = defaultdict(list)
    for post in hook.posts:
        ids[post.body["type"], post.body["data"]["task_id"]].append(post.headers["webhook-id"])
    return ids


def test_under_kills_and_two_replicas_every_event_arrives_and_a_repeat_has_its_id(tmp_path, store, hook):
    home, expected = write_home(tmp_path, CARDS, HELD, SETTINGS), set()

    def cause(servers, count):
        for number in range(count):
            client = Client(servers[number % 2].url, servers[0].headers())
            expected.add(("run.failed", client.send("failer", number)["id"]))
            expected.add(("approval.waiting", client.send("held", number)["id"]))

    def all_arrived():
        return expected <= set(ids_by_event(hook)) and not rows(home, store, "SELECT id FROM notices")

    with together(Server(home), Server(home)) as servers:
        cause(servers, 10)
        eventually(all_arrived, 60)
        assert len(hook.posts) == 20, "two replicas, and nothing doubled"

        # Both die while one is in the middle of a post, with notices queued, records unread and runs unfinished.
        hook.script = [answer := threading.Event()]
        cause(servers, 5)
        eventually(lambda: hook.arrivals == 21)
        cause(servers, 5)
        for server in servers:
            server.kill()
        answer.set()
        with together(*servers):
            cause(servers, 5)
            servers[0].kill()
            eventually(all_arrived, 60)
    ids = ids_by_event(hook)
    assert set(ids) == expected and len(taken(hook)) > len(expected) == 50
    assert all(len(set(each)) == 1 for each in ids.values())
    assert len({each[0] for each in ids.values()}) == 50


def test_a_command_sends_what_it_caused_with_no_server_running(tmp_path, store, hook):
    home = write_home(tmp_path, CARDS, HELD, SETTINGS)
    with Server(home) as server:
        Client(server.url, server.headers()).send("held", wait=True)
    assert isthmus(home, "approvals", "refuse", taken(hook)[0]["data"]["approval_id"]).returncode == 0
    assert types_of(hook) == ["approval.waiting", "approval.decided"]
    isthmus(home, "run", "failer", "Hello")
    assert types_of(hook)[2:] == ["run.failed"]
    assert all(body["data"]["url"].startswith(f"{server.url}/console/") for body in taken(hook))


def test_a_server_sends_what_a_command_without_the_address_caused(tmp_path, hook):
    home = write_home(tmp_path, CARDS, HELD, SETTINGS)
    done = isthmus(home, "run", "failer", "Hello", env={"HOOK": ""})
    assert "HOOK" not in done.stderr and hook.posts == []
    with Server(home):
        assert eventually(lambda: types_of(hook)) == ["run.failed"]


@pytest.mark.anyio
async def test_a_desktops_own_process_sends_what_it_caused(tmp_path, hook):
    async with McpClient(stdio_parameters("--home", write_home(tmp_path, CARDS, HELD, SETTINGS))) as client:
        await client.call_tool("failer", {"message": "Hello"})
        [failed] = await until(lambda: taken(hook, "run.failed"))
    assert failed["data"]["caller"] == "local"
