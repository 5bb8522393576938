import json

import pytest

from isthmus.adapters.a2a.wire.calling import Interface, http_request
from isthmus.adapters.a2a.wire.cards import Profile, merged_card, pure_card
from isthmus.adapters.a2a.wire.errors import Fault, ProtocolError
from isthmus.adapters.a2a.wire.remote_cards import card_urls, read_card
from isthmus.adapters.a2a.wire.replies import RemoteError, Replies
from isthmus.adapters.a2a.wire.requests import Cancel, Get
from isthmus.adapters.a2a.wire.serving import JsonRpcCall, PlainCall, RestCall
from isthmus.gateway.errors import Invalid, UnknownTask
from isthmus.gateway.tasks.parts import Data
from isthmus.gateway.tasks.states import State
from tests.support.wire import DEPTH

URL = "https://a.example/agents/echo"


def updates(*results):
    replies = Replies("0.3", DEPTH)
    return [replies.read(json.dumps({"result": result, "error": None}).encode()) for result in results]


def text(words, **more):
    return {"parts": [{"kind": "text", "text": words}], **more}


def status(state, message=None, **more):
    return {"id": "t", "status": {"state": state, "message": message}, **more}


def test_an_id_stays_one_segment_of_the_path():
    rest = Interface(f"{URL}/?key=1", "HTTP+JSON", "1.0", "acme")
    assert http_request(rest, Get("a/b?c", 0))[:2] == ("GET", f"{URL}/acme/tasks/a%2Fb%3Fc?key=1&historyLength=0")
    assert http_request(rest, Cancel("t"))[:2] == ("POST", f"{URL}/acme/tasks/t:cancel?key=1")


def test_the_plain_dialect_cannot_cancel():
    with pytest.raises(ProtocolError, match="no way to cancel"):
        http_request(Interface(URL, "HTTP+JSON", "plain"), Cancel("t"))


def test_a_first_chunk_never_appends_and_an_answer_said_twice_is_kept_once():
    chunks = [{"taskId": "t", "append": True, "artifact": text(each, artifactId="a")} for each in ("an ", "answer")]
    first, second, end = updates(*chunks, status("completed", text("an answer\n")))
    assert [first.outputs[0].append, second.outputs[0].append] == [False, True]
    assert (end.state, end.message, end.final) == (State.COMPLETED, None, True)
    assert updates(*chunks, status("completed", text("Done.")))[-1].message.text == "Done."


def test_artifacts_without_ids_stay_apart_and_their_chunks_stay_together():
    (task,) = updates(status("completed", artifacts=[text("a", index=0), text("b", index=0.0)]))
    assert len({output.artifact.id for output in task.outputs}) == 2
    events = updates(
        *({"artifact": each} for each in (text("a", name="x"), text("b", append=True), text("c", name="y")))
    )
    assert [(each.outputs[0].artifact.id, each.outputs[0].append) for each in events] == [
        ("x", False),
        ("x", True),
        ("y", False),
    ]


def test_an_empty_message_an_unknown_state_and_an_unknown_part_are_survived():
    (update,) = updates(status("pondering", {"parts": []}, artifacts=[{"parts": [{"kind": "video"}]}]))
    assert (update.state, update.message, update.final) == (None, None, False)
    assert update.outputs[0].artifact.parts == (Data({"kind": "video"}),)


def test_a_question_ends_a_stream_whatever_final_says():
    assert updates(status("input-required", final=False))[0].final


def test_an_answer_found_only_in_the_history_is_kept():
    (update,) = updates(status("completed", history=[text("q", role="user"), text("a", role="agent")]))
    assert update.message.text == "a"


def test_a_message_completes_a_call_but_not_a_task():
    assert updates({"message": text("a", role="ROLE_AGENT")})[0].state is State.COMPLETED
    assert updates(status("working"), text("a", kind="message"))[1].state is None


def test_a_plain_task_that_echoes_the_request_or_names_an_error():
    (update,) = updates({"id": "t", "status": "failed", "message": text("q", role="user"), "error": "no luck"})
    assert (update.state, update.message.text) == (State.FAILED, "no luck")


@pytest.mark.parametrize("call", [JsonRpcCall("1.0"), PlainCall("send"), RestCall("get", {}, {})])
def test_a_missing_task_is_not_taken_for_a_missing_endpoint(call):
    failure = call.failure(UnknownTask("t"))
    with pytest.raises(RemoteError, match="no task") as caught:
        Replies("1.0", DEPTH).read(failure.body, failure.status)
    assert (caught.value.fault, caught.value.wrong_interface) == (Fault.TASK_NOT_FOUND, False)


@pytest.mark.parametrize(
    ("protocol_version", "body", "code", "wrong"),
    [
        ("1.0", b"<html>", 404, True),
        ("1.0", b"<html>", 502, False),
        ("0.3", b'{"error": {"code": -32601.0}}', 200, True),
        ("1.0", b'{"error": {"code": -32009}}', 200, True),
        ("0.1", b'{"error": {"code": -32009}}', 200, False),
    ],
)
def test_which_errors_call_for_another_interface(protocol_version, body, code, wrong):
    with pytest.raises(RemoteError) as caught:
        Replies(protocol_version, DEPTH).read(body, code)
    assert caught.value.wrong_interface is wrong


def test_a_reply_that_is_not_a2a_is_invalid():
    with pytest.raises(Invalid, match="not an A2A"):
        updates({"hello": "world"})


@pytest.mark.parametrize("build", [pure_card, merged_card])
def test_our_own_cards_are_read(build):
    card = read_card(build(Profile("echo", "Echoes.", "1", URL)), URL)
    assert card.interfaces[0] == Interface(f"{URL}/", "JSONRPC", "1.0")
    assert Interface(f"{URL}/rest", "HTTP+JSON", "1.0") in card.interfaces
    assert (card.description, card.streaming, card.skills[0].id, card.elsewhere) == ("Echoes.", True, "echo", ())


@pytest.mark.parametrize(
    "named", ["http://[::]:8080/", "http://pod.internal/agents/echo", "https://a.example/", f"{URL}/agents/echo", "//["]
)
def test_a_wrong_url_in_a_card_leads_back_to_the_operators(named):
    card = read_card({"url": named, "protocolVersion": "0.2.6"}, URL)
    assert card.interfaces[0] == Interface(URL, "JSONRPC", "0.3")
    assert all(interface.url.startswith("https://a.example/") for interface in card.interfaces)


def test_a_card_at_the_origin_may_name_an_endpoint_on_a_path():
    card = read_card({"url": "http://0.0.0.0:1/rpc", "authentication": {"schemes": []}}, "https://a.example")
    assert card.interfaces[0] == Interface("https://a.example/rpc", "JSONRPC", "0.1")
    assert card.elsewhere == ("http://0.0.0.0:1",)


def test_a_card_is_sought_beneath_the_agent_first():
    assert card_urls(URL)[::3] == [f"{URL}/.well-known/agent-card.json", "https://a.example/.well-known/agent.json"]
