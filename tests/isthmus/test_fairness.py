"""One caller's large work leaves the event loop, and a list holds few of its tasks at once."""

import asyncio
import base64
import sys
import threading
import time
import uuid

import httpx2
import msgspec
import pytest
import uvicorn

from benchmarks import bulky
from isthmus.adapters.mcp.client import normalising_transport
from isthmus.gateway import json, json_pieces, offload
from isthmus.gateway.agents import catalog
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs import guards
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import Artifact, Data, File, digest
from isthmus.wiring.files import load_home
from tests.support.agents import KEY
from tests.support.core import ALICE, core, outcome
from tests.support.homes import Server, eventually, python_card, write_home

pytestmark = pytest.mark.anyio
UNSCREENED = {"all": {"guard": {"injection": "off", "secrets": "off"}}}


async def streams(run):
    await run.emit(run.text, name="out", last=False)
    await run.emit(" The end.", name="out", append=True)


@pytest.fixture
def guarded(monkeypatch):
    """For each large thing that is screened or redacted: which of the two, and whether that was on the loop."""
    seen = set()

    def watch(holder, name):
        usual = getattr(holder, name)

        def watched(*arguments):
            if offload.is_large(arguments[-1]):
                seen.add((name, threading.current_thread() is threading.main_thread()))
            return usual(*arguments)

        monkeypatch.setattr(holder, name, watched)

    watch(guards, "screen_parts")
    watch(Redactor, "text")
    return seen


@pytest.fixture(scope="module")
def remote():

    server = uvicorn.Server(uvicorn.Config(bulky.app, port=0, lifespan="off", log_config=None, ws="none"))
    thread = threading.Thread(target=server.run)
    thread.start()
    eventually(lambda: server.started)
    yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}/"
    server.should_exit = True
    thread.join()


@pytest.mark.parametrize(("kind", "path"), [("a2a", ""), ("mcp", "one")])
@pytest.mark.parametrize("shape", ["text", "data"])
async def test_a_remotes_large_result_is_guarded_off_the_loop(tmp_path, remote, guarded, kind, path, shape):
    async with core(tmp_path, {"far": {"kind": kind, "description": "Says much.", "url": remote + path}}) as gateway:
        view = await gateway.run("far", f"{shape} 200000")
    assert outcome(view) == ("completed", "done")
    assert bulky.part(shape, 200_000)[shape] in (view.text, view.data)
    assert guarded == {("screen_parts", False), ("text", False)}


async def test_huge_data_from_an_mcp_server_goes_round_the_sdk_and_arrives_whole(tmp_path, remote, monkeypatch):
    sizes, encode = [], normalising_transport.encode
    monkeypatch.setattr(normalising_transport, "encode", lambda value: sizes.append(len(str(value))) or encode(value))
    card = {"kind": "mcp", "description": "Says much.", "url": f"{remote}one"}
    async with core(tmp_path, {"far": card}, UNSCREENED) as gateway:
        view = await gateway.run("far", "data 1200000")
    assert view.data == bulky.part("data", 1_200_000)["data"]
    assert max(sizes) < 10_000


@pytest.mark.parametrize("card", [python_card("echo"), python_card("streams", __file__)])
async def test_what_a_guard_finds_in_a_thread_is_redacted_and_recorded(tmp_path, guarded, card):
    padding, interval = bulky.SENTENCE * 2000, sys.getswitchinterval()
    async with core(tmp_path, {"agent": card}) as gateway:
        view = await gateway.run("agent", f"{padding}{KEY} {padding}")
    assert view.text.removesuffix(" The end.") == f"{padding}[redacted] {padding}"
    assert [finding.rule for finding in view.findings] == ["anthropic-key"]
    assert not any(on_the_loop for _, on_the_loop in guarded)
    assert sys.getswitchinterval() == interval


async def test_a_python_agents_large_data_is_copied_off_the_loop(tmp_path, monkeypatch):
    threads, data = set(), bulky.part("data", 200_000)["data"]

    def watched(body):
        threads.add(threading.current_thread())
        return msgspec.json.decode(body)

    for module in ("json", "kinds.python.run"):
        monkeypatch.setattr(f"isthmus.gateway.{module}.decode", watched)
    async with core(tmp_path, {"echo": python_card("echo")}, UNSCREENED) as gateway:
        assert (await gateway.run("echo", Data(data))).data == data
    assert threads and threading.main_thread() not in threads


async def test_a_thread_waits_for_a_busy_loop_and_is_not_starved_by_it(monkeypatch):
    monkeypatch.setattr(offload, "_TURN", 0)
    monkeypatch.setattr(offload, "_PATIENCE", 10**6)
    working, busy, steps = threading.Event(), threading.Event(), []

    def work():
        working.set()
        busy.wait()
        offload.give_way()
        steps.append("thread")

    for longest_wait, order in ((60, ["loop", "thread"]), (0, ["thread", "loop"])):
        monkeypatch.setattr(offload, "_LONGEST_WAIT", longest_wait)
        for each in (working, busy, steps):
            each.clear()
        done = asyncio.create_task(offload.offload_sized(offload.HUGE, work))
        await asyncio.sleep(0)
        working.wait()
        time.sleep(0.01)
        busy.set()
        time.sleep(0.2) if longest_wait else eventually(lambda: steps)
        steps.append("loop")
        await done
        assert steps == order


def test_a_digest_is_the_same_when_made_in_pieces():
    value = ("a", Data({"z": bulky.rows(2_000_000), "é": "x" * 700_000, "B": {"y": 1, "x": 2.0}}))
    assert digest(*value) == short_hash(msgspec.json.encode(value, order="deterministic"), 32)


async def test_a_list_reads_large_tasks_one_at_a_time_and_small_ones_together(tmp_path, store):
    parts = (File("a.bin", bytes(range(256)) * 4000), Data({"rows": [1, 2.0, 2**70]}))
    async with core(tmp_path, {"echo": python_card("echo")}, UNSCREENED) as gateway:
        for sent in (parts, parts, ["a"], ["b"], ["c"]):
            await gateway.run("echo", *sent)
        tasks, _ = await gateway.tasks.list(ALICE, Query())
        batches = [views async for views in gateway.tasks.views(tasks)]
    assert [len(views) for views in batches] == [3, 1, 1]
    assert batches[-1][0].history[0].parts == parts


def test_a_streamed_list_is_whole_and_the_loops_lag_is_a_metric(tmp_path):
    raws = [base64.b64encode(bytes([number]) * 900_000).decode() for number in range(3)]
    with Server(write_home(tmp_path, {"echo": python_card("echo")}, UNSCREENED)) as server:

        def call(method, **params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return httpx2.post(f"{server.url}/a2a/echo/", json=request, headers=server.headers(), timeout=60)

        for raw in raws:
            call("SendMessage", message={"role": "ROLE_USER", "messageId": uuid.uuid4().hex, "parts": [{"raw": raw}]})
        listed = call("ListTasks", includeArtifacts=True)
        metrics = httpx2.get(f"{server.url}/metrics", headers=server.headers("root", "--admin")).text
    page = listed.json()["result"]
    assert "content-length" not in listed.headers
    assert [task["artifacts"][0]["parts"][0]["raw"] for task in page["tasks"]] == raws[::-1]
    assert page["totalSize"] == 3
    assert float(metrics.partition("\nisthmus_event_loop_lag_seconds_count ")[2].split()[0]) > 0


def test_callers_whom_policies_do_not_tell_apart_share_one_resolution(tmp_path, monkeypatch):
    policies = {"staff": {"allow": {"callers": ["staff-*"]}}}
    home = load_home(write_home(tmp_path, {"echo": python_card("echo")}, policies)).catalog
    resolutions, resolve = [], catalog.resolve
    monkeypatch.setattr(catalog, "resolve", lambda *given: resolutions.append(1) or resolve(*given))
    for number in range(catalog._REMEMBERED):
        assert not home.policy(Caller(f"staff-{number}"), ("echo",)).denied
        assert home.policy(Caller(f"guest-{number}"), ("echo",)).denied
    assert len(resolutions) == 2


def test_a_cache_that_is_a_little_too_small_still_mostly_hits():
    cache, hits = catalog.Cache(1000), 0
    for key in [*range(1100)] * 5:
        if cache.get(key):
            hits += 1
        else:
            cache.keep(key, True)
    assert hits > 3000


def test_json_in_pieces_is_the_same_json(monkeypatch):
    monkeypatch.setattr(json, "PIECE", 6)
    monkeypatch.setattr(json_pieces, "PIECE", 6)
    value = {"a": ['é"語😀' * 5, b"0123456789abcdef", [], {}, [*range(250)]], "b\n": {"c": (2**70, 1.0, None), 1: 2}}
    value["event"] = Output(Artifact("id", (File("a.bin", b"0123456789"), Data([1, 2], sender="card"))), last=False)
    whole = msgspec.json.encode(value)
    assert json.encode(value) == whole
    assert json.decode(b" \n" + whole) == msgspec.json.decode(whole)
