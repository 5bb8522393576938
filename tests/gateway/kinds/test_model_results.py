"""What a model is shown of large and awkward content, and what is sent back to it."""

import asyncio
import base64
import io
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from isthmus.gateway.kinds.model.excerpts import Excerpts
from isthmus.gateway.tasks.parts import Data, File
from tests.support import large_agents
from tests.support.agents import KEY
from tests.support.core import ALICE, core, outcome, until
from tests.support.homes import claude_card, isthmus, python_card, write_home
from tests.support.large_agents import NEEDLE, lines, picture
from tests.support.model_server import Fail, Hang, Say, Use, words

pytestmark = pytest.mark.anyio

DONE = ("completed", "done")
TOOLS = {name: python_card(name, file=large_agents.__file__) for name in ("large", "awkward", "scanned")}


@pytest.fixture
async def gateway(tmp_path, model):
    cards = {
        **TOOLS,
        "bot": claude_card(model, tools=list(TOOLS)),
        "plain": claude_card(model, ask=False),
        "brief": claude_card(model, max_tokens=50),
    }
    async with core(tmp_path, cards) as running:
        yield running


def use(tool, message, **options):
    return Use((tool, {"message": message}), **options)


def id_in(text):
    return re.search(r'"([0-9a-f]{12})"', text)[1]


def searching(request):
    """Searches what was cut, reads on from the match, and answers with that."""
    text = "".join(request.tool_results) or request.last_text
    if "are left out" in text:
        return Use(("task_search", {"id": id_in(text), "text": "VAULT'S code"}))
    if found := re.search(r"At offset (\d+)", text):
        return Use(("task_read", {"id": id_in(request.raw.decode().replace("\\", "")), "offset": int(found[1])}))
    return NEEDLE if NEEDLE in text else "Not found."


def pictures(request):
    blocks = [block for message in request.messages for block in message["content"]]
    blocks += [inner for block in blocks for inner in block.get("content", ())]
    sources = (block["source"]["data"] for block in blocks if block["type"] == "image")
    return [Image.open(io.BytesIO(base64.b64decode(data))).size for data in sources]


@pytest.mark.parametrize("shape", ["text", "data", "file", "parts"])
async def test_a_megabyte_is_shown_in_part_and_can_be_searched_and_paged(gateway, model, shape):
    model.script(use("large", shape))
    model.respond = searching
    view = await gateway.run("bot")
    assert (outcome(view), view.text) == (DONE, NEEDLE)
    [first] = model.requests[1].tool_results
    assert ("Line 0 " in first, "Line 34999 " in first, NEEDLE in first, len(first) < 25_000) == (
        True,
        True,
        False,
        True,
    )
    assert re.search(r"Of 1,\d{3},\d{3} characters", first)
    assert model.requests[3].tool_results[0].startswith('<isthmus-data from="tool:large">')
    assert model.requests[3].usage.cache_read >= model.requests[2].usage.prompt
    [child] = await gateway.gateway.services.store.views(await gateway.children(view))
    assert NEEDLE in str(child.parts)


async def test_a_large_message_is_whole_if_it_can_be_paid_for_and_paged_if_not(gateway, model):
    assert not (await gateway.run("plain", "\n".join(lines(7_000)))).note
    assert (NEEDLE in model.requests[0].last_text, model.requests[0].tools) == (True, [])
    model.respond = searching
    view = await gateway.run("plain", "\n".join(lines(70_000)), "What is the code?")
    assert (outcome(view), view.text) == (DONE, NEEDLE)
    assert "What is the code?" in model.requests[1].last_text
    assert "shown an excerpt" in view.note


async def test_a_large_answer_to_a_question_is_paged_too(tmp_path, model):
    model.script(ask(thinking="Hm."))
    model.respond = searching
    async with core(tmp_path, {"bot": claude_card(model)}) as gateway:
        view = await gateway.reply(await gateway.run("bot"), "\n".join(lines(35_000)))
    assert (outcome(view), view.text) == (DONE, NEEDLE)


@pytest.mark.parametrize("count", [1, 35_000])
async def test_a_result_does_not_queue_behind_other_callers_pictures(monkeypatch, count):
    loop, done = asyncio.get_running_loop(), threading.Event()
    with ThreadPoolExecutor(1) as shared:
        monkeypatch.setattr(loop, "_default_executor", shared)
        shared.submit(done.wait)
        try:
            shown = await asyncio.wait_for(Excerpts().view([Data(lines(count))], "tool", 24_000, 24_000), 20)
        finally:
            done.set()
    assert len(shown) == (1 if count == 1 else 3)


async def test_many_results_share_one_turn(gateway, model):
    model.script(Use(*[("large", {"message": str(700 + number)}) for number in range(30)]))
    assert outcome(await gateway.run("bot")) == DONE
    results = model.requests[1].tool_results
    assert (len(set(map(id_in, results))), sum(map(len, results)) < 90_000) == (30, True)


async def test_a_search_is_for_plain_text_and_bad_arguments_are_explained(gateway, model):
    def respond(request):
        if len(request.tool_results) > 1:
            return "OK"
        name = id_in(request.tool_results[0])
        searches = [("task_search", {"id": name, "text": text}) for text in ("(.*)*x", "line")]
        return Use(*searches, ("task_read", {"id": "none"}), ("task_read", {"id": name, "offset": 10**9}))

    model.script(use("large", "text"))
    model.respond = respond
    await gateway.run("bot")
    expected = ("not found", "more matches, from offset", "Nothing has that id", "offset must be")
    assert all(part in result for part, result in zip(expected, model.requests[2].tool_results, strict=True))


async def test_a_long_loop_stays_within_the_window_and_resumes_the_same(tmp_path, model):
    calls = iter([*(use("large", str(80 + n), thinking="More.") for n in range(30)), ask(thinking="Hm.")])
    model.respond = lambda request: "So far." if "Summarise everything" in request.last_text else next(calls, "Done.")
    settings = {"prices": {"claude-sonnet-5-6": {"input": 0, "output": 0, "context_window": 20_000}}}
    async with core(tmp_path, {**TOOLS, "bot": claude_card(model, tools=["large"])}, settings=settings) as gateway:
        view = await gateway.reply(await gateway.run("bot", "Read them all."), "Yes.")
    assert (outcome(view), view.text, "summarised" in view.note) == (DONE, "Done.", True)
    assert max(request.usage.prompt + request.max_tokens for request in model.requests) <= 20_000
    assert all(text in model.requests[-1].texts[0] for text in ("Read them all.", "So far."))


def ask(**options):
    return Use(("task_ask_caller", {"question": "Go on?"}), **options)


@pytest.mark.parametrize("shape", ["twice", "wrapped", "base64"])
async def test_what_a_result_says_twice_is_shown_once(gateway, model, shape):
    model.script(use("awkward", shape))
    await gateway.run("bot")
    [result] = model.requests[1].tool_results
    assert (result.count("Oslo") - result.count("attached file Oslo"), "iVBOR" in result) == (1, False)


@pytest.mark.parametrize(
    ("shape", "told", "sizes"),
    [
        ("error", "did not complete", [(30, 30)]),
        ("wide", "wide.png", [(2000, 7)]),
        ("damaged", "the picture is damaged", []),
        ("album", "Of 120 pictures", [(1, 1), (2, 1), (3, 1), (4, 1)]),
        ("pdf", "could not be shown", []),
    ],
)
async def test_a_file_that_the_api_would_refuse_does_not_end_the_task(gateway, model, shape, told, sizes):
    model.script(use("awkward", shape, thinking="I will look."))
    assert outcome(await gateway.run("bot")) == DONE
    request = model.requests[-1]
    assert (told in "".join([*request.tool_results, request.last_text]), pictures(request)) == (True, sizes)
    if shape == "pdf":
        model.rejected.clear()


async def test_a_pdf_with_more_pages_than_the_api_takes_does_not_end_the_task(gateway, model):
    model.script(use("scanned", "1000", thinking="I will look."))
    model.respond = lambda request: Fail(413) if b"application/pdf" in request.raw else "OK"
    assert outcome(await gateway.run("bot")) == DONE
    assert "could not be shown" in model.requests[-1].last_text


async def test_a_picture_that_was_left_out_can_be_asked_for(gateway, model):
    model.script(use("awkward", "album"))
    model.respond = lambda request: (
        Use(("task_read", {"id": id_in(request.tool_results[0]), "file": 99})) if len(model.requests) == 2 else "OK"
    )
    await gateway.run("bot", File("tall.png", picture(30, 9000)))
    sizes = pictures(model.requests[-1])
    assert (sizes[0], sizes[-1]) == ((7, 2000), (99, 1))


async def test_a_turn_with_a_secret_goes_back_unchanged_and_is_not_stored(gateway, model):
    model.script(use("large", "3", text=f"I have {KEY}.", thinking="Hm."), ask(thinking="Hm."))
    asked = await gateway.run("bot")
    assert model.requests[1].texts[1] == f"I have {KEY}."
    view = await gateway.reply(asked, "Yes.")
    assert (outcome(view), len(model.requests[2].messages)) == (DONE, 1)
    assert all(text in model.requests[2].last_text for text in (NEEDLE, "Go on?", "Yes."))
    assert KEY not in str(await gateway.gateway.services.store.steps(view.task.id))


async def test_thinking_that_leaves_no_answer_says_what_to_raise(gateway, model):
    model.script(Say("Never reached.", thinking=words(100)))
    view = await gateway.run("brief")
    assert outcome(view) == ("failed", "error")
    assert all(text in view.note for text in ("No answer was written", "Raise max_tokens", "brief.yaml"))


def holding(schema, **more):
    return {"type": "object", "properties": {"x": schema}, "required": ["x"], **more}


async def test_a_schema_that_the_api_would_change_is_shown_and_checked_instead(tmp_path, model):
    tree = {"type": "array", "items": {"$ref": "#/$defs/tree"}}
    cases = [
        (holding({"type": "object", "additionalProperties": {"type": "integer"}}), {"a": 1}),
        (holding({"type": "object"}), {"a": 1}),
        (holding({"type": "object", "patternProperties": {"^a": {"type": "integer"}}}), {"a": 1}),
        (holding({"$ref": "#/definitions/n"}, definitions={"n": {"type": "integer"}}), 1),
        (holding({"enum": ["mb", "MB"]}), "MB"),
        (holding({"$ref": "#/$defs/tree"}, **{"$defs": {"tree": tree}}), [[]]),
        (holding({}), None),
    ]
    cards = {f"card{number}": claude_card(model, output_schema=schema) for number, (schema, _) in enumerate(cases)}
    async with core(tmp_path, cards) as gateway:
        for name, (_, value) in zip(cards, cases, strict=True):
            model.script(Say({"x": value}), Say({"y": value}))
            assert (await gateway.run(name)).data == {"x": value}
            assert (model.requests[-1].output_schema, '"required":["x"]' in model.requests[-1].system) == (None, True)
            assert "does not fit" in (await gateway.run(name)).note


def test_check_names_an_effort_that_the_model_refuses(tmp_path, model):
    cards = {
        "haiku": claude_card(model, model="claude-haiku-4-5-20251001", effort="low"),
        "older": claude_card(model, model="claude-sonnet-4-6", effort="xhigh"),
        "fine": claude_card(model, model="claude-haiku-5-5", effort="low"),
    }
    checked = isthmus(write_home(tmp_path, cards), "check")
    said = checked.stdout + checked.stderr
    assert re.search(r"haiku.yaml:\d+.*takes no effort", said)
    assert re.search(r'older.yaml:\d+.*no effort "xhigh"', said)
    assert "fine.yaml" not in said


@pytest.mark.parametrize(("name", "encoding"), [("a.csv", "cp1252"), ("notes", "latin-1"), ("a.txt", "utf-16-le")])
async def test_text_in_another_encoding_is_refused_for_that(gateway, model, name, encoding):
    view = await gateway.run("bot", File(name, "café;3\r\n".encode(encoding)))
    assert (outcome(view), model.requests) == (("rejected", "error"), [])
    assert f"cannot read {name}. Its encoding is not UTF-8" in view.note


async def test_a_call_that_is_cut_from_outside_counts_its_tokens(store, gateway, model):
    model.script(Hang("So far"))
    view = await gateway.start("bot")
    await until(lambda: model.requests)
    usage = (await gateway.tasks.cancel(ALICE, view.task.id)).task.usage
    assert (usage.input_tokens >= model.requests[0].usage.prompt > 0, usage.output_tokens) == (True, 4096)
