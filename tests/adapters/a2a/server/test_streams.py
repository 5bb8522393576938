import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.a2a_dialects import Dialect, Refused, content, note, state
from tests.support.homes import Server, eventually, python_card, write_home

NUMBERS = "".join(f"{number}," for number in range(100))
resubscribing = pytest.mark.parametrize("speak", ["0.1", "0.3", "1.0", "rest"], indirect=True)


def text(events):
    return "".join(part for event in events for part in content(event))


def test_a_stream_opens_with_the_task_and_gives_progress_then_the_answer_once(speak):
    counter = speak("counter")
    with counter.stream("3") as stream:
        events = list(stream)
    assert (bool(events[0]["id"]), state(events[0]), state(events[-1])) == (True, "working", "completed")
    assert [note(event) for event in events if note(event)] == ["step 1", "step 2", "step 3"]
    assert text(events) == "counted to 3"
    if counter.name in ("0.1", "0.3"):
        assert [event for event in events if event.get("final")] == events[-1:]


def test_a_stream_ends_at_a_question_and_the_reply_can_be_streamed(speak):
    asker = speak("asker")
    with asker.stream("Hi") as stream:
        first, *_, last = stream
    assert (state(last), note(last), last.get("final", True)) == ("input-required", "What is your name?", True)
    with asker.stream("Ada", task=first["id"]) as stream:
        events = list(stream)
    assert (state(events[-1]), text(events)) == ("completed", "Hello, Ada.")


@resubscribing
def test_only_later_chunks_say_append_and_only_the_last_says_so(speak):
    with speak("streamer").stream("3") as stream:
        chunks = [event["artifact"] | event for event in stream if "artifact" in event]
    assert [chunk["append"] for chunk in chunks] == [False] + [True] * (len(chunks) - 1)
    assert [chunk["lastChunk"] for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    assert text(chunks) == "chunk 0\nchunk 1\nchunk 2\n"


@resubscribing
def test_resubscribers_miss_nothing_and_get_nothing_twice(speak, tmp_path):
    halves = speak("halves")
    task = halves.start(str(tmp_path / "go"))
    with halves.subscribe(task) as early:
        eventually(lambda: "40," in text([halves.get(task)]))
        with halves.subscribe(task) as late:
            (tmp_path / "go").touch()
            assert text(early) == text(late) == NUMBERS


@resubscribing
def test_a_finished_task_cannot_be_subscribed_to(speak):
    echo = speak("echo")
    with pytest.raises(Refused, match="already ended") as refused, echo.subscribe(echo.send("Hi")["id"]):
        pass
    assert refused.value.code == (400 if echo.name == "rest" else -32004)


@resubscribing
def test_only_a_current_subscriber_waits_for_a_paused_task_to_go_on(speak):
    asker = speak("asker")
    task = asker.send("Hi")["id"]
    with asker.subscribe(task) as stream:
        assert state(next(stream)) == "input-required"
        asker.send("Ada", task=task)
        assert state(list(stream)[-1]) == ("completed" if asker.new else "input-required")


def test_a_task_outlives_its_stream(speak, tmp_path):
    waiter = speak("waiter")
    task = waiter.start(str(tmp_path / "go"))
    eventually((tmp_path / "go.started").exists)
    (tmp_path / "go").touch()
    eventually(lambda: content(waiter.get(task)) == ["released"])


def test_a_reader_that_stalls_holds_up_nothing_and_loses_nothing(alice):
    flood = Dialect("1.0", alice, "flood")
    with flood.stream("Go") as stream:
        task = next(stream)["id"]
        query = {"status": "TASK_STATE_COMPLETED", "historyLength": 0}
        eventually(lambda: task in alice.get("/a2a/flood/rest/tasks", params=query).text, 90)
        assert len(text(stream)) == 200 * 60_000


def test_at_shutdown_a_stream_says_why_it_ends_and_a_wait_gives_the_task_to_come_back_to(tmp_path):
    with (
        Server(write_home(tmp_path, {"waiter": python_card("waiter")})) as server,
        httpx2.Client(base_url=server.url, headers=server.headers(), timeout=60) as http,
        ThreadPoolExecutor(1) as pool,
    ):
        waiter = Dialect("0.3", http, "waiter")
        blocked = pool.submit(waiter.send, str(tmp_path / "go"))
        eventually((tmp_path / "go.started").exists)
        with waiter.stream(str(tmp_path / "go")) as stream:
            streamed = next(stream)["id"]
            assert server.stop() == 0
            assert f"Task {streamed} is kept" in list(stream)[-1]["error"]["message"]
        assert state(blocked.result()) == "working"
        (tmp_path / "go").touch()
        server.start()
        for task in (streamed, blocked.result()["id"]):
            eventually(lambda task=task: content(waiter.get(task)) == ["released"])


def test_an_older_client_that_reads_only_streams_is_refused_in_one(alice):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tasks/resubscribe", "params": {"id": "none"}}
    response = alice.post("/a2a/echo/", json=body)
    assert response.headers["Content-Type"].startswith("text/event-stream")
    assert json.loads(response.text.removeprefix("data:"))["error"]["code"] == -32001
