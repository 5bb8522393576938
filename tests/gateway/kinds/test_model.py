import asyncio
import base64
import threading

import pytest

from isthmus.gateway.kinds.model import attempts
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import Data, File
from tests.support.core import ALICE, core, outcome, until
from tests.support.homes import claude_card, python_card
from tests.support.local_model import local_model
from tests.support.model_server import Cut, Fail, Overload, Pause, Refuse, Say, SpendLimit, Use, words

pytestmark = pytest.mark.anyio

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 9}}, "required": ["n"]}


@pytest.fixture
async def gateway(tmp_path, model, monkeypatch):
    monkeypatch.setattr(attempts, "FIRST_DELAY", 0.01)
    cards = {
        "bot": claude_card(model, tools=["echo", "waiter", "failer", "asker", "typed"]),
        "brief": claude_card(model, max_tokens=50),
        "shaped": claude_card(model, output_schema=SCHEMA),
        "keyless": claude_card(model, api_key_env="TEST_UNSET_KEY"),
        "typed": python_card("echo", input_schema=SCHEMA),
        **{name: python_card(name) for name in ("echo", "waiter", "failer", "asker")},
    }
    async with core(tmp_path, cards) as running:
        yield running


async def test_the_answer_streams_and_arrives_once(gateway, model):
    model.script(
        Say(chunks=["The answer ", "comes in ", "three pieces."], hold=(hold := threading.Event()), hold_after=2)
    )
    view, chunks = await gateway.start("bot"), []
    with gateway.tasks.watch(view) as watch:
        while view.task.state.running:
            chunks += [entry.event for entry in await watch.next(30) if isinstance(entry.event, Output)]
            if chunks:
                hold.set()
    assert len(chunks) > 1
    assert "".join(chunk.artifact.parts[0].text for chunk in chunks) == "The answer comes in three pieces."
    assert [part.text for part in view.parts] == ["The answer comes in three pieces."]
    assert view.note == ""
    assert view.task.metadata["usage"]["cost_usd"] == model.bill / 10**9 > 0


async def test_the_guard_prompt_is_added_and_the_callers_text_is_marked(gateway, model):
    await gateway.run("bot", "What is 2 + 2?")
    [request] = model.requests
    heading, own, rules = request.system.split("\n\n")
    assert (own, "data" in rules, heading.split()[-1].rstrip(".") in rules) == ("Be helpful.", True, True)
    opening, said, closing = request.last_text.splitlines()
    assert (said, "caller" in opening, closing.startswith("</")) == ("What is 2 + 2?", True, True)


async def test_a_context_remembers_and_is_read_from_the_cache(gateway, model):
    model.script("First answer.", "Second answer.")
    first = await gateway.run("bot", words(1500))
    second = await gateway.run("bot", "And then?", context_id=first.task.context_id)
    request = model.requests[1]
    assert [message["role"] for message in request.messages] == ["user", "assistant", "user"]
    assert request.texts[1] == "First answer."
    assert request.usage.cache_read > 1500
    assert first.task.usage.cost + second.task.usage.cost == model.bill


@pytest.mark.parametrize(
    ("script", "expected", "text", "note"),
    [
        ([Say("Done.", stop_reason="stop_sequence")], ("completed", "done"), "Done.", ""),
        ([Pause("First half, "), Say("second half.")], ("completed", "done"), "First half, second half.", ""),
        ([Refuse("cyber", "I will not")], ("failed", "refusal"), "I will not", "cyber"),
        ([Say("So far", stop_reason="model_context_window_exceeded")], ("failed", "error"), "So far", "context window"),
        ([Say("Odd", stop_reason="brand_new")], ("failed", "error"), "Odd", "brand_new"),
        ([Say("Bad", stop_reason="schema_enforcement_failed"), Say("Good.")], ("completed", "done"), "Good.", ""),
        ([Fail(529), Fail(429, retry_after=0), Say("At last.")], ("completed", "done"), "At last.", ""),
        ([Fail(529)] * 5, ("rejected", "error"), "", "tried 5 times"),
        ([Fail(400, "prompt is too long")], ("rejected", "error"), "", "too long"),
        ([SpendLimit()], ("rejected", "error"), "", "limit"),
    ],
)
async def test_each_way_that_a_reply_ends(gateway, model, script, expected, text, note):
    model.script(*script)
    view = await gateway.run("bot")
    assert (outcome(view), view.text) == (expected, text)
    assert note in view.note
    assert len(model.requests) == len(script)
    assert view.task.usage.cost == model.bill


async def test_the_cards_own_max_tokens_truncates_and_runs_no_partial_call(gateway, model):
    model.script(Say(words(500), calls=[("task_ask_caller", {"question": "?"})]))
    view = await gateway.run("brief")
    assert outcome(view) == ("completed", "truncated")
    assert "max_tokens of 50" in view.note


@pytest.mark.parametrize("broken", [Cut(delay=0.03), Cut(abruptly=True), Overload()])
async def test_a_broken_stream_is_charged_in_full_and_replaced_by_the_retry(gateway, model, broken):
    model.script(broken, Say("A whole answer."))
    view = await gateway.run("bot")
    assert (outcome(view), [part.text for part in view.parts]) == (("completed", "done"), ["A whole answer."])
    first, second = await gateway.gateway.oversight.charges(ALICE, view.task.id)
    assert (first.presumed, second.presumed) == (True, False)
    assert first.amount > model.requests[0].billed
    assert view.task.usage.cost == first.amount + model.requests[1].billed


async def test_without_a_key_the_call_names_the_variable(gateway, model):
    view = await gateway.run("keyless")
    assert outcome(view) == ("rejected", "error")
    assert "Set TEST_UNSET_KEY" in view.note
    assert not model.requests


async def test_tools_run_side_by_side_and_all_results_return_together(gateway, model, tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    calls = [("waiter", {"message": str(a)}), ("waiter", {"message": str(b)}), ("failer", {"message": "go"})]
    calls += [
        ("typed", {"data": {"n": "x"}}),
        ("echo", {"message": {"a": 5}}),
        ("nothing", {}),
        ("echo", {"data": {"n": 2**53 + 1}}),
    ]
    model.script(Use(*calls, text="Let me look.", thinking="Several at once."), Say("Done."))
    view = await gateway.start("bot")
    await until(lambda: a.with_suffix(".started").exists() and b.with_suffix(".started").exists())
    a.touch(), b.touch()
    view = await gateway.settled(view)
    assert (outcome(view), view.text) == (("completed", "done"), "Done.")
    request = model.requests[1]
    assert [block["is_error"] for block in request.tool_result_blocks] == [False, False, True, True, True, True, False]
    expected = [
        "released",
        "released",
        "on fire",
        "input_schema",
        "must be a string",
        "no such tool",
        "9007199254740993",
    ]
    assert [word for word, result in zip(expected, request.tool_results, strict=True) if word not in result] == []


async def test_questions_from_the_model_and_from_its_tool_are_put_one_at_a_time(gateway, model):
    asking = Use(("task_ask_caller", {"question": "Which colour?"}), ("asker", {"message": "hi"}), thinking="Hm.")
    model.script(asking, Say("Thank you."))
    answers = {"Which colour?": "Red", "What is your name?": "Ada"}
    view = await gateway.run("bot")
    while view.task.state.paused:
        view = await gateway.reply(view, answers.pop(view.note))
    assert (outcome(view), answers) == (("completed", "done"), {})
    first, second = model.requests
    assert "Red" in second.tool_results[0]
    assert "Hello, Ada." in second.tool_results[1]
    assert view.task.usage.cost == first.billed + second.billed


async def test_images_and_pdfs_reach_the_model_and_are_counted_first(gateway, model):
    files = [File("a.jpg", PNG, "image/jpeg"), File("b.pdf", b"%PDF-1.4\n%%EOF"), File("c.txt", "naïve".encode())]
    view = await gateway.run("bot", "Look.", *files, Data({"k": 1}))
    content = model.requests[0].messages[0]["content"]
    sources = [(block["type"], block["source"]["media_type"]) for block in content if "source" in block]
    assert sources == [("image", "image/png"), ("document", "application/pdf")]
    assert "naïve" in model.requests[0].last_text
    assert (len(model.counts), view.task.usage.cost) == (1, model.bill)
    refused = await gateway.run("bot", File("song.mp3", b"\xff\xfb\x90\x00"))
    assert (outcome(refused), "song.mp3" in refused.note) == (("rejected", "error"), True)


@pytest.mark.parametrize(
    ("said", "expected", "data"),
    [({"n": 3}, "completed", {"n": 3}), ({"n": 12}, "failed", None), ("not JSON", "failed", None)],
)
async def test_the_output_schema_is_enforced(gateway, model, said, expected, data):
    model.script(Say(said))
    view = await gateway.run("shaped")
    assert (view.task.state, view.data) == (expected, data)
    assert model.requests[0].output_schema["required"] == ["n"]


async def test_cancel_closes_the_stream_and_charges_the_reservation(gateway, model):
    model.script(Say(words(100), hold=threading.Event()))
    view = await gateway.start("bot")
    request = await asyncio.to_thread(model.wait_for, 1)
    canceled = await gateway.tasks.cancel(ALICE, view.task.id)
    await until(request.done.is_set)
    assert request.abandoned
    assert model.bill < canceled.task.usage.cost <= 500_000_000


async def test_a_real_local_model_answers_within_its_cap(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_MODEL_KEY", "dummy-key")
    with local_model() as url:
        card = {"kind": "claude", "description": "Small.", "model": "smol", "max_tokens": 60, "ask": False}
        card |= {"system": "Answer in one sentence.", "base_url": url, "api_key_env": "TEST_MODEL_KEY"}
        async with core(tmp_path, {"smol": card}, settings={"prices": {"smol": {"input": 1, "output": 1}}}) as gateway:
            view = await gateway.run("smol", "What is the capital of France?")
    usage = view.task.usage
    print(outcome(view), repr(view.text), usage)
    assert view.task.state == "completed"
    assert view.text.strip()
    assert 0 < usage.output_tokens <= 60
    assert 0 < usage.cost <= usage.tokens * 1250
