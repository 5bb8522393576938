"""Servers that start, stall, die and are replaced."""

import asyncio
import logging
import os
import socket
import sys

import pytest

from isthmus.adapters.mcp.client import remote as remote_module
from isthmus.gateway.errors import Stopped
from isthmus.gateway.tasks.parts import Data, Text
from tests.support.core import ALICE, core, outcome, until
from tests.support.homes import python_card, write_home
from tests.support.mcp_remote import McpRemote

pytestmark = pytest.mark.anyio
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses signals and a shell script")

TOKEN = "remote-token-0123456789"


@pytest.fixture
def remote(tmp_path):
    return McpRemote(tmp_path / "remote")


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with McpRemote(tmp_path_factory.mktemp("guarded"), "http", "old", token=TOKEN) as remote:
        yield remote


def alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def program(*command):
    return {"kind": "mcp", "description": "A program.", "command": [*map(str, command)]}


@posix
async def test_a_child_gets_what_its_card_names_and_is_gone_at_shutdown(tmp_path, remote, monkeypatch, caplog, capfd):
    monkeypatch.setenv("PASSED_TOKEN", TOKEN)
    caplog.set_level(logging.INFO, "isthmus.adapters")
    card = remote.card(env={"PLAIN": "1"}, pass_env=["PASSED_TOKEN"], command=["./python", *remote.command[1:]])
    write_home(tmp_path)
    (tmp_path / "cards/python").write_text(f'#!/bin/sh\necho a banner\nexec "{sys.executable}" "$@"\n')
    (tmp_path / "cards/python").chmod(0o700)
    async with core(tmp_path, {"tools": card}) as gateway:
        assert not remote.events("up")
        seen = (await gateway.run("tools.surroundings", Data({}))).data
        await gateway.run("tools.complain", f"Oh dear, {TOKEN}")
        await until(lambda: "Oh dear" in caplog.text)
    added_by_shell_or_python = {"PWD", "SHLVL", "_", "LC_CTYPE", "__CF_USER_TEXT_ENCODING"}
    assert seen["env"].keys() - added_by_shell_or_python == {"PLAIN", "PASSED_TOKEN"}
    assert os.path.samefile(seen["cwd"], tmp_path / "cards")
    assert TOKEN not in caplog.text + str(seen) and not capfd.readouterr().out
    assert not alive(seen["pid"])


async def test_a_child_that_died_is_started_again_and_only_a_safe_call_is_repeated(tmp_path, remote):
    async with core(tmp_path, {"tools": remote.card(safe_to_repeat=["work"])}) as gateway:
        working = await gateway.start("tools.work", "a")
        await until(lambda: remote.events("called", tool="work"), 90)
        crashed = await gateway.run("tools.crash", Data({}))
        remote.release("a")
        assert (await gateway.settled(working)).text == "released a"
    assert outcome(crashed) == ("failed", "error")
    assert "exited with code 3" in crashed.note and "may or may not have taken effect" in crashed.note
    assert [len(remote.events("called", tool=tool)) for tool in ("crash", "work")] == [1, 2]


async def test_a_child_that_keeps_dying_is_left_alone_for_a_while(tmp_path, monkeypatch):
    monkeypatch.setattr(remote_module, "SHORT_PAUSE", 0)
    starts = tmp_path / "starts"
    card = program(sys.executable, "-c", f"open({str(starts)!r}, 'a').write('.'); raise SystemExit(5)")
    async with core(tmp_path, {"tools": card}) as gateway:
        views = [await gateway.run("tools.echo") for _ in range(8)]
    assert {outcome(view) for view in views} == {("rejected", "error")}
    assert all("exited with code 5" in view.note for view in views)
    assert any("keeps failing" in view.note for view in views) and len(starts.read_text()) < 8


async def test_a_server_that_is_down_fails_only_its_own_calls(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        away = {"kind": "mcp", "description": "Away.", "url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"}
        cards = {"away": away, "absent": program("no-such-program"), "echo": python_card("echo")}
        async with core(tmp_path, cards) as gateway:
            assert [tool.name for tool in await gateway.gateway.directory.tools(ALICE)] == ["echo"]
            for agent, cause in (("away", "connection was refused"), ("absent", 'No program "no-such-program"')):
                view = await gateway.run(agent)
                assert outcome(view) == ("rejected", "error") and cause in view.note


@posix
async def test_a_slow_start_is_not_waited_for_by_a_list_and_is_announced(tmp_path, remote, monkeypatch):
    monkeypatch.setattr(remote_module, "SOON", 0.1)
    gate, changes = tmp_path / "gate", []
    wait = f'until [ -e "{gate}" ]; do sleep 0.05; done; exec "$@"'
    card = {**program("sh", "-c", wait, "sh", *remote.command), "pass_env": ["PATH"]}
    async with core(tmp_path, {"tools": card}) as gateway:
        gateway.gateway.kinds["mcp"].on_change(lambda: changes.append(1))
        assert await gateway.gateway.directory.tools(ALICE) == []
        call = await gateway.start("tools.echo", "Patient")
        gate.touch()
        assert (await gateway.settled(call)).text == "Patient"
        assert changes == [1] and await gateway.gateway.directory.tools(ALICE)


@posix
async def test_a_child_that_never_answers_and_will_not_leave_is_ended_at_shutdown(tmp_path, monkeypatch):
    monkeypatch.setattr(remote_module, "SOON", 0.1)
    pid = tmp_path / "pid"
    card = {**program("sh", "-c", f'trap "" TERM; echo $$ > "{pid}"; exec sleep 100'), "pass_env": ["PATH"]}
    async with core(tmp_path, {"tools": card}) as gateway:
        with pytest.raises(Stopped, match="still starting"):
            await gateway.gateway.directory.abilities(ALICE, gateway.gateway.catalog.card("tools"))
        await until(lambda: pid.exists() and pid.read_text())
    assert not alive(int(pid.read_text()))


@posix
async def test_an_edited_card_gets_a_new_child_and_the_old_one_goes_after_its_calls(tmp_path, remote):
    async with core(tmp_path, {"tools": remote.card()}) as gateway:
        working = await gateway.start("tools.work", "a")
        old = (await until(lambda: remote.events("called"), 90))[0]["pid"]
        write_home(tmp_path, {"tools": remote.card(env={"EDITED": "1"})})
        await until(lambda: gateway.gateway.catalog.card("tools").env)
        new = (await gateway.run("tools.surroundings", Data({}))).data["pid"]
        assert new != old and alive(old)
        remote.release("a")
        assert (await gateway.settled(working)).text == "released a"
        await until(lambda: not alive(old))
        (tmp_path / "cards/tools.yaml").unlink()
        await until(lambda: not alive(new))


async def test_a_card_outside_the_home_can_be_asked_about_itself(tmp_path, remote):
    async with core(tmp_path, {"tools": remote.card()}) as gateway:
        card = gateway.gateway.catalog.card("tools").model_copy(update={"name": "other", "expose": ("e*",)})
        about = await gateway.gateway.kinds["mcp"].about(card)
    assert (about.name, about.instructions) == ("test-remote", "Tools for tests.")
    assert [tool.name for tool in about.tools] == ["echo"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_size_and_silence_are_limited(tmp_path, transport):
    limits = {"limits": {"remote_bytes": 100_000, "remote_idle_seconds": 3}}
    with McpRemote(tmp_path / "remote", transport) as remote:
        async with core(tmp_path, {"tools": remote.card()}, settings=limits) as gateway:
            large = await gateway.run("tools.big", Data({"size": 200_000}))
            silent = await gateway.run("tools.work", "a")
            await until(lambda: remote.events("canceled"))
    assert outcome(large) == outcome(silent) == ("failed", "error")
    assert "limits.remote_bytes" in large.note and "limits.remote_idle_seconds" in silent.note


async def test_the_cards_own_credential_is_sent_and_a_bad_one_is_named(tmp_path, guarded, monkeypatch):
    monkeypatch.setenv("RIGHT", TOKEN)
    monkeypatch.setenv("WRONG", "wrong-token-0123456789")
    cards = {name: guarded.card(token_env=name.upper()) for name in ("right", "wrong", "unset")}
    async with core(tmp_path, {**cards, "none": guarded.card()}) as gateway:
        assert (await gateway.run("right.echo", "Hi")).parts == [Text("Hi")]
        for name, cause in (("wrong", "refused the credential"), ("unset", "Set UNSET"), ("none", 'Add "token_env"')):
            view = await gateway.run(f"{name}.echo")
            assert outcome(view) == ("rejected", "error") and cause in view.note


async def test_a_redirect_is_followed_only_within_the_origin(tmp_path, guarded, monkeypatch):
    monkeypatch.setenv("RIGHT", TOKEN)
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        targets = {"near": guarded.url, "far": f"http://127.0.0.1:{elsewhere.getsockname()[1]}/mcp"}
        moved = guarded.url.replace("/mcp", "/moved?")
        cards = {name: guarded.card(url=moved + target, token_env="RIGHT") for name, target in targets.items()}
        cards["lost"] = guarded.card(url=f"{guarded.url}/nowhere", token_env="RIGHT")
        async with core(tmp_path, cards) as gateway:
            assert (await gateway.run("near.echo", "Hi")).text == "Hi"
            assert "not followed" in (await gateway.run("far.echo")).note
            assert 'HTTP 404. Is "url"' in (await gateway.run("lost.echo")).note
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()


async def test_a_lost_session_is_replaced_without_failing_the_call(tmp_path, guarded, monkeypatch):
    monkeypatch.setenv("RIGHT", TOKEN)
    async with core(tmp_path, {"tools": guarded.card(token_env="RIGHT")}) as gateway:
        await gateway.run("tools.echo", "before")
        guarded.stop()
        await asyncio.to_thread(guarded.start)
        assert (await gateway.run("tools.echo", "after")).text == "after"
    assert len(guarded.events("called", text="after")) == 1


async def test_a_busy_server_is_tried_again_unless_the_wait_is_long(tmp_path, guarded, monkeypatch):
    monkeypatch.setenv("RIGHT", TOKEN)
    async with core(tmp_path, {"tools": guarded.card(token_env="RIGHT")}) as gateway:
        await gateway.run("tools.echo")
        guarded.turn_away(0)
        assert (await gateway.run("tools.echo", "soon")).text == "soon"
        guarded.turn_away(3600)
        view = await gateway.run("tools.echo", "late")
    assert outcome(view) == ("rejected", "error") and "HTTP 429" in view.note
    assert not guarded.events("called", text="late")
