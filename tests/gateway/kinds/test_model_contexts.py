"""A model card's context, however long it grows and whatever happens in it."""

from statistics import mean

import pytest

from isthmus.gateway.jobs.history import History
from isthmus.gateway.kinds.model import attempts
from isthmus.gateway.kinds.model.context import MOST_FAILURES, MOST_TASKS
from isthmus.gateway.tasks.parts import File
from tests.support.conversations import INJECTION
from tests.support.core import core, outcome, until
from tests.support.homes import claude_card, python_card
from tests.support.large_agents import pdf, picture
from tests.support.model_server import Fail, Hang, Refuse, Say, words

pytestmark = pytest.mark.anyio

DONE = ("completed", "done")
FIRST = "My cat is called Zanzibar."
TWO_KB = words(400)
LOW_CAP = {"default": {"run": {"max_cost_usd": 0.1}}}


def summarising(request):
    return "Summarise everything above" in request.last_text


def remembering(request):
    """Its summaries keep the cat's name only if it was shown it."""
    if summarising(request):
        return words(300) + " Zanzibar" * ("Zanzibar" in "".join(request.texts))
    return Say(TWO_KB, chunks=1)


async def chat(gateway, turns, text=TWO_KB):
    return [await gateway.run("bot", f"{number} {text}", context_id="chat") for number in range(turns)]


async def test_a_thousand_turns_complete_at_a_flat_cost(tmp_path, model, monkeypatch, record_property):
    model.respond = remembering
    async with core(tmp_path, {"bot": claude_card(model)}) as gateway:
        store, read = gateway.gateway.services.store, []
        views_of = store.views
        monkeypatch.setattr(store, "views", lambda tasks: read.append(len(tasks)) or views_of(tasks))
        first = await gateway.run("bot", FIRST, context_id="chat")
        views = await chat(gateway, 999)
        assert (await gateway.settled(first)).history[0].text == FIRST
    assert {outcome(view) for view in views} == {DONE}
    costs = [view.task.usage.cost for view in views]
    assert first.task.usage.cost + sum(costs) == model.bill
    hundreds = [mean(costs[start : start + 100]) for start in range(99, 999, 100)]
    record_property("usd_a_turn", [round(cost / 10**9, 4) for cost in (*hundreds, max(costs))])
    assert max(hundreds) < 1.1 * min(hundreds)
    assert max(costs) < 4 * min(hundreds)
    assert max(read) < 30

    summaries = [request for request in model.requests if summarising(request)]
    record_property("summaries", len(summaries))
    assert FIRST in summaries[0].texts[0]
    assert all(request.usage.cache_read > 0.8 * request.usage.prompt for request in summaries)
    assert "Zanzibar" in model.requests[-1].texts[0]
    assert (views[0].note, views[-1].text) == ("", TWO_KB)
    assert "a summary of this context up to turn 9" in views[-1].note


@pytest.mark.parametrize(("text", "turns"), [(words(800), 70), ("Yes.", 215)], ids=["long", "short"])
async def test_under_a_large_cap_there_is_no_cliff_and_nothing_falls_off(tmp_path, model, text, turns):
    model.respond = lambda request: remembering(request) if summarising(request) else "OK"
    async with core(tmp_path, {"bot": claude_card(model)}, {"default": {"run": {"max_cost_usd": 100}}}) as gateway:
        await gateway.run("bot", FIRST, context_id="chat")
        costs = [view.task.usage.cost for view in await chat(gateway, turns, text)]
    assert any(map(summarising, model.requests))
    assert all("Zanzibar" in request.texts[0] for request in model.requests)
    assert mean(costs[-10:]) < 2 * mean(costs[40:50])
    assert max(len(request.messages) for request in model.requests) <= 2 * MOST_TASKS + 1


async def test_a_long_context_with_no_checkpoint_catches_up(tmp_path, model):
    """As the first release stored them."""
    async with core(tmp_path, {"bot": python_card("echo")}) as gateway:
        await gateway.run("bot", FIRST, context_id="chat")
        await chat(gateway, 210, words(150))
    model.respond = remembering
    async with core(tmp_path, {"bot": claude_card(model)}) as gateway:
        views = await chat(gateway, 4)
    assert {outcome(view) for view in views} == {DONE}
    assert ("left out" in views[0].note, "left out" in views[-1].note) == (True, False)
    summarised = "".join(text for request in model.requests if summarising(request) for text in request.texts)
    shown = summarised + "".join(model.requests[-1].texts)
    assert FIRST in summarised
    assert all(f"\n{number} word" in shown for number in range(210))


async def test_a_small_window_bounds_the_history(tmp_path, model, store):
    model.respond = remembering
    settings = {"prices": {"claude-sonnet-5-6": {"input": 0, "output": 0, "context_window": 16_000}}}
    async with core(tmp_path, {"bot": claude_card(model)}, settings=settings) as gateway:
        assert {outcome(view) for view in await chat(gateway, 25)} == {DONE}
    assert max(request.usage.prompt + request.max_tokens for request in model.requests) <= 16_000


async def test_taint_outlives_the_turn_that_was_summarised(tmp_path, model, monkeypatch):
    model.respond = remembering
    policies = {"default": {"run": {"max_cost_usd": 0.1}, "guard": {"injection": "flag"}}}
    async with core(tmp_path, {"bot": claude_card(model)}, policies) as gateway:
        await gateway.run("bot", INJECTION, context_id="chat")
        await chat(gateway, 8)

        async def nothing(*_):
            return []

        monkeypatch.setattr(History, "after", nothing)  # So that only the summary can carry it.
        view = await gateway.settled((await chat(gateway, 1))[0])
    assert (view.task.tainted, INJECTION in "".join(model.requests[-1].texts)) == (True, False)


@pytest.mark.parametrize("failure", [Refuse(), Fail(400), Fail(529), Say(""), Say(INJECTION), "canary"])
async def test_a_summary_that_fails_costs_no_turn_and_is_tried_again(tmp_path, model, monkeypatch, failure):
    monkeypatch.setattr(attempts, "FIRST_DELAY", 0.001)

    def failing(request):
        if not summarising(request):
            return TWO_KB
        return request.system.split("\n")[0] if failure == "canary" else failure

    model.respond = failing
    async with core(tmp_path, {"bot": claude_card(model)}, LOW_CAP) as gateway:
        await gateway.run("bot", FIRST, context_id="chat")
        while not any(map(summarising, model.requests)):
            [view] = await chat(gateway, 1)
        assert (outcome(view), "left out" in view.note) == (DONE, True)
        model.respond = remembering
        view = (await chat(gateway, 2))[-1]
    assert (outcome(view), "left out" in view.note) == (DONE, False)
    assert "Zanzibar" in model.requests[-1].texts[0]


async def test_turns_that_can_never_be_summarised_are_kept_by_their_first_words(tmp_path, model):
    model.respond = lambda request: Refuse() if summarising(request) else TWO_KB
    async with core(tmp_path, {"bot": claude_card(model)}, LOW_CAP) as gateway:
        await gateway.run("bot", FIRST, context_id="chat")
        views = await chat(gateway, 5 + MOST_FAILURES)
    assert {outcome(view) for view in views} == {DONE}
    assert "could not be summarised" in model.requests[-1].texts[0]
    assert FIRST in model.requests[-1].texts[0]


@pytest.mark.parametrize(
    ("part", "reply"),
    [
        (words(300_000), "OK"),
        ("Write a lot.", Say("=" * 8 + " " * 300_000 + "end", chunks=1)),
        ("Something forbidden.", Refuse()),
        (File("broken.pdf", b"%PDF-1.4 and nothing more"), "OK"),
        ("Hello.", Say("So far", stop_reason="model_context_window_exceeded")),
    ],
    ids=["message", "reply", "refusal", "file", "window"],
)
async def test_nothing_in_one_task_spoils_the_next(tmp_path, model, part, reply):
    model.respond = lambda request: Refuse() if "forbidden" in "".join(request.texts) else remembering(request)
    async with core(tmp_path, {"bot": claude_card(model, max_tokens=40_000)}) as gateway:
        await gateway.run("bot", FIRST, context_id="chat")
        model.script(reply)
        await gateway.run("bot", part, context_id="chat")
        model.rejected.clear()
        assert [outcome(view) for view in await chat(gateway, 2)] == [DONE, DONE]
    assert "Zanzibar" in model.requests[-1].texts[0]
    assert len(model.requests[-1].raw) < 60_000


async def test_a_history_that_the_api_stops_taking_is_left_out_and_then_summarised(tmp_path, model):
    async with core(tmp_path, {"bot": claude_card(model)}) as gateway:
        await gateway.run("bot", FIRST, File("cat.png", picture(9, 9)), context_id="chat")
        model.respond = lambda request: Fail(400) if b"image/png" in request.raw else remembering(request)
        views = await chat(gateway, 2)
    assert [outcome(view) for view in views] == [DONE, DONE]
    assert ("pictures" in views[0].note, "summary" in views[1].note) == (True, True)
    assert "Zanzibar" in model.requests[-1].texts[0]


async def test_turns_whose_files_together_pass_the_cap_are_summarised_without_them(tmp_path, model):
    model.respond = remembering
    async with core(tmp_path, {"bot": claude_card(model, max_tokens=500)}, LOW_CAP) as gateway:
        await gateway.run("bot", FIRST, context_id="chat")
        views = [await gateway.run("bot", pdf(330_000), context_id="chat") for _ in range(2)]
        views += await chat(gateway, 2)
    assert {outcome(view) for view in views} == {DONE}
    assert views[-1].note.startswith("The model was shown a summary")
    assert "Zanzibar" in model.requests[-1].texts[0]


async def test_a_task_canceled_in_mid_summary_loses_nothing(tmp_path, model):
    model.respond = lambda request: Hang() if summarising(request) else TWO_KB
    async with core(tmp_path, {"bot": claude_card(model)}, LOW_CAP) as gateway:
        await gateway.run("bot", FIRST, context_id="chat")
        await chat(gateway, 4)
        view = await gateway.start("bot", context_id="chat")
        await until(lambda: summarising(model.requests[-1]))
        await gateway.tasks.cancel(view.task.caller, view.task.id)
        model.respond = remembering
        assert outcome((await chat(gateway, 1))[0]) == DONE
    assert "Zanzibar" in model.requests[-1].texts[0]
