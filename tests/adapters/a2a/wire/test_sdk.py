"""The A2A SDK reads what the codecs write, and they read what it writes."""

import json

import pytest
from a2a.compat.v0_3 import conversions
from a2a.compat.v0_3 import types as old
from a2a.types import a2a_pb2 as new
from google.protobuf.json_format import MessageToDict, ParseDict
from msgspec.structs import replace

from isthmus.adapters.a2a.wire.calling import Interface, http_request
from isthmus.adapters.a2a.wire.cards import Profile, card_for
from isthmus.adapters.a2a.wire.replies import Replies
from isthmus.adapters.a2a.wire.requests import Cancel, Get, ListTasks, PushConfig, Send, Subscribe
from isthmus.adapters.a2a.wire.streams import Stream
from isthmus.adapters.a2a.wire.v10 import task_page
from isthmus.adapters.a2a.wire.versions import CODECS, METHODS
from isthmus.gateway.tasks.events import Entry, Output, Status
from isthmus.gateway.tasks.parts import Artifact, Data, Message, said
from isthmus.gateway.tasks.states import State
from tests.support.wire import DEPTH, PARTS, read, view_of

# Protobuf rounds large integers.
EXACT = (PARTS[0], Data({"small": 42}), *PARTS[2:])
SEND = Send(Message("user", EXACT, "m", {"k": "v"}, ("urn:x",), ("t0",)), False, "t", None, "c", False, 2, {"k": "v"})
PROFILE = Profile("echo", "Echoes.", "1", "https://a.example/echo", owner="desk")


def events(codec, state):
    stream = Stream(codec, view_of(State.WORKING, parts=EXACT))
    later = [Output(Artifact("more", EXACT)), Status(state, said("why"))]
    return [*stream.opening(), *(stream.event(Entry(9, 0, event)) for event in later)]


def through_old(model, value):
    return model.model_validate(value).model_dump(mode="json", exclude_none=True)


def check_stream(protocol_version, rewritten, state):
    replies = Replies(protocol_version, DEPTH)
    updates = [replies.read(json.dumps(event).encode()) for event in rewritten]
    assert [output.artifact.parts for update in updates for output in update.outputs] == [EXACT, EXACT]
    last = updates[-1]
    assert (last.task_id, last.state, last.message.text, last.final) == ("t1", state, "why", not state.running)


@pytest.mark.parametrize("state", State)
@pytest.mark.parametrize("numeric", [False, True])
def test_a_stream_in_1_0(state, numeric):
    parsed = [ParseDict(event, new.StreamResponse()) for event in events(CODECS["1.0"], state)]
    style = {"use_integers_for_enums": numeric, "preserving_proto_field_name": numeric}
    check_stream("1.0", [MessageToDict(event, **style) for event in parsed], state)


@pytest.mark.parametrize("state", State)
@pytest.mark.parametrize("method", ["message/stream", "tasks/resubscribe"])
def test_a_stream_in_0_3(state, method):
    written = [{"id": 1, "result": event} for event in events(METHODS[method][0], state)]
    check_stream("0.3", [through_old(old.SendStreamingMessageSuccessResponse, each) for each in written], state)


@pytest.mark.parametrize(
    ("asked", "proto"),
    [
        (SEND, new.SendMessageRequest),
        (replace(SEND, stream=True), new.SendMessageRequest),
        (Get("t", 0), new.GetTaskRequest),
        (Cancel("t"), new.CancelTaskRequest),
        (Subscribe("t"), new.SubscribeToTaskRequest),
    ],
)
def test_requests(asked, proto):
    sent = json.loads(http_request(Interface("http://a.example/", "JSONRPC", "1.0", "tenant"), asked).body)
    assert read(sent["method"], MessageToDict(ParseDict(sent["params"], proto()))) == asked
    sent = json.loads(http_request(Interface("http://a.example/", "JSONRPC", "0.3"), asked).body)
    assert read(sent["method"], through_old(old.A2ARequest, sent)["params"]) == asked


def test_the_sdk_unwraps_data_that_is_not_an_object():
    task = conversions.to_core_task(old.Task.model_validate(CODECS["0.3"].task(view_of())))
    assert MessageToDict(task.artifacts[0].parts[2]) == {"data": ["not", "an", "object"]}


def test_pages_and_webhooks():
    view, config = view_of(), PushConfig("https://hooks.example", "1.0", "p", scheme="Bearer")
    page = ParseDict(task_page(ListTasks(), [view], None, 1), new.ListTasksResponse())
    assert (page.total_size, page.tasks[0].id, len(page.tasks[0].artifacts)) == (1, "t1", 0)
    listed = ParseDict(CODECS["1.0"].push_configs(view.task, [config]), new.ListTaskPushNotificationConfigsResponse())
    assert read("CreateTaskPushNotificationConfig", MessageToDict(listed.configs[0])).config == config
    shown = old.TaskPushNotificationConfig.model_validate(CODECS["0.3"].push_config(view.task, config))
    assert shown.push_notification_config.authentication.schemes == ["Bearer"]


def test_a_client_that_names_1_0_gets_a_pure_card():
    card = ParseDict(card_for(PROFILE, "agent-card.json", "1.0"), new.AgentCard())
    assert card.supported_interfaces[0].url == "https://a.example/echo/"
    assert card.skills[0].tags == ["echo"]


@pytest.mark.parametrize(("name", "version"), [("agent-card.json", None), ("agent.json", "1.0")])
def test_any_other_client_gets_a_card_for_every_version(name, version):
    card = card_for(PROFILE, name, version)
    assert old.AgentCard.model_validate(card).security_schemes["bearer"].root.scheme == "bearer"
    parsed = ParseDict(card, new.AgentCard(), ignore_unknown_fields=True)
    assert parsed.security_schemes["bearer"].http_auth_security_scheme.scheme == "Bearer"
