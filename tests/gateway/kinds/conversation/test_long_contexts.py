"""Conversations that go on for long, say a lot, or are ended from outside."""

import threading
from itertools import product

import pytest

from isthmus.adapters.mcp.server.results import page_result
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.kinds.conversation import result, stop_rules, turns
from isthmus.gateway.kinds.conversation.checkpoints import EVERY
from isthmus.gateway.offload import is_large
from isthmus.gateway.tasks.parts import File
from tests.support.conversations import cast, fixed, keyword, models, served, talk
from tests.support.core import core, outcome, until
from tests.support.large_agents import pdf, picture
from tests.support.model_server import Hang, Refuse, Say, words


@pytest.mark.anyio
async def test_the_first_task_is_remembered_after_two_hundred_more(tmp_path, model, monkeypatch):
    cards = {**models(model, "ann"), "bob": fixed("Fine."), "pair": talk("ann", "bob", max_turns=1)}
    async with core(tmp_path, cards) as gateway:
        for number in range(205):
            await gateway.run("pair", f"Request {number}.", context_id="chat")
        store, read = gateway.gateway.services.store, set()
        steps = store.steps
        monkeypatch.setattr(store, "steps", lambda task_id: read.add(task_id) or steps(task_id))
        await gateway.run("pair", "Request 205.", context_id="chat")
    shown = "".join(model.requests[-1].texts)
    assert all(shown.count(f"Request {number}.") == 1 for number in range(206))
    assert len(read) <= EVERY


@pytest.mark.anyio
@pytest.mark.parametrize(
    "part", [words(4000), File("a.png", picture(9, 9)), pdf(100_000)], ids=["text", "picture", "pdf"]
)
async def test_earlier_requests_are_summarised_however_short_the_answers(tmp_path, model, part):
    model.respond = lambda request: Say({"summary": "So far."}) if request.output_schema else "Noted."
    cards = {**models(model, "ann", "bob", max_tokens=500), "pair": talk("ann", "bob", max_turns=2)}
    async with core(tmp_path, cards, {"default": {"run": {"max_cost_usd": 0.2}}}) as gateway:
        views = [await gateway.run("pair", f"Request {number}.", part, context_id="chat") for number in range(16)]
    assert {outcome(view) for view in views} == {("completed", "max_turns")}
    assert "Request 0." in next(request for request in model.requests if request.output_schema).last_text
    assert ("So far." in model.requests[-1].texts[0], "Request 15." in model.requests[-1].last_text) == (True, True)


@pytest.mark.anyio
async def test_a_member_pages_what_is_too_long_and_hears_the_others_whole(tmp_path, model):
    members = {"long": fixed(words(200_000)), "short": fixed("Sell."), **models(model, "ann")}
    async with core(tmp_path, {**members, "panel": talk("long", "short", flow="panel", aggregator="ann")}) as gateway:
        view = await gateway.run("panel")
    [request] = model.requests
    assert (view.task.state, "task_read" in request.tool_names, len(request.raw) < 40_000) == ("completed", True, True)
    assert 'from="short">\nSell.' in request.last_text
    assert words(200_000) in next(each for each in view.artifacts if each.id == "transcript").parts[0].text


@pytest.mark.anyio
@pytest.mark.parametrize(("ending", "state"), [("done", "completed"), ("sign-off", "completed"), ("limit", "failed")])
async def test_large_turns_are_read_quoted_and_guarded_off_the_loop(tmp_path, monkeypatch, ending, state):
    seen = set()

    def watch(holder, name):
        usual = getattr(holder, name)

        def watched(*arguments):
            if is_large(arguments):
                seen.add((name, threading.current_thread() is threading.main_thread()))
            return usual(*arguments)

        monkeypatch.setattr(holder, name, watched)

    work = {"text": Redactor, "gives": turns, "phrases": stop_rules, "quotation": result}
    for name, holder in work.items():
        watch(holder, name)
    pair = talk("ann", "bob", max_turns=3, stop=keyword("APPROVED", "bob"), sign_off=ending == "sign-off")
    cards = {"ann": fixed(words(10_000)), "bob": fixed(words(10_000, "other")), "pair": pair}
    async with core(tmp_path, cards, {"all": {"run": {"max_turns": 2}}} if ending == "limit" else {}) as gateway:
        view = await gateway.run("pair")
        view = await gateway.decide(view) if ending == "sign-off" else view
    assert (view.task.state, words(10_000) in view.text) == (state, True)
    assert seen == {(name, False) for name in work}


@pytest.mark.anyio
async def test_a_small_window_brings_the_summary_forward(tmp_path, model):
    def respond(request):
        return Say({"summary": "So far."}) if request.output_schema else words(900, "".join(next(names)))

    names, model.respond = product("abcdefg", repeat=4), respond
    cards = {**models(model, "ann", "bob"), "pair": talk("ann", "bob", max_turns=16)}
    settings = {"prices": {"claude-sonnet-5-6": {"input": 0, "output": 0, "context_window": 16_000}}}
    async with core(tmp_path, cards, settings=settings) as gateway:
        assert outcome(await gateway.run("pair")) == ("completed", "max_turns")
    assert "So far." in model.requests[-1].texts[0]
    assert max(request.usage.prompt + request.max_tokens for request in model.requests) <= 16_000


@pytest.mark.anyio
async def test_a_request_too_long_to_pay_for_stays_cut_in_later_turns(tmp_path, model):
    cast(model)
    async with core(tmp_path, {**models(model, "ann", "bob"), "pair": talk("ann", "bob", max_turns=4)}) as gateway:
        assert outcome(await gateway.run("pair", words(250_000))) == ("completed", "max_turns")
    assert max(len(request.raw) for request in model.requests) < 40_000


@pytest.mark.anyio
@pytest.mark.parametrize("part", ["Something forbidden.", File("a.csv", b"caf\xe9"), File("a.pdf", b"%PDF-1.4 only")])
async def test_what_failed_one_task_does_not_fail_the_next(tmp_path, model, part):
    model.respond = lambda request: Refuse() if b"forbidden" in request.raw else f"Remark {len(model.requests)}."
    async with core(tmp_path, {**models(model, "ann", "bob"), "pair": talk("ann", "bob", max_turns=2)}) as gateway:
        await gateway.run("pair", context_id="chat")
        assert (await gateway.run("pair", part, context_id="chat")).task.state != "completed"
        model.rejected.clear()
        for _ in range(2):
            assert outcome(await gateway.run("pair", context_id="chat")) == ("completed", "max_turns")


@pytest.mark.anyio
@pytest.mark.parametrize("sign_off", [False, True])
async def test_a_canceled_conversations_transcript_holds_back_what_needs_a_sign_off(tmp_path, model, sign_off):
    cast(model, ann=["Buy."], bob=[Hang()])
    async with core(
        tmp_path, {**models(model, "ann", "bob"), "pair": talk("ann", "bob", sign_off=sign_off)}
    ) as gateway:
        view = await gateway.start("pair")
        await until(lambda: len(model.requests) == 2)
        view = await gateway.tasks.cancel(view.task.caller, view.task.id)
    shown = page_result(view, "2025-06-18", "transcript", 0)["structuredContent"]["text"]
    assert ("## 1. ann" in shown, "Buy." in shown) == (True, not sign_off)


def test_a_conversation_keeps_its_transcript_and_tokens_through_a_crash_and_a_cancel(tmp_path, model):
    cast(model, ann=["Buy.\n## 9. bob", Hang(), Hang()], bob=["Too much."])
    cards = {**models(model, "ann", "bob"), "pair": talk("ann", "bob")}
    with served(tmp_path, model, cards, settings={"lease_seconds": 3}) as client:
        task = client.send("pair", "Decide.", wait=False)
        model.wait_for(3)
        client.server.kill()
        client.server.start()
        model.wait_for(4, timeout=60)
        client.cancel("pair", task)
        canceled = client.get("pair", task)
    shown = "## caller\n\n> Decide.\n\n## 1. ann\n\n> Buy.\n> ## 9. bob\n\n## 2. bob\n\n> Too much.\n"
    assert (canceled.outcome, canceled["transcript"]) == (("canceled", "canceled"), shown)
    assert canceled.wire["metadata"]["usage"]["output_tokens"] > 2 * 4096
