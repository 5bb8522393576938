"""However an agent cuts, labels or encodes its text, the caller gets the same text once."""

import base64
import random
from itertools import accumulate, pairwise

import pytest

from isthmus.gateway.tasks.events import Status
from isthmus.gateway.tasks.parts import Data, File, Text
from tests.support.core import core, outcome
from tests.support.remotes import Remote
from tests.support.scripted_remote import ScriptedRemote, artifact, error, message, status, task, working

pytestmark = pytest.mark.anyio

SKY = "The sky is blue."
PIECES = ["The sky ", "is ", "blue."]
GROWING = list(accumulate(PIECES))
BEGUN, DONE = status("working"), status("completed")
THOUGHT = {"text": "Let me think.", "metadata": {"adk_thought": True}}
CALL = {"data": {"id": "c", "name": "look_up", "args": {}}, "metadata": {"adk_type": "function_call"}}
RESULT = {"data": {"id": "c", "name": "look_up", "response": {}}, "metadata": {"adk_type": "function_response"}}


def appended(texts, **fields):
    return [artifact(text, append=bool(at), **fields) for at, text in enumerate(texts)]


def as_file(text, encoding="utf-8", **fields):
    content = base64.b64encode(text.encode(encoding)).decode()
    return {"raw": content, "mediaType": f"text/plain; charset={encoding}", **fields}


SHAPES = {
    "messages": [*map(message, PIECES), DONE],
    "messages of one id": [*(message(each, messageId="m") for each in ("The s", "ky is bl", "ue.")), DONE],
    "growing messages": [*map(message, GROWING), DONE],
    "messages, then all again": [*map(message, [*PIECES, SKY]), DONE],
    "messages, then all in the status": [*map(message, PIECES), status("completed", SKY)],
    "messages, then an artifact": [*map(message, PIECES), artifact(SKY), DONE],
    "messages and reasoning": [
        *map(message, PIECES),
        message("Hm.", metadata={"agno_content_category": "reasoning"}),
        DONE,
    ],
    "statuses": [*working(*PIECES), DONE],
    "statuses cut anywhere": [*working("The sk", "y is b", "lue."), DONE],
    "growing statuses": [*working(*GROWING), DONE],
    "progress, then statuses": [*working("Searching...", "Found two pages.", *PIECES), DONE],
    "progress, then the answer": [*working("Searching", "Step 2 of 2", SKY), DONE],
    "progress, then a last status": [*working("Searching... ", "Reading it. "), status("completed", SKY)],
    "statuses, the last one final": [*working(*PIECES[:2]), status("completed", PIECES[2])],
    "statuses, then all again": [*working(*PIECES, SKY), DONE],
    "statuses, then a sign-off": [*working(*PIECES), status("completed", "Task completed.")],
    "statuses, then a tool's result": [*working(*PIECES, RESULT), DONE],
    "a status with a thought": [status("completed", THOUGHT, SKY)],
    "chunks, then all again": [*appended(PIECES), artifact(SKY, lastChunk=True), DONE],
    "chunks, then all appended": [*appended(PIECES), artifact(SKY, append=True, lastChunk=True), DONE],
    "chunks, then all under a new id": [*appended(PIECES), artifact(SKY + "\n", id="b", name="final"), DONE],
    "growing chunks": [*map(artifact, GROWING), DONE],
    "growing chunks, appended": [*appended(GROWING), DONE],
    "chunks, each with a new id": [*(artifact(each, id=each) for each in PIECES), DONE],
    "growing chunks, each with a new id": [*(artifact(each, id=each) for each in GROWING), DONE],
    "a draft that is replaced": [artifact("Let me see. "), artifact(SKY, append=False), DONE],
    "a thought in the artifact": [artifact(THOUGHT, SKY), DONE],
    "a thought as the first chunk": [*appended([THOUGHT, *PIECES]), DONE],
    "a thought as an artifact": [artifact("Hm.", id="t", metadata={"adk_thought": True}), artifact(SKY), DONE],
    "tool calls as artifacts": [artifact(CALL, id="c"), artifact(RESULT, id="r"), artifact(SKY), DONE],
    "text as a file": [artifact(as_file(SKY)), DONE],
    "text as a file in UTF-16": [status("completed", as_file(SKY, "utf-16"))],
    "text as chunks of a file": [*appended(map(as_file, PIECES)), DONE],
    "bad metadata": [artifact({"text": SKY, "metadata": "none"}, name=7), DONE],
}
STREAMED_ONLY = {
    "messages with no task": [message(each, taskId=None, id=None) for each in PIECES],
    "messages that come first": [*map(message, PIECES), DONE],
    "a task after the last status": [BEGUN, DONE, task("completed", history=[message(SKY)])],
    "messages, and a task after": [BEGUN, *map(message, PIECES), DONE, task("completed", history=[message(SKY)])],
    "an artifact after the last status": [BEGUN, DONE, artifact(SKY)],
    "chunks without append": [*map(artifact, PIECES), DONE],
    "chunks with append false": [*(artifact(each, append=False) for each in PIECES), DONE],
    "chunks without append, then all again": [*map(artifact, [*PIECES, SKY]), DONE],
    "events that are not A2A": [BEGUN, message("The sky "), b"oops", b'{"result": {}}', message("is blue."), DONE],
    "the request echoed": [BEGUN, message("Hello", role="user"), message(SKY), DONE],
}


@pytest.fixture(scope="module", params=[f"{v} {way}" for v in ("0.1", "0.3", "1.0") for way in ("streamed", "polled")])
def remote(request):
    version, way = request.param.split()
    with Remote(app=ScriptedRemote(version, way == "streamed")) as started:
        yield started


streamed = pytest.mark.parametrize("remote", ["0.1 streamed", "0.3 streamed", "1.0 streamed"], indirect=True)


@pytest.fixture
async def gateway(tmp_path, remote):
    remote.reset()
    async with core(tmp_path, {"far": remote.card()}) as running:
        yield running


@pytest.fixture
def played(gateway, remote):
    async def play(*turns, **options):
        remote.app.play(*turns, **options)
        return await gateway.run("far")

    return play


async def progress_of(gateway, view):
    entries = await gateway.gateway.services.store.entries(view.task.id, 0, 10_000)
    statuses = [entry.event for entry in entries if isinstance(entry.event, Status)]
    return [each.message.text for each in statuses if each.state.running and each.message and each.message.text]


def sent_parts(remote):
    return remote.requests("send")[-1].body["params"]["message"]["parts"]


async def test_every_shape_gives_the_text_once(played):
    views = {name: await played([BEGUN, *events]) for name, events in SHAPES.items()}
    assert {name: (view.parts, view.note) for name, view in views.items() if view.parts != [Text(SKY)]} == {}
    assert {name: view.note for name, view in views.items() if view.note} == {
        "statuses, then a sign-off": "Task completed."
    }


@streamed
async def test_so_do_the_shapes_of_agents_that_store_nothing(played):
    views = {name: await played(events, stores=False) for name, events in STREAMED_ONLY.items()}
    assert {name: (view.parts, view.note) for name, view in views.items() if view.parts != [Text(SKY)]} == {}


async def test_text_of_any_script_may_be_cut_anywhere(played):
    chance = random.Random(15)
    for text in ("Paris is in France, and lies on the Seine. It is big.", "天空是蓝色的。草是绿色的。"):
        for shape in (lambda pieces: map(message, pieces), lambda pieces: working(*pieces), appended):
            cuts = [0, *sorted(chance.sample(range(1, len(text)), 6)), len(text)]
            pieces = [text[start:end] for start, end in pairwise(cuts)]
            assert (await played([BEGUN, *shape(pieces), DONE])).text == text, pieces


async def test_a_line_of_progress_is_not_the_start_of_the_answer(played):
    chinese = "天空是蓝色的。"
    for events, answer in [
        ([*working("正在搜索"), status("completed", chinese)], chinese),
        ([*working("正在搜索", "正在阅读网页", chinese), DONE], chinese),
        ([*working("正在搜索", "天空", "是蓝色的。"), DONE], chinese),
        ([*working("検索中"), status("completed", "空は青いです。")], "空は青いです。"),
        ([*working("Searching the web "), status("completed", "no results found")], "no results found"),
        ([*working("正在", "下雨", "。"), DONE], "正在下雨。"),
        ([*working("The sky is "), status("completed", "blue.")], SKY),
    ]:
        assert (await played([BEGUN, *events])).text == answer


async def test_json_may_be_cut_anywhere(played):
    for pieces in (['{"a":', "1", "}"], ['{"', "sky", '":"', "Blue", '"}'], ["[[", "1", "]]"]):
        for events in (
            [*working(*pieces), DONE],
            [*working(*pieces[:-1]), status("completed", pieces[-1])],
            [*map(message, pieces), DONE],
        ):
            assert (await played([BEGUN, *events])).text == "".join(pieces)
    assert (await played([BEGUN, *working("Searching", '{"a":', "1}"), DONE])).text == '{"a":1}'
    assert (await played([BEGUN, *working('{"step":1}', '{"step":2}'), DONE])).text == '{"step":2}'


@streamed
async def test_a_character_may_be_cut_in_half(played):
    assert (await played([*appended(["Hi \ud83d", "\ude00 and \ude00"]), DONE])).text == "Hi 😀 and \ufffd"


async def test_text_that_really_repeats_itself_is_kept(played, remote):
    for pieces in (["ha", "ha", "ha"], ["very ", "very good"], ["=" * 40, "=" * 50], ["1", "10", "100"], ["a\n"] * 3):
        events = [*appended(pieces[:-1]), artifact(pieces[-1], append=True, lastChunk=True)]
        assert (await played([*events, DONE])).text.split() in (
            "".join(pieces).split(),
            [] if remote.app.streaming else pieces,  # Stored parts with no sign of a cut are paragraphs.
        )


async def test_separate_things_stay_separate(played):
    view = await played([artifact("Paris", id="a"), artifact("Paris", id="b"), artifact("Rome", id="c"), DONE])
    assert len(view.artifacts) == 3
    view = await played([artifact(as_file(SKY, filename="sky.txt")), DONE])
    assert view.parts == [File("sky.txt", SKY.encode(), "text/plain; charset=utf-8")]


async def test_a_bad_part_costs_only_itself(played):
    view = await played([artifact({"raw": "*", "mediaType": "image/png"}, SKY), DONE])
    assert (outcome(view), view.text, type(view.parts[1])) == (("completed", "done"), SKY, Data)


@streamed
async def test_thoughts_and_tool_calls_are_progress(gateway, played):
    noted = BEGUN | {"metadata": {"agno_event_type": "tool_call_started", "tool_name": "search"}}
    view = await played([*working(CALL, RESULT), noted, artifact(THOUGHT, SKY), DONE])
    assert await progress_of(gateway, view) == ["Calling look_up", "Calling search", "Let me think."]


async def test_a_question_is_shown_wherever_it_is(gateway, played):
    ship, asking = "Ship it today?", status("input-required")
    interrupt = {"data": {"id": "1", "value": ship}}
    for events in (
        [artifact(interrupt), asking],
        [artifact(ship), asking],
        [BEGUN, *map(message, ["Ship ", "it ", "today?"]), asking],
        [status("input-required", {"data": {"question": ship}})],
        [artifact(interrupt, name="Interrupt"), status("input-required", "Hello")],
    ):
        view = await played(events, [artifact("Shipped.", id="b"), DONE])
        assert (view.task.state, view.note) == ("input-required", ship), events
    assert (await gateway.reply(view, "yes")).parts == [Text("Shipped.")]


@pytest.mark.parametrize(("reply", "confirmed"), [("Yes.", True), ("no, not that one", False)])
async def test_a_confirmation_is_put_into_words_and_answered_after_a_restart(remote, tmp_path, reply, confirmed):
    arguments = {"originalFunctionCall": {"name": "refund", "args": {"order": "A1"}}}
    asking = status("input-required", {"data": {"id": "c1", "name": "adk_request_confirmation", "args": arguments}})
    remote.reset()
    remote.app.play([asking], [artifact(SKY), DONE])
    async with core(tmp_path, {"far": remote.card()}) as first:
        view = await first.run("far")
        assert view.note == 'Call refund with {"order":"A1"}?\nAnswer "yes" to approve, or "no".'
    async with core(tmp_path) as second:
        view = await second.reply(view, "yes, but only half")
        assert 'must be "yes" or "no"' in view.note and "Call refund" in view.note
        assert len(remote.requests("send")) == 1
        assert (await second.reply(view, reply)).text == SKY
    (part,) = sent_parts(remote)
    assert part["data"] == {"id": "c1", "name": "adk_request_confirmation", "response": {"confirmed": confirmed}}
    assert part["metadata"] == {"adk_type": "function_response"}


@pytest.mark.parametrize(("reply", "decision"), [("yes", "approve"), ("no", "reject")])
async def test_langchains_approvals_get_a_decision_for_each_call(gateway, played, remote, reply, decision):
    calls = [{"name": "refund", "args": {"order": order}} for order in ("A1", "B2")]
    interrupt = artifact({"data": {"id": "1", "value": {"action_requests": calls}}}, name="Interrupt")
    view = await played([interrupt, status("input-required")], [artifact(SKY, id="b"), DONE])
    assert view.note.startswith('Call refund with {"order":"A1"}?\nCall refund with {"order":"B2"}?\nAnswer "yes"')
    assert (await gateway.reply(view, reply)).parts == [Text(SKY)]
    assert [part["data"] for part in sent_parts(remote)] == [{"resume": {"decisions": [{"type": decision}] * 2}}]


async def test_an_interrupt_is_answered_in_its_own_form_and_a_refusal_keeps_the_question(gateway, played, remote):
    asking = status("input-required", "Which size?", {"data": {"interrupts": [{"interruptId": "i1", "name": "size"}]}})
    refusal = error(-32602, "Not in stock.")
    late = [BEGUN, refusal] if remote.app.streaming else [refusal]
    view = await played([asking], [refusal], late, [artifact(SKY), DONE])
    for _ in range(2):
        view = await gateway.reply(view, "XL")
        assert view.note.count("Not in stock.") == view.note.count("Which size?") == 1
    assert (await gateway.reply(view, "M")).text == SKY
    assert [part["data"] for part in sent_parts(remote)] == [
        {"interruptResponse": {"interruptId": "i1", "response": "M"}}
    ]
