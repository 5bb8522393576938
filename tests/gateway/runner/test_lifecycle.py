import asyncio

import pytest

from isthmus import Failed
from isthmus.gateway.errors import NotCancelable, UnknownAgent, UnknownTask, WrongState
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.runner import pipeline
from isthmus.gateway.tasks.events import Output, Status
from isthmus.gateway.tasks.parts import Data, File
from tests.support.core import ALICE, core, outcome, until
from tests.support.homes import python_card

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("store")]

NAMES = ("echo", "asker", "counter", "streamer", "waiter", "failer", "crasher", "recaller")
CARDS = {name: python_card(name) for name in NAMES}
CARDS |= {f"via-{name}": python_card("delegator", tools=[name], options={"to": name}) for name in NAMES}
CARDS |= {
    "hidden": python_card("echo", visibility="internal"),
    "rogue": python_card("delegator", options={"to": "echo"}),
}


@pytest.fixture
async def gateway(tmp_path):
    async with core(tmp_path, CARDS) as running:
        yield running


async def events_of(gateway, view):
    events = []
    with gateway.tasks.watch(view) as watch:
        while view.task.state.running:
            events += [entry.event for entry in await watch.next(30)]
    return events


async def test_parts_come_back_unchanged_also_from_the_store(gateway):
    parts = [Data({"n": 42, "big": 2**53 + 1, "f": 1.0}), File("a.bin", b"\0\xff", "application/octet-stream")]
    live = await gateway.run("echo", "hi", *parts)
    for view in (live, await gateway.tasks.get(ALICE, live.task.id)):
        assert outcome(view) == ("completed", "done")
        assert (view.text, view.parts[1:]) == ("hi", parts)
        assert repr(view.data) == "{'n': 42, 'big': 9007199254740993, 'f': 1.0}"


@pytest.mark.parametrize(("agent", "answer"), [("asker", "Hello, Ada."), ("via-asker", "asker said: Hello, Ada.")])
async def test_a_question_pauses_the_run_and_its_answer_resumes_it(gateway, agent, answer):
    asked = await gateway.run(agent)
    assert (asked.task.state, asked.note) == ("input-required", "What is your name?")
    assert asked.task.metadata["waiting_for"] == "answer"
    assert asked.task.status.message.metadata == (None if agent == "asker" else {"agent": "asker"})
    await until(lambda: not gateway.gateway.scheduler.running)

    done = await gateway.reply(asked, "Ada")
    assert (outcome(done), done.text) == (("completed", "done"), answer)
    assert [message.text for message in done.history] == ["Hello", "What is your name?", "Ada"]
    log = await gateway.gateway.services.store.entries(done.task.id, 0, done.task.seq)
    notes = [entry.event.message.text for entry in log if isinstance(entry.event, Status) and entry.event.message]
    assert notes.count("Thinking of a question.") == 1
    with pytest.raises(WrongState, match="already ended"):
        await gateway.reply(done, "again")


@pytest.mark.parametrize("agent", ["counter", "via-counter"])
async def test_every_progress_report_reaches_a_watcher_in_order(gateway, agent):
    events = await events_of(gateway, await gateway.start(agent, "700"))
    notes = [event.message.text for event in events if isinstance(event, Status) and event.message]
    assert notes == [f"step {number}" for number in range(1, 701)]


async def test_chunks_stream_and_are_stored_as_one_part(gateway):
    view = await gateway.start("streamer", "300")
    chunks = [event for event in await events_of(gateway, view) if isinstance(event, Output)]
    whole = "".join(f"chunk {number}\n" for number in range(300))
    assert "".join(chunk.artifact.parts[0].text for chunk in chunks) == whole
    assert [chunk.append for chunk in chunks] == [False] + [True] * (len(chunks) - 1)
    assert [chunk.last for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    assert [part.text for part in (await gateway.settled(view)).parts] == [whole]


@pytest.mark.parametrize("agent", ["waiter", "via-waiter"])
async def test_cancel_stops_the_agent_and_every_task_under_it(gateway, tmp_path, agent):
    view = await gateway.start(agent, str(tmp_path / "go"))
    with gateway.tasks.watch(view) as watch:
        await watch.next(30)
    with pytest.raises(WrongState, match="has asked nothing"):
        await gateway.reply(view, "hurry")
    assert outcome(await gateway.tasks.cancel(ALICE, view.task.id)) == ("canceled", "canceled")
    await until((tmp_path / "go.canceled").exists)
    assert [child.state for child in await gateway.children(view)] == ["canceled"] * agent.startswith("via")
    with pytest.raises(NotCancelable):
        await gateway.tasks.cancel(ALICE, view.task.id)


async def test_only_a_deliberate_failure_shows_its_text(gateway, caplog):
    failed, passed_on, crashed = [await gateway.run(agent) for agent in ("failer", "via-failer", "crasher")]
    assert {outcome(view) for view in (failed, passed_on, crashed)} == {("failed", "error")}
    assert failed.note == "The printer is on fire."
    assert passed_on.note == '"failer" failed: The printer is on fire.'
    assert "private" not in crashed.note
    assert "a private detail" in caplog.text


async def test_a_context_remembers_and_only_for_its_own_caller(gateway):
    first = await gateway.run("recaller", "one", context_id="shared")
    second = await gateway.run("recaller", "two", context_id="shared")
    other = await gateway.run("recaller", "three", context_id="shared", caller=Caller("bob"))
    assert [first.text, second.text, other.text] == ["nothing yet", "user: one | agent: nothing yet", "nothing yet"]


async def test_what_a_caller_may_not_use_looks_nonexistent(gateway):
    view = await gateway.run("via-asker")
    [child] = await gateway.children(view)
    for caller, task_id in (
        (Caller("bob"), view.task.id),
        (Caller("alice", agents=("echo",)), view.task.id),
        (ALICE, child.id),
    ):
        for action in (gateway.tasks.get, gateway.tasks.cancel):
            with pytest.raises(UnknownTask):
                await action(caller, task_id)
        with pytest.raises(UnknownTask):
            await gateway.run(None, "Eve", caller=caller, task_id=task_id)
    for agent, caller in (("hidden", ALICE), ("nobody", ALICE), ("asker", Caller("bob", agents=("e*",)))):
        with pytest.raises(UnknownAgent):
            await gateway.run(agent, caller=caller)


async def test_an_agent_can_call_only_what_its_card_lists(gateway):
    view = await gateway.run("rogue")
    assert outcome(view) == ("failed", "denied")
    assert await gateway.children(view) == []


async def test_an_alias_answers_a_waiting_task_and_never_overwrites_a_finished_one(gateway):
    asked = await gateway.run("asker", alias="mine")
    assert (await gateway.run("asker", "Bob", alias="mine", caller=Caller("bob"))).task.id != asked.task.id
    done = await gateway.run("asker", "Ada", alias="mine")
    assert (done.task.id, done.text) == (asked.task.id, "Hello, Ada.")
    with pytest.raises(WrongState):
        await gateway.run("asker", "Eve", alias="mine")
    assert (await gateway.tasks.get(ALICE, "mine", "asker")).text == "Hello, Ada."


async def test_a_paused_task_outlives_its_process_and_keeps_its_card(tmp_path):
    async with core(tmp_path, CARDS) as first:
        asked = await first.run("asker")
    async with core(tmp_path, {"asker": python_card("failer")}) as second:
        assert (await second.reply(asked, "Ada")).text == "Hello, Ada."


async def test_shutting_down_hands_a_working_task_to_the_next_process(tmp_path):
    async with core(tmp_path, CARDS, settings={"lease_seconds": 600}) as first:
        view = await first.start("via-waiter", str(tmp_path / "go"))
        await until((tmp_path / "go.started").exists)
    (tmp_path / "go").touch()
    async with core(tmp_path) as second:
        assert (await second.settled(view)).text == "waiter said: released"
        assert [child.state for child in await second.children(view)] == ["completed"]


async def test_a_paused_task_goes_on_after_its_home_has_moved(tmp_path):
    (tmp_path / "old/cards").mkdir(parents=True)
    (tmp_path / "old/cards/agent.py").write_text("async def agent(run): return (await run.ask('Well?')).text")
    async with core(tmp_path / "old", {"mine": python_card("agent", "agent.py")}) as first:
        asked = await first.run("mine")
    async with core((tmp_path / "old").rename(tmp_path / "new")) as second:
        assert (await second.reply(asked, "Fine.")).text == "Fine."


async def stuck(run):
    await run.step("hang", asyncio.Event().wait)


async def test_a_step_that_hangs_does_not_keep_a_run_from_asking_for_time(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "OVERTIME", 0.1)
    async with core(
        tmp_path, {"stuck": python_card("stuck", __file__)}, {"p": {"run": {"max_seconds": 0.5, "on_limit": "ask"}}}
    ) as gateway:
        view = await gateway.run("stuck")
        assert view.task.metadata["waiting_for"] == "approval"
        assert outcome(await gateway.decide(view, False)) == ("failed", "run_limit")


async def garbled(run):
    raise Failed("Cannot read caf\udce9.txt")


async def test_a_reason_that_is_not_valid_text_is_still_given(tmp_path):
    async with core(tmp_path, {"garbled": python_card("garbled", __file__)}) as gateway:
        assert (await gateway.run("garbled")).note == "Cannot read caf\\udce9.txt"
