import json

import pytest

from isthmus.adapters.a2a.wire.notifications import notification
from isthmus.adapters.a2a.wire.requests import (
    DeletePush,
    Get,
    GetCard,
    GetPush,
    ListPush,
    ListTasks,
    PushConfig,
    SetPush,
)
from isthmus.adapters.a2a.wire.serving import JsonRpcCall, PlainCall, RestCall
from isthmus.adapters.a2a.wire.streams import Stream
from isthmus.adapters.a2a.wire.versions import CODECS, METHODS
from isthmus.gateway import errors
from isthmus.gateway.tasks.events import Entry, Output, Status, Step
from isthmus.gateway.tasks.parts import Artifact, File, Text
from isthmus.gateway.tasks.states import State
from tests.support.wire import DEPTH, read, rpc, view_of

HOOK = "https://hooks.example/a"


def send(**message):
    return {"message": {"messageId": "m", "role": "user", "parts": [{"text": "hi"}]} | message}


def refused(call, body):
    with pytest.raises(errors.Refusal) as caught:
        call.read(body, DEPTH)
    failure = call.failure(caught.value)
    return failure.status, json.loads(failure.body)


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (b"{", -32700, "ends before"),
        (b"[]", -32600, "Batches"),
        (b"7", -32600, "object"),
        (rpc("GetTask", {}, id={}), -32600, '"id"'),
        (rpc("GetTask", {}, jsonrpc="1.0"), -32600, '"jsonrpc"'),
        (rpc(None, {}), -32600, '"method"'),
        (rpc("message/sned", {}), -32601, "message/sned"),
        (rpc("GetTask", []), -32602, '"params" must be an object'),
        (rpc("GetTask", {"id": "x" * 257}), -32602, "256"),
        (rpc("GetTask", {"id": "t", "historyLength": -1}), -32602, "historyLength"),
        (rpc("tasks/send", send() | {"id": "a\nb"}), -32602, "control"),
        (rpc("message/send", send(parts=[])), -32602, "params.message.parts"),
        (rpc("message/send", send(messageId=None)), -32602, "messageId"),
        (rpc("message/send", send(role="king")), -32602, "role"),
        (rpc("message/send", send(parts=[{"kind": "text", "text": 1}])), -32602, "parts[0].text"),
        (rpc("message/send", send(parts=[{"kind": "video"}])), -32602, "parts[0]"),
        (rpc("SendMessage", send(parts=[{"text": "a", "data": {}}])), -32602, "only one"),
        (rpc("SendMessage", send(parts=[{"raw": "é!"}])), -32602, "base64"),
        (rpc("SendMessage", send() | {"metadata": {"max_cost_usd": True}}), -32602, "max_cost_usd"),
        (rpc("ListTasks", {"pageSize": 101}), -32602, "pageSize"),
        (rpc("ListTasks", {"status": "RUNNING"}), -32602, "status"),
        (rpc("CreateTaskPushNotificationConfig", {"taskId": "t", "url": "file:///x"}), -32602, "http"),
        (rpc("CreateTaskPushNotificationConfig", {"taskId": "t", "url": HOOK, "token": "a\r\n"}), -32602, "token"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_code_and_its_cause(body, code, cause):
    status, reply = refused(JsonRpcCall(), body)
    assert (status, reply["error"]["code"]) == (200, code)
    assert cause in reply["error"]["message"]


def test_an_unknown_version_is_refused_with_the_requests_id():
    _, reply = refused(JsonRpcCall("9.0"), rpc("GetTask", {"id": "t"}, id="r"))
    assert (reply["id"], reply["error"]["code"]) == ("r", -32009)


def test_an_old_client_may_send_nulls_and_content_in_an_envelope_to_the_plain_route():
    message = {"role": "user", "content": {"type": "text", "text": "hi"}, "metadata": None}
    call = PlainCall("send")
    request = call.read(rpc("tasks/send", {"id": "mine", "sessionId": None, "message": message}, id=None), DEPTH)
    assert (request.alias, request.task_id, request.message.text) == ("mine", None, "hi")
    reply = json.loads(call.reply(call.codec.sent(view_of(State.REJECTED, "mine"))))
    assert (reply["id"], reply["result"]["id"], reply["result"]["status"]["state"]) == (None, "mine", "failed")


def test_protojson_spellings_are_read():
    parts = [{"raw": "-_8", "media_type": "a/b"}, {"type": "file", "file": {"data": "+/8=", "mimeType": "a/b"}}]
    message = {"message_id": "m", "role": 1, "task_id": "t", "context_id": "", "parts": parts}
    request = read("SendMessage", {"message": message, "configuration": {"return_immediately": True}})
    assert request.message.parts == (File(None, b"\xfb\xff", "a/b"),) * 2
    assert (request.task_id, request.context_id, request.blocking) == ("t", None, False)


def test_a_caller_cannot_speak_as_anyone_else():
    message = read("message/send", send(role="agent", parts=[{"kind": "text", "text": "a", "sender": "boss"}])).message
    assert (message.role, message.parts) == ("user", (Text("a"),))


def test_the_lower_of_two_caps_holds():
    params = send(metadata={"max_cost_usd": 0.05, "skill": "review"}) | {"metadata": {"max_cost_usd": 1e300}}
    request = read("SendMessage", params)
    assert (request.skill, request.max_cost) == ("review", 50_000_000)


@pytest.mark.parametrize(
    ("method", "params", "expected"),
    [
        (
            "tasks/pushNotification/set",
            {"id": "t", "pushNotificationConfig": {"url": HOOK, "authentication": {"schemes": ["Basic"]}}},
            SetPush("t", PushConfig(HOOK, "0.1", scheme="Basic")),
        ),
        (
            "tasks/pushNotificationConfig/set",
            {"taskId": "t", "pushNotificationConfig": {"url": HOOK, "id": "p", "token": "k"}},
            SetPush("t", PushConfig(HOOK, "0.3", "p", "k")),
        ),
        ("tasks/pushNotification/get", {"id": "t"}, GetPush("t", None)),
        ("tasks/pushNotificationConfig/list", {"id": "t"}, ListPush("t")),
        ("tasks/pushNotificationConfig/delete", {"id": "t", "pushNotificationConfigId": "p"}, DeletePush("t", "p")),
        ("GetTaskPushNotificationConfig", {"taskId": "t", "id": "p"}, GetPush("t", "p")),
        ("GetExtendedAgentCard", None, GetCard()),
        ("tasks/get", {"id": "t", "historyLength": 2.0}, Get("t", 2)),
    ],
)
def test_the_other_operations(method, params, expected):
    assert read(method, params) == expected


def test_a_query_is_read_and_the_path_has_the_last_word():
    query = {"status": "TASK_STATE_WORKING", "pageSize": "7", "includeArtifacts": "true"}
    request = RestCall("list", {}, query | {"statusTimestampAfter": "1970-01-01T00:00:01.5Z"}).read(b"", DEPTH)
    assert request == ListTasks(state=State.WORKING, page_size=7, updated_after=1500, include_artifacts=True)
    assert RestCall("get", {"id": "t"}, {"id": "u", "historyLength": "0"}).read(b"", DEPTH) == Get("t", 0)


@pytest.mark.parametrize(
    ("refusal", "old_code", "code", "rpc_status", "status"),
    [
        (errors.Invalid("x"), -32602, -32602, 200, 400),
        (errors.TooLarge("x"), -32600, -32600, 413, 413),
        (errors.Unauthenticated("x"), -32007, -32000, 401, 401),
        (errors.Forbidden("x"), -32008, -32000, 403, 403),
        (errors.UnknownAgent("x"), -32000, -32000, 404, 404),
        (errors.UnknownTask("x"), -32001, -32001, 200, 404),
        (errors.WrongState("x"), -32009, -32004, 200, 400),
        (errors.NotCancelable("x"), -32002, -32002, 200, 400),
        (errors.RateLimited("x", 3), -32010, -32000, 429, 429),
        (errors.Unavailable("x"), -32011, -32603, 503, 503),
    ],
)
def test_each_refusal_in_each_version(refusal, old_code, code, rpc_status, status):
    assert [CODECS[name].error(refusal)["code"] for name in ("0.1", "0.3", "1.0")] == [old_code, code, code]
    failures = [call.failure(refusal) for call in (JsonRpcCall(), PlainCall("send"), RestCall("send", {}, {}))]
    assert [failure.status for failure in failures] == [rpc_status, status, status]
    for failure in failures:
        assert json.loads(failure.body)["error"]["message"] == str(refusal)
        assert failure.headers == {429: {"Retry-After": "3"}, 503: {"Retry-After": "1"}}.get(status, {})


@pytest.mark.parametrize(("length", "ids"), [(None, ["m1", "m2"]), (1, ["m2"]), (9, ["m1", "m2"]), (0, [])])
def test_history_length_keeps_the_latest(length, ids):
    assert [each["messageId"] for each in CODECS["0.3"].task(view_of(), length).get("history", [])] == ids


def test_the_plain_dialect_has_only_two_endings():
    shown = {CODECS["plain"].task(view_of(state))["status"] for state in State if state.finished}
    assert shown == {"completed", "failed"}


def test_the_merged_reply_keeps_a_newer_state_only_for_a_newer_client():
    merged = METHODS["tasks/get"][0]
    states = [merged.task(view_of(State.AUTH_REQUIRED, alias))["status"]["state"] for alias in (None, "mine")]
    assert states == ["auth-required", "input-required"]


@pytest.mark.parametrize("method", ["tasks/send", "tasks/get"])
def test_files_are_repeated_under_fasta2as_names_only_for_a_task_that_a_client_named(method):
    named, unnamed = (METHODS[method][0].task(view_of(alias=alias))["artifacts"][0] for alias in ("mine", None))
    carried, linked = (part["file"] for part in named["parts"][3:])
    assert (carried["data"], linked["url"]) == (carried["bytes"], linked["uri"])
    assert "data" not in unnamed["parts"][3]["file"]


def test_a_stream_numbers_artifacts_hides_steps_and_ends_at_a_pause():
    stream = Stream(CODECS["0.1"], view_of(State.WORKING))
    status, answer = stream.opening()
    assert (status["final"], answer["artifact"]["index"]) == (False, 0)
    chunk = Entry(4, 0, Output(Artifact("log", (Text("a"),)), append=True, last=False))
    chunks = [stream.event(chunk)["artifact"] for _ in range(2)]
    assert [(each["index"], each["append"]) for each in chunks] == [(1, False), (1, True)]
    assert stream.event(Entry(5, 0, Step("key", "private"))) is None
    assert stream.event(Entry(6, 0, Status(State.INPUT_REQUIRED)))["final"] is True


@pytest.mark.parametrize("protocol_version", ["0.1", "0.3", "1.0"])
def test_a_webhooks_secrets_go_only_into_its_own_headers(protocol_version):
    config, view = PushConfig(HOOK, protocol_version, "p", "secret-1", "Basic", "secret-2"), view_of()
    headers, body = notification(config, view)
    assert (headers["X-A2A-Notification-Token"], headers["Authorization"]) == ("secret-1", "Basic secret-2")
    assert "secret" not in f"{config} {body} {CODECS[protocol_version].push_configs(view.task, [config])}"
