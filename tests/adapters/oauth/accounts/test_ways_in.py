"""Connecting an account from a browser, an MCP client and the command line, at real gateways."""

import asyncio
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp_types import ElicitResult

from tests.support.accounts import connect_at, link_in
from tests.support.browser import chromium, signed_in
from tests.support.homes import ISTHMUS, Server, isthmus, write_home
from tests.support.mcp_clients import REVISIONS, call, connected
from tests.support.protected_remote import ProtectedRemote
from tests.support.replicas import Client, answer, reason, state, together

READ = json.dumps({"tool": "read"})


@pytest.fixture(scope="module")
def remote():
    with ProtectedRemote() as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory, remote):
    with Server(write_home(tmp_path_factory.mktemp("home"), {"notes": remote.card()})) as running:
        yield running


def log_in(page, user):
    page.get_by_role("button", name="Connect").click()
    page.get_by_label("User").fill(user)
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("heading", name="notes is connected").wait_for()


def test_two_people_in_a_browser_at_two_replicas(tmp_path, store):
    env, complaints = {"ISTHMUS_SECRET_KEY": "k" * 32}, []
    with chromium() as browser, ProtectedRemote() as remote:
        remote.notes.update(ann=["milk"], ben=["nails"])
        home = write_home(tmp_path, {"notes": remote.card()})
        with together(Server(home, env=env), Server(home, env=env)) as (one, two):
            alice, bob = (Client(one.url, one.headers(name)) for name in ("alice", "bob"))
            hers, his = (each.send("notes", READ, wait=True) for each in (alice, bob))
            assert (state(hers), state(his)) == ("auth-required", "auth-required")

            page = signed_in(browser, link_in(reason(hers)), one.token("bob"), [])
            page.get_by_role("heading", name="This link is not yours").wait_for()
            assert not page.get_by_role("button", name="Connect").count()
            assert isthmus(home, "accounts", "list", "--json", env=env).stdout.strip() == "[]"

            page.goto(link_in(reason(his)))
            log_in(page, "ben")
            assert answer(bob.settled("notes", his)) == "Notes of ben: nails"
            assert state(alice.get("notes", hers)) == "auth-required"
            page = signed_in(browser, link_in(reason(hers)), one.token("alice"), complaints)
            log_in(page, "ann")
            assert answer(alice.settled("notes", hers)) == "Notes of ann: milk"

            one.kill()
            one.start()
            remote.provider.access.clear()
            remote.provider.refresh_seconds = 0.5
            with ThreadPoolExecutor(6) as threads:
                racing = threads.map(lambda at: alice.at(at).send("notes", READ, wait=True), [one, two] * 3)
                assert {answer(task) for task in racing} == {"Notes of ann: milk"}
            assert remote.provider.refreshes == {"ann": 1}

            remote.provider.revoke("ann")
            again = alice.send("notes", READ, wait=True)
            assert state(again) == "auth-required" and "revoked" in reason(again)
            page.goto(link_in(reason(again)))
            log_in(page, "ann")
            assert answer(alice.at(two).settled("notes", again)) == "Notes of ann: milk"

            page.goto(f"{one.url}/console")
            page.get_by_role("link", name="Accounts").click()
            page.get_by_role("button", name="Disconnect notes").click()
            page.get_by_text("Not connected").wait_for()
            assert state(alice.send("notes", READ, wait=True)) == "auth-required"
            assert answer(bob.send("notes", READ, wait=True)) == "Notes of ben: nails"
    # The page may still be fetching its icon when the gateway is killed.
    assert not [each for each in complaints if "ERR_CONNECTION_REFUSED" not in each]


@pytest.mark.anyio
@pytest.mark.parametrize("revision", REVISIONS)
async def test_a_client_that_opens_links_gets_its_answer_in_one_call(server, remote, revision):
    caller = f"opener-{revision}"

    async def open_link(context, params):
        opening.append(asyncio.create_task(asyncio.to_thread(connect_at, server, caller, params.url, remote, caller)))
        return ElicitResult(action="accept")

    opening = []
    async with connected(server, "http", revision, caller, elicitation_callback=open_link) as client:
        assert (await call(client, "notes__read"))["text"] == f"Notes of {caller}: none"
    assert len(await asyncio.gather(*opening)) == 1


@pytest.mark.anyio
@pytest.mark.parametrize(("transport", "caller"), [("http", "plain"), ("stdio", "local")])
async def test_any_other_client_shows_its_model_the_link(server, remote, transport, caller):
    async def names():
        return {
            tool.name for tool in (await client.list_tools()).tools if "notes" in tool.name or "connect" in tool.name
        }

    async with connected(server, transport, "2025", caller) as client:
        assert await names() == {"task_connect"}
        link = link_in((await client.call_tool("task_connect", {})).content[0].text)
        waiting = await call(client, "notes__read")
        assert (waiting["state"], link_in(waiting["text"])) == ("auth-required", link) and "task_wait" in waiting[
            "next"
        ]
        following = asyncio.create_task(call(client, "task_wait", task_id=waiting["task_id"]))
        await asyncio.to_thread(connect_at, server, caller, link, remote, caller)
        assert (await following)["text"] == f"Notes of {caller}: none"
        assert await names() == {"notes__read", "notes__write", "notes__own_token"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["run", "notes.read", "--data", "{}"], "Notes of me: none"), (["accounts", "connect", "notes"], "Connected")],
)
def test_a_command_waits_for_its_user_to_connect(tmp_path, remote, arguments, said):
    home = write_home(tmp_path)
    assert "accounts connect notes" in isthmus(home, "add", "mcp", remote.url, "--name", "notes").stdout
    piped = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*ISTHMUS, *arguments], env={**os.environ, "ISTHMUS_HOME": str(home)}, **piped) as command:
        try:
            connect_at(None, "local", link_in(next(line for line in command.stderr if "http" in line)), remote, "me")
            assert said in command.communicate(timeout=60)[0] and command.returncode == 0
        finally:
            command.kill()
    assert [each["card"] for each in json.loads(isthmus(home, "accounts", "list", "--json").stdout)] == ["notes"]
    assert isthmus(home, "accounts", "disconnect", "notes").returncode == 0
    assert "no account" in isthmus(home, "accounts", "disconnect", "notes").stderr
