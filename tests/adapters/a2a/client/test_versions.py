"""What must hold for a remote of every version, whether it streams or is polled."""

from pathlib import Path

import pytest

from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.tasks.events import Output, Status
from isthmus.gateway.tasks.parts import Data, File, Text
from tests.support.core import ALICE, core, outcome, until
from tests.support.orders import CHUNKS, FAILURE, PROGRESS, QUESTION
from tests.support.remotes import NAMES, remotes

pytestmark = pytest.mark.anyio

DONE = ("completed", "done")
MODERN = [name for name in NAMES if not name.startswith(("v0-1", "plain"))]
every = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module")
def far():
    with remotes() as started:
        yield started


@pytest.fixture
def remote(far, name):
    far[name].reset()
    return far[name]


@pytest.fixture
async def gateway(tmp_path, remote):
    async with core(tmp_path, {"far": remote.card()}) as running:
        yield running


async def log_of(gateway, view, kind):
    entries = await gateway.gateway.services.store.entries(view.task.id, 0, 10_000)
    return [entry.event for entry in entries if isinstance(entry.event, kind)]


async def started(gateway, gate, verb="wait"):
    view = await gateway.start("far", f"do:{verb}({gate})")
    await until(Path(f"{gate}.started").exists)
    return view


def context_of(seen):
    params = seen.body.get("params", seen.body)
    return params.get("sessionId") or params["message"].get("contextId")


@every
async def test_an_answer_is_shown_once_however_it_is_given(gateway, name):
    for order in ("answer", "status", "twice", *(["message"] if name.startswith(("v0-3", "v1")) else [])):
        view = await gateway.run("far", f"do:{order}")
        assert (outcome(view), view.parts, view.note) == (DONE, [Text("Forty-two.")], ""), order
        assert (await gateway.tasks.task(ALICE, view.task.id)).tainted
    assert (await gateway.run("far", "do:chunks")).parts == [Text("".join(CHUNKS))]


@every
async def test_parts_come_back_with_the_text_first(gateway, name):
    image, file = (
        File("a.png", b"\x89PNG\0\xff", "image/png"),
        File("b.pdf", None, "application/pdf", "https://b.example"),
    )
    data = Data({"n": 42, "big": 2**53 + 1} if name.startswith(("v0-1", "plain", "v0-2")) else {"n": 42})
    view = await gateway.run("far", data, "héllo", image, file)
    assert (outcome(view), view.parts) == (DONE, [Text("héllo"), data, image, file])


@every
async def test_the_same_question_twice_is_answered_in_one_remote_task(gateway, remote):
    view = await gateway.run("far", "do:ask(2)")
    for reply in ("Ada", "Lovelace"):
        assert (view.task.state, view.note) == ("input-required", QUESTION)
        view = await gateway.reply(view, reply)
    assert (outcome(view), view.text) == (DONE, "Hello, Ada Lovelace.")


@pytest.mark.parametrize("name", MODERN)
async def test_auth_required_and_rejection_arrive_as_such(gateway):
    view = await gateway.run("far", "do:auth")
    assert (view.task.state, view.note) == ("auth-required", QUESTION)
    assert (await gateway.reply(view, "Ada")).text == "Hello, Ada."
    view = await gateway.run("far", "do:reject")
    assert (outcome(view), view.note) == (("rejected", "refusal"), f'"far" rejected the task: {FAILURE}')


@every
async def test_a_failure_is_a_failure_with_its_reason(gateway, remote):
    view = await gateway.run("far", "do:fail")
    assert (outcome(view), view.note) == (("failed", "error"), f'"far" failed: {FAILURE}')
    await gateway.gateway.services.finish_background(30)
    assert not remote.requests("cancel")
    assert outcome(await gateway.run("far", "do:crash")) == ("failed", "error")


@pytest.mark.parametrize("name", [name for name in NAMES if name != "v0-1-polled"])
async def test_progress_is_reported_once(gateway, remote, name, tmp_path):
    view = await started(gateway, tmp_path / "gate")
    with gateway.tasks.watch(view) as watch:
        while view.note != PROGRESS:
            assert await watch.next(30)
    polls = len(remote.requests("get"))
    await until(lambda: "polled" not in name or len(remote.requests("get")) > polls + 1)
    (tmp_path / "gate").touch()
    assert (await gateway.settled(view)).text == "Released."
    assert [status.message.text for status in await log_of(gateway, view, Status) if status.message] == [PROGRESS]


@pytest.mark.parametrize("name", [name for name in NAMES if "plain" not in name])
async def test_a_cancel_reaches_the_remote_working_or_waiting(gateway, remote, tmp_path):
    view = await started(gateway, tmp_path / "gate")
    await gateway.tasks.cancel(ALICE, view.task.id)
    await until((tmp_path / "gate.canceled").exists)

    asked = await gateway.run("far", "do:ask")
    remote.reset()
    await gateway.tasks.cancel(ALICE, asked.task.id)
    await until(lambda: remote.requests("cancel"))


@every
async def test_a_context_is_continued_for_its_own_caller_only(gateway, remote):
    for caller in (ALICE, ALICE, Caller("bob"), ALICE, Caller("bob")):
        assert outcome(await gateway.run("far", "do:answer", caller=caller, context_id="ours")) == DONE
    _, alice, _, again, bob = map(context_of, remote.requests("send")[-5:])
    assert alice == again != bob and alice and bob
    assert "ours" not in str([seen.body for seen in remote.seen])


@pytest.mark.parametrize("name", [name for name in NAMES if "polled" not in name])
async def test_a_broken_stream_loses_and_doubles_nothing(gateway, remote, name, tmp_path):
    await gateway.run("far", "do:answer")
    remote.reset()
    remote.instead["send"].append(remote.cut_after(3))
    view = await started(gateway, tmp_path / "gate", "chunks")
    await until(lambda: remote.requests("subscribe" if name.startswith("v1") else "get"))
    (tmp_path / "gate").touch()
    view = await gateway.settled(view)
    assert (outcome(view), view.parts, len(remote.requests("send"))) == (DONE, [Text("".join(CHUNKS))], 1)
    streamed = [part.text for output in await log_of(gateway, view, Output) for part in output.artifact.parts]
    assert "".join(streamed) == "".join(CHUNKS)


@every
async def test_the_next_process_takes_up_the_remote_task(remote, tmp_path):
    async with core(tmp_path, {"far": remote.card()}) as first:
        view = await started(first, tmp_path / "gate", "chunks")
    remote.reset()
    async with core(tmp_path) as second:
        await until(lambda: remote.requests("get"))
        (tmp_path / "gate").touch()
        view = await second.settled(view)
    assert (outcome(view), view.parts) == (DONE, [Text("".join(CHUNKS))])
    assert not remote.requests("send") and not remote.requests("cancel")


@pytest.mark.parametrize("name", [name for name in NAMES if "polled" not in name])
async def test_a_later_call_is_one_request_on_a_connection_in_use(gateway, remote):
    await gateway.run("far", "do:answer")
    remote.reset()
    for _ in range(20):
        await gateway.run("far", "do:answer")
    assert [seen.operation for seen in remote.seen] == ["send"] * 20
    assert len({seen.port for seen in remote.seen}) < 10
