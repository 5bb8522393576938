"""The `command` kind, with real programs."""

import asyncio
import json
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from isthmus.gateway.money import from_usd
from isthmus.gateway.tasks.events import Status
from isthmus.gateway.tasks.parts import Data, File
from tests.support import programs
from tests.support.core import ALICE, core, outcome, until
from tests.support.crash_agents import notes
from tests.support.homes import Server, eventually, isthmus, python_card, write_home
from tests.support.metered import cap, provider_variables
from tests.support.model_server import Say, words
from tests.support.processes import alive
from tests.support.replicas import Client, answer, reason, state

pytestmark = pytest.mark.anyio


def card(what, **keys):
    return {
        "kind": "command",
        "description": "A program.",
        "command": [sys.executable, programs.__file__, what],
        **keys,
    }


def started(go):
    """For each start of `linger`: its id, its child's, and its folder."""
    pids = Path(f"{go}.pids")
    return [line.split() for line in pids.read_text().splitlines()] if pids.exists() else []


def gone(start):
    own, child, folder = start
    return not (alive(own) or alive(child) or Path(folder).exists())


async def test_the_message_is_stdin_the_answer_stdout_and_stderr_is_progress(tmp_path):
    text = "größe 大 " * 100_000
    async with core(tmp_path, {"up": card("upper")}) as gateway:
        view = await gateway.settled(await gateway.run("up", text))
        entries = await gateway.gateway.services.store.entries(view.task.id, 0, view.task.seq)
    assert (outcome(view), view.text == text.upper(), view.task.tainted) == (("completed", "done"), True, True)
    assert [each.event.message.text for each in entries if isinstance(each.event, Status) and each.event.message] == [
        "reading"
    ]


async def test_it_gets_only_what_the_card_gives_and_the_callers_words_stay_text(tmp_path, model, monkeypatch):
    for name, value in (provider_variables(model) | {"GIVEN": "yes", "PRIVATE": "no", "WORK_KEY": "x" * 20}).items():
        monkeypatch.setenv(name, value)
    keys = {
        "env": {"MODE": "a"},
        "pass_env": ["GIVEN", "WORK_KEY", "ANTHROPIC_API_KEY"],
        "output_schema": {"type": "object"},
    }
    settings = {"providers": {"work": {"api": "anthropic", "api_key_env": "WORK_KEY"}}}
    names = ["../../up.txt", "/etc/a.txt", "a.txt", "-rf", ".bashrc", "..", None, "C:\\x\\b\0.txt", "长" * 200]
    said = f"; touch {tmp_path}/run $(touch {tmp_path}/run) --help"
    async with core(
        tmp_path, {"env": card("describe", **keys)}, {"p": {"guard": {"secrets": "off"}}}, settings
    ) as gateway:
        seen = (await gateway.run("env", said, Data({"n": 1}), *(File(name, b"x") for name in names))).data
        warnings = [each.message for each in gateway.gateway.catalog.warnings]
        await until(lambda: not Path(seen["cwd"]).exists())
    assert (seen["argv"], seen["stdin"], (tmp_path / "run").exists()) == ([], f'{said}\n{{"n":1}}', False)
    assert set(seen["files"]) == {"up.txt", "a.txt", "a-2.txt", "_rf", "_bashrc", "file", "file-2", "b_.txt", "长" * 66}
    endpoint = {f"{vendor}_{name}" for vendor in ("ANTHROPIC", "OPENAI") for name in ("BASE_URL", "API_KEY")}
    usual = {"PATH", "HOME", "LC_CTYPE"}
    assert set(seen["env"]) - usual == {"MODE", "GIVEN", *endpoint}
    assert model.key not in json.dumps(seen) and seen["env"]["HOME"] != str(Path.home())
    assert len(warnings) == 2 and all("is not passed on" in each for each in warnings)


async def test_new_and_changed_files_come_back_and_nothing_else(tmp_path):
    async with core(tmp_path, {"build": card("build")}) as gateway:
        view = await gateway.run("build", "Go", File("same.txt", b"old"), File("changed.txt", b"old"))
    assert {file.name: file.content for file in view.files} == {"changed.txt": b"new", "out/report.md": b"# Report"}


async def test_a_script_beside_the_card_is_found(tmp_path):
    cards = {"one": card("") | {"command": ["./hi.sh"]}, "two": card("") | {"command": ["sh", "hi.sh"]}}
    script = write_home(tmp_path, cards) / "cards/hi.sh"
    script.write_text("#!/usr/bin/env sh\necho hi\n")
    async with core(tmp_path) as gateway:
        assert "chmod +x" in (await gateway.run("one")).note
        script.chmod(0o755)
        assert [(await gateway.run(name, "unread " * 100_000)).text for name in cards] == ["hi", "hi"]


async def test_a_failure_has_its_code_its_last_words_and_its_work(tmp_path):
    cards = {"bad": card("fail"), "absent": card("") | {"command": ["no-such-program"]}}
    async with core(tmp_path, cards) as gateway:
        bad, absent = await gateway.run("bad"), await gateway.run("absent")
    assert (outcome(bad), bad.text) == (("failed", "error"), "Half of it.")
    assert bad.note == '"bad" exited with code 1: The disk is on fire.'
    assert (outcome(absent), 'No program "no-such-program"' in absent.note) == (("rejected", "error"), True)
    checked = isthmus(tmp_path, "check", "--live")
    assert (checked.returncode, 'cards/absent.yaml: No program "no-such-program"' in checked.stdout) == (2, True)


@pytest.mark.parametrize(
    ("where", "limit"),
    [("stdout", "remote_bytes"), ("stderr", "remote_bytes"), ("big", "remote_bytes"), ("many", "parts")],
)
async def test_output_is_bounded(tmp_path, where, limit):
    async with core(
        tmp_path, {"loud": card("flood")}, settings={"limits": {"remote_bytes": 100_000, "parts": 10}}
    ) as gateway:
        view = await gateway.run("loud", where)
    assert (outcome(view), f"(limits.{limit})" in view.note) == (("failed", "error"), True)


@pytest.mark.parametrize("how", ["exit", "cancel", "time"])
async def test_its_whole_group_and_its_folder_go_however_it_ends(tmp_path, how):
    policies = {"p": {"run": {"max_seconds": 2}}} if how == "time" else {}
    async with core(tmp_path, {"slow": card("linger")}, policies) as gateway:
        view = await gateway.start("slow", str(go := tmp_path / "go"))
        [start] = await until(lambda: started(go))
        if how == "exit":
            go.touch()
        elif how == "cancel":
            await gateway.tasks.cancel(ALICE, view.task.id)
        assert (
            outcome(await gateway.settled(view))[1] == {"exit": "done", "cancel": "canceled", "time": "run_limit"}[how]
        )
        await until(lambda: gone(start))


async def test_no_more_than_max_processes_run_at_once(tmp_path):
    async with core(tmp_path, {"slow": card("linger", max_processes=2)}) as gateway:
        views = [await gateway.start("slow", str(go := tmp_path / "go")) for _ in range(5)]
        await until(lambda: len(started(go)) == 2)
        await asyncio.sleep(0.3)
        assert "Waiting for a process" in (await gateway.tasks.get(ALICE, views[-1].task.id)).note
        assert len(started(go)) == 2
        go.touch()
        assert [(await gateway.settled(view)).text for view in views] == ["released"] * 5


@pytest.mark.parametrize("safe", [False, True])
def test_it_dies_with_the_gateway_and_is_started_again_only_if_that_is_safe(tmp_path, safe):
    home, go = (
        write_home(tmp_path, {"slow": card("linger", safe_to_repeat=safe)}, settings={"lease_seconds": 1}),
        tmp_path / "go",
    )
    with Server(home) as server:
        client = Client(server.url, server.headers())
        task = client.send("slow", go)
        [start] = eventually(lambda: started(go))
        server.kill()
        eventually(lambda: gone(start))
        go.touch()
        server.start()
        task = client.settled("slow", task)
    assert len(started(go)) == 1 + safe
    assert (
        answer(task) == "released"
        if safe
        else (state(task), "may have taken effect" in reason(task)) == ("failed", True)
    )


async def test_its_model_calls_stop_at_the_cap_or_wait_in_the_same_process(tmp_path, model, monkeypatch):
    for name, value in provider_variables(model).items():
        monkeypatch.setenv(name, value)
    model.respond = lambda request: Say(words(500))
    asking = {"ask": {"match": {"agents": ["asks"]}, "overrides": ["default"], "run": {"on_limit": "ask"}}}
    async with core(tmp_path, {"stops": card("spend"), "asks": card("spend")}, cap(0.03) | asking) as gateway:
        stopped = await gateway.run("stops", "20")
        assert (outcome(stopped), stopped.text[:8]) == (("failed", "cost_cap"), "0 1 2 3 ")
        assert stopped.task.usage.cost == model.bill <= from_usd(0.03)
        model.requests.clear()
        view = await gateway.decide(await gateway.run("asks", "10"), grant=Decimal(1))
    assert (view.text, len(model.requests), view.task.usage.cost) == ("0 1 2 3 4 5 6 7 8 9 ", 10, model.bill)


async def test_as_a_member_it_is_given_the_whole_conversation(tmp_path):
    talk = {"kind": "conversation", "description": "A talk.", "members": ["echo", "up"], "max_turns": 4}
    async with core(tmp_path, {"talk": talk, "up": card("upper"), "echo": python_card("recaller")}) as gateway:
        view = await gateway.run("talk", "the topic")
        last = (await gateway.gateway.services.store.views(await gateway.children(view)))[-1].text
    assert last.startswith("FROM THE CALLER:\n> THE TOPIC")
    assert (last.count('\nFROM "ECHO":'), last.count('\nFROM "UP":')) == (2, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="uses signals")
async def test_its_run_is_not_handed_over_while_it_is_still_ending(tmp_path):
    async with core(tmp_path, {"slow": card("detach")}) as gateway:
        view = await gateway.start("slow", str(tmp_path / "work"))
        pids = await until(lambda: notes(tmp_path / "work", "began"))
        await gateway.gateway.wind_down(0)
        assert not alive(pids[0])
        assert view.task.id in await gateway.gateway.services.store.run_states([view.task.id])


CALLS_A_MODEL = """
import json, os, urllib.request

async def agent(run):
    body = {"model": "claude-sonnet-5-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    url, headers = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(urllib.request.Request(url, json.dumps(body).encode(), headers))

if __name__ == "__main__":
    agent(None).send(None)
"""


async def test_a_program_that_fails_for_want_of_the_providers_key_says_so(tmp_path, model, monkeypatch, caplog):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    (script := tmp_path / "calls.py").write_text(CALLS_A_MODEL)
    cards = {
        "program": card("", command=[sys.executable, str(script)]),
        "hosted": python_card("agent", str(script), interpreter=sys.executable),
    }
    async with core(tmp_path / "home", cards) as gateway:
        for name in cards:
            assert (await gateway.run(name)).note.startswith(f'"{name}" needs an API key. Set ANTHROPIC_API_KEY')
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
