"""The worker with each real framework, over its pipes, against the model server."""

import base64
import json
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.frameworks import FOLDER, NAMES, OFFLINE, entry, interpreter, model_variables
from tests.support.frameworks.worker import Worker
from tests.support.model_server import Fail, Say, Use
from tests.support.outside import slow_install

pytestmark = slow_install
each = pytest.mark.parametrize("name", NAMES)

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
HISTORY = [{"role": "user", "text": "I am Ivy."}, {"role": "agent", "text": "Hello, Ivy."}]
REFUND = ("refund", {"order": "A1"})


def encoded(content):
    return base64.b64encode(content).decode()


class Workers:
    """Two processes for each framework, started on first use. Imports are slow, so one process loads many agents."""

    def __init__(self, stack, folder, server):
        self.refunds = folder / "refunds"
        self.folder = folder
        self._stack, self._server, self._started = stack, server, {}

    def __call__(self, name, agent=None, *, other=False):
        if (name, other) not in self._started:
            variables = {**model_variables(self._server), "REFUNDS": str(self.refunds)}
            self._started[name, other] = self._stack.enter_context(Worker(interpreter(name), self.folder, **variables))
        worker = self._started[name, other]
        wanted = entry(name, f"variants.py:{agent}") if agent else entry(name)
        if worker.entry != wanted:
            worker.loaded = worker.load(wanted).being("loaded")
        return worker

    @property
    def ran(self):
        return self.refunds.read_text().split()


@pytest.fixture(scope="module")
def started(model_server, tmp_path_factory):
    with ExitStack() as stack:
        yield Workers(stack, tmp_path_factory.mktemp("workers"), model_server)


@pytest.fixture
def workers(started, model):
    started.refunds.write_text("")
    return started


@each
def test_it_streams_text_and_reports_tool_calls(workers, model, name):
    worker = workers(name)
    assert (worker.loaded["framework"], worker.loaded["files"]) == (name, [str(FOLDER / name / "shop.py")])
    model.script(
        Use(("look_up", {"order": "A1"}), text="Let me look.", thinking="Hidden."), Say("It came on Monday, at noon.")
    )
    done = worker.turn("Where is A1?").being("done")
    assert (done["text"], done["data"]) == ("It came on Monday, at noon.", None)
    assert done.shown == ["Let me look.", "It came on Monday, at noon."]
    assert len(done.of("text")) > 2
    assert done.progress == ["Calling look_up"]
    assert "Order A1 was delivered." in model.requests[-1].tool_results[0]


@each
def test_a_context_goes_on_in_another_process_and_no_other_caller_sees_it(workers, model, name):
    model.script(Use(("look_up", {"order": "A1"}), thinking="Hidden."), "First.", "Other.", "Second.")
    first = workers(name).turn("Où est A1?").being("done")
    workers(name).turn("I am Max.", caller="max").being("done")
    assert model.requests[-1].texts == ["I am Max."]
    second = workers(name, other=True).turn("And now?", state=first["state"], history=HISTORY).being("done")
    assert [text for text in model.requests[-1].texts if text] == ["Où est A1?", "First.", "And now?"]
    assert "Order A1 was delivered." in json.dumps(model.requests[-1].body)
    assert (second.shown, second.progress) == (["Second."], [])


@each
def test_yes_runs_the_tool_once_and_anything_else_never(workers, model, name):
    model.script(Use(REFUND, thinking="Hidden."))
    question = workers(name).turn("Refund A1.").being("question")
    assert question["text"] == 'Call refund with {"order": "A1"}? Answer "yes" to approve.'
    assert question["data"] == {"tool": "refund", "arguments": {"order": "A1"}}
    workers(name).turn("Hello.", caller="max").being("done")
    assert model.requests[-1].texts == ["Hello."]

    workers(name, other=True).answer(question, "not on Sundays", data=True).being("done")
    assert "not on Sundays" in model.requests[-1].tool_results[0]
    assert workers.ran == []

    model.script("Refunded.")
    done = workers(name, other=True).answer(question, "yes").being("done")
    assert (done["text"], done.shown, workers.ran) == ("Refunded.", ["Refunded."], ["A1"])
    assert "Order A1 is refunded." in model.requests[-1].tool_results[0]

    model.script(Use(REFUND))
    workers(name).turn("Again.", state=done["state"]).being("question")
    assert workers.ran == ["A1"]


@each
def test_the_callers_files_and_data_reach_the_model(workers, model, name):
    pdf = encoded(b"%PDF-1.4 a bill %%EOF")
    # For OpenAI's models ADK uploads a PDF to the Files API, which the model server does not have.
    bills = [] if name == "adk" else [{"name": "bill.pdf", "media_type": "application/pdf", "content": pdf}]
    workers(name).turn(
        "See these.",
        {"data": {"order": "B2"}},
        {"name": "dot.png", "media_type": None, "content": PIXEL},
        *bills,
        {"name": "a.csv", "media_type": "text/csv; charset=utf-8", "content": encoded(b"order,total")},
    ).being("done")
    request = model.requests[-1]
    assert '{"order": "B2"}' in request.last_text
    assert all(content in json.dumps(request.body) for content in (PIXEL, "order,total"))
    assert json.dumps(request.body).count(pdf) == len(bills)


@each
def test_a_spent_cap_fails_the_turn_without_a_retry(workers, model, name):
    model.script(Use(("look_up", {"order": "A1"})), Fail(402, "The cap is spent."))
    assert "The cap is spent." in workers(name).turn("Where is A1?").being("failed")["message"]
    assert len(model.requests) == 2
    workers(name).turn("Hello.").being("done")
    assert model.requests[-1].texts == ["Hello."]


@each
def test_history_stands_in_for_a_state_that_is_missing_or_does_not_load(workers, model, name):
    worker = workers(name, "clerk")
    state = json.loads(worker.turn("Hello.").being("done")["state"])
    broken = [json.dumps({**state, "saved": {"a": 1}}), json.dumps({**state, "framework": "other"}), "?"]
    for state in [None, *broken]:
        worker.turn("Who am I?", state=state, history=HISTORY).being("done")
        assert model.requests[-1].texts == ["I am Ivy.", "Hello, Ivy.", "Who am I?"]
        assert "You help with orders." in model.requests[-1].system


@each
def test_a_question_whose_state_does_not_load_fails(workers, model, name):
    model.script(Use(REFUND))
    question = workers(name, "clerk").turn("Refund A1.").being("question")
    question["state"] = json.dumps({**json.loads(question["state"]), "saved": {"a": 1}})
    assert "no longer loads" in workers(name, "clerk").answer(question, "yes").being("failed")["message"]


@pytest.mark.parametrize(
    ("name", "agent"),
    [*((name, "clerk") for name in NAMES), ("langgraph", "clerk_per_call"), ("langgraph", "sync_team")],
)
def test_each_call_is_asked_about_and_none_is_repeated(workers, model, name, agent):
    model.script(
        Use(("note", {"words": "before"})),
        Use(("refund", {"order": "A1"}), ("note", {"words": "beside"}), ("refund", {"order": "B2"})),
        Use(("refund", {"order": "C3"})),
        "All done.",
    )
    ending = workers(name, agent).turn("Refund them.")
    for other in (True, False, True):
        order = ending.being("question")["data"]["arguments"]["order"]
        assert order not in workers.ran
        ending = workers(name, agent, other=other).answer(ending, "keep it" if order == "B2" else "yes")
    assert ending.being("done")["text"] == "All done."
    assert sorted(workers.ran) == ["A1", "C3", "before", "beside"]
    assert len(model.requests) == 4
    assert "keep it" in "".join(model.requests[2].tool_results)


@each
def test_a_tool_that_exits_fails_only_its_turn(workers, model, name):
    model.script(Use(("note", {"words": "exit"})))
    failed = workers(name, "clerk").turn("Leave.").being("failed")
    assert failed["message"].startswith(f"SystemExit: 3 ({FOLDER / name / 'variants.py'}:")
    assert workers(name, "clerk").turn("Hello.").being("done").shown == ["OK"]
    assert [request.texts for request in model.requests] == [["Leave."], ["Hello."]]


@each
def test_structured_output_is_data(workers, model, name):
    receipt = {"order": "A1", "total": 9.5}
    model.script(Use(("Receipt", receipt)) if name == "strands" else Say(receipt))
    worker = workers(name, "receipt")
    done = worker.turn("A receipt, please.").being("done")
    assert (done["data"], json.loads(done["text"]), done.progress) == (receipt, receipt, [])
    assert worker.loaded["description"] == (None if name == "langgraph" else "Writes receipts.")


@pytest.mark.parametrize(("name", "file"), [("adk", "A1.png"), ("langgraph", "file.png"), ("pydantic-ai", "A1.png")])
def test_its_files_come_out(workers, model, name, file):
    model.script(Use(("label", {"order": "A1"})))
    done = workers(name, "files").turn("A label, please.").being("done")
    content = encoded(b"\x89PNG\xff")
    assert done.of("file") == [{"type": "file", "name": file, "media_type": "image/png", "content": content}]


def test_adk_artifacts_stay_with_their_context(workers, model):
    model.respond = lambda request: Say() if request.tool_results else Use(("label", {"order": "A1"}))
    first = workers("adk", "files").turn("A label.").being("done")
    workers("adk", "files").turn("Another.", state=first["state"]).being("done")
    workers("adk", "files").turn("A label.").being("done")
    assert ["A1.png" in request.tool_results[0] for request in model.requests[1::2]] == [False, True, False]


@pytest.mark.parametrize(
    ("name", "agent", "before"),
    [
        ("adk", "team", [Use(("transfer_to_agent", {"agent_name": "refunds"}))]),
        ("langgraph", "team", []),
        ("openai-agents", "team", [Use(("transfer_to_refunds", {}))]),
        ("openai-agents", "delegating", [Use(("refunds", {"input": "Refund A1."}))]),
        ("strands", "team", [Use(("handoff_to_agent", {"agent_name": "refunds", "message": "Yours."})), "Passed on."]),
        ("strands", "graph", ["Passed on."]),
        ("strands", "delegating", [Use(("refunds", {"input": "Refund A1."}))]),
    ],
)
def test_a_member_of_a_team_asks(workers, model, name, agent, before):
    model.respond = lambda request: Say("Settled.")
    model.script(*before, Use(("note", {"words": "before"})), Use(REFUND))
    question = workers(name, agent).turn("Refund A1.").being("question")
    assert question["data"] == {"tool": "refund", "arguments": {"order": "A1"}}

    count = len(model.requests)
    workers(name, agent).turn("Hello.", caller="max").being("done")
    assert not any("A1" in json.dumps(request.texts) for request in model.requests[count:])

    count = len(model.requests)
    workers(name, agent).answer(question, "not today").being("done")
    assert "not today" in model.requests[count].tool_results[0]
    done = workers(name, agent, other=True).answer(question, "yes").being("done")
    assert (done["text"], done.shown[-1], workers.ran) == ("Settled.", "Settled.", ["before", "A1"])
    workers(name, agent).turn("Thanks.", state=done["state"], history=HISTORY).being("done")


@pytest.mark.parametrize("name", ["pydantic-ai", "strands"])
def test_a_tool_asks_in_its_own_words(workers, model, name):
    model.script(Use(("ask", {"question": "Which size?"})))
    question = workers(name, "asking").turn("A shirt.").being("question")
    assert question["text"] == "Which size?"
    workers(name, "asking").answer(question, "large").being("done")
    assert model.requests[-1].tool_results == ["large"]


def test_an_adk_workflow_asks_and_returns_data(workers):
    question = workers("adk", "asking").turn("A shirt.").being("question")
    assert question["text"] == "Which size?"
    assert workers("adk", "asking", other=True).answer(question, "large").being("done")["data"] == {"size": "large"}


def test_a_graph_without_messages_takes_and_returns_data(workers):
    worker = workers("langgraph", "asking")
    assert "order, size, wrapped" in worker.turn("A shirt.").being("failed")["message"]
    size = worker.turn({"data": {"order": "A1"}}).being("question")
    assert (size["text"], size["data"]) == ('Which size?\n{"order": "A1"}', {"question": "Which size?", "order": "A1"})
    wrapping = worker.answer(size, "this one", data={"eu": 40})
    assert worker.answer(wrapping, "no").being("done")["data"] == {"order": "A1", "size": {"eu": 40}, "wrapped": False}
    assert worker.answer(wrapping, "yes").being("done")["data"]["wrapped"] is True


def test_an_entrypoint_does_not_repeat_its_tasks(workers):
    worker = workers("langgraph", "functional")
    assert worker.answer(worker.turn("one"), "two").being("done")["text"] == "one, two"
    assert workers.ran == ["one"]


def test_a_breakpoint_is_an_approval(workers, model):
    worker = workers("langgraph", "breaking")
    model.script(Use(REFUND))
    question = worker.turn("Refund A1.").being("question")
    assert question["text"] == 'Call refund with {"order": "A1"}? Answer "yes" to approve.'
    recovered = worker.turn(state=question.of("checkpoint")[-1]["state"], recover=True)
    assert recovered.being("question")["text"] == question["text"]
    worker.answer(question, "not today").being("done")
    assert ("not today" in model.requests[-1].tool_results[0], workers.ran) == (True, [])
    worker.answer(question, "yes").being("done")
    assert workers.ran == ["A1"]


@pytest.mark.parametrize("agent", ["clerk", "team", "sync_team"])
def test_a_graph_recovers_from_each_checkpoint_without_repeating_what_it_holds(workers, model, agent):
    model.respond = lambda request: Say("Noted.") if request.tool_results else Use(("note", {"words": "once"}))
    checkpoints = workers("langgraph", agent).turn("Take a note.").being("done").of("checkpoint")
    work = []
    for checkpoint in checkpoints:
        calls, runs = len(model.requests), len(workers.ran)
        done = workers("langgraph", agent, other=True).turn(state=checkpoint["state"], recover=True)
        assert done.being("done")["text"] == "Noted."
        work.append((len(model.requests) - calls, len(workers.ran) - runs))
    assert work == sorted(work, reverse=True)
    assert set(work) == {(2, 1), (1, 1), (1, 0), (0, 0)}


def test_a_graph_waits_until_its_checkpoint_is_stored(workers, model):
    worker = workers("langgraph", "clerk")
    worker.start("Hello.")
    assert worker.receive()["type"] == "checkpoint"
    with pytest.raises(AssertionError):
        model.wait_for(1, timeout=0.3)
    worker.send({"type": "stored"})
    worker.finish().being("done")


def test_a_graph_keeps_only_the_checkpoints_that_it_needs(workers):
    state = None
    for _ in range(3):
        state = workers("langgraph", "team").turn("Hello.", state=state).being("done")["state"]
    assert len(json.loads(state)["saved"]["checkpoints"]) == 1

    first = workers("langgraph", "tally").turn({"data": {"seen": ["a"]}}).being("done")
    second = workers("langgraph", "tally").turn('{"seen": ["b"]}', state=first["state"]).being("done")
    assert second["data"] == {"seen": ["a", 1, "b", 3]}


def test_text_that_a_guardrail_refuses_is_not_streamed(workers, model):
    model.script("It is a secret.")
    assert workers("openai-agents", "guarded").turn("Tell me.").being("failed").shown == []


def test_a_strands_agent_that_only_a_tool_knows_forgets_each_caller(workers, model):
    for secret in ("Ivy's", "Max's"):
        model.script(Use(("consult", {"question": secret})))
        workers("strands", "consulting").turn("Ask the expert.").being("done")
    consulted = {tuple(request.texts) for request in model.requests if "consult" not in request.tool_names}
    assert consulted == {("Ivy's",), ("Max's",)}


def test_a_strands_agent_writes_no_caller_to_its_session_or_the_log(workers, model):
    model.script("Private.")
    workers("strands", "clerk").turn("Private?").being("done")
    files = [*(workers.folder / "sessions").rglob("*.json"), workers.folder / "stderr"]
    assert not any("Private" in file.read_text() for file in files)


@each
def test_the_shop_runs_natively(model, name):
    model.script(Use(("look_up", {"order": "A1"})), "It came.")
    program = "import asyncio, native; print(asyncio.run(native.native('Where is A1?')))"
    options = {"cwd": FOLDER / name, "env": {**OFFLINE, **model_variables(model)}}
    done = subprocess.run([interpreter(name), "-c", program], **options, capture_output=True, text=True)
    assert done.stdout == "It came.\n", done.stderr
