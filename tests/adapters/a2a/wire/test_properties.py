"""Round trips, and what the decoders make of arbitrary and damaged JSON."""

import json
import random

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from isthmus.adapters.a2a.wire.calling import Interface, http_request
from isthmus.adapters.a2a.wire.cards import Profile, merged_card
from isthmus.adapters.a2a.wire.remote_cards import read_card
from isthmus.adapters.a2a.wire.replies import RemoteError, Replies, Update
from isthmus.adapters.a2a.wire.requests import Get, Send
from isthmus.adapters.a2a.wire.serving import JsonRpcCall, PlainCall, RestCall
from isthmus.adapters.a2a.wire.streams import Stream
from isthmus.adapters.a2a.wire.versions import CODECS, METHODS
from isthmus.gateway.errors import Invalid, Refusal, UnknownTask
from isthmus.gateway.tasks.events import Entry, Output
from isthmus.gateway.tasks.parts import Artifact, Data, File, Message, Text
from tests.support.wire import DEPTH, PARTS, rpc, view_of

URL = "https://a.example/echo"
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6)
parts = st.builds(Text, st.text()) | st.builds(Data, values) | st.builds(File, st.text(min_size=1), st.binary())

ODD = [None, True, 0, -1, 2, 1.5, 1e308, 10**400, "", "x", "²", "9" * 5000, "a\0", "http://[", "//h:x", [], {}, [[]]]
ODD += [[{}], [None], "file", "raw", "0001-01-01T00:00:00+23:59", "http://a.example:99999", {"value": 1}]
HOOK = {"url": URL, "id": "p", "token": "k", "authentication": {"schemes": ["Bearer"], "credentials": "c"}}
EXTRAS = {"id": "t", "taskId": "t", "pushNotificationConfigId": "p", "pushNotificationConfig": HOOK, **HOOK}
EXTRAS |= {"pushNotification": HOOK, "status": "3", "pageSize": 5, "statusTimestampAfter": "2026-01-01T00:00:00Z"}
SEND = Send(Message("user", PARTS), history_length=1, metadata={"skill": "a", "max_cost_usd": 1}, output_modes=("a",))


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(value, rng, odd):
    """A copy in which a few fields are dropped, replaced, or given another field's name or value."""
    value = json.loads(json.dumps(value))
    found = list(places(value))
    for holder, key in rng.choices(found, k=rng.randint(1, 3)):
        other, other_key = rng.choice(found)
        if isinstance(holder, dict) and rng.random() < 0.3:
            holder.pop(key, None)
            key = str(other_key)
        holder[key] = json.loads(json.dumps(other if rng.random() < 0.2 else rng.choice(odd)))
    return value


def check_typed(struct):
    assert msgspec.json.decode(msgspec.json.encode(struct), type=type(struct)) == struct


def check_request(call, body):
    try:
        request = call.read(body, DEPTH)
    except Refusal as refusal:
        failure = call.failure(refusal)
        assert failure.status < 500
        assert json.loads(failure.body)["error"]["message"]
    else:
        check_typed(request)


def check_reply(replies, value):
    try:
        update = replies.read(json.dumps(value).encode())
    except (Invalid, RemoteError) as error:
        assert str(error)
    else:
        assert isinstance(update, Update)
        check_typed(update)


def check_card(value):
    try:
        card = read_card(value, URL)
    except Invalid:
        return
    check_typed(card)
    assert card.interfaces
    assert all(http_request(each, Get("t")).url.startswith("https://a.example/") for each in card.interfaces)


def check_damage(rng, odd):
    method = rng.choice(list(METHODS))
    codec, operation = METHODS[method]
    params = EXTRAS | (codec.send_params(SEND) if operation in ("send", "stream") else {})
    check_request(JsonRpcCall(), json.dumps(damaged(json.loads(rpc(method, params)), rng, odd)).encode())
    for call in (PlainCall("send"), RestCall(operation, {}, {})):
        check_request(call, json.dumps(damaged(params, rng, odd)).encode())
    codec = rng.choice([*CODECS.values(), codec])
    stream, replies = Stream(codec, view_of()), Replies(codec.protocol_version, DEPTH)
    results = [*stream.opening(), stream.event(Entry(9, 0, Output(Artifact("a", PARTS), append=True)))]
    for result in results:
        check_reply(replies, damaged({"result": result}, rng, odd))
    check_reply(replies, damaged(json.loads(RestCall("get", {}, {}).failure(UnknownTask("t")).body), rng, odd))
    check_card(damaged(merged_card(Profile("echo", "Echoes.", "1", URL)), rng, odd))


def test_damaged_json_gives_valid_results_or_clean_errors():
    rng = random.Random(1)
    for _ in range(400):
        check_damage(rng, ODD)


@seeded
@given(values, st.integers())
def test_arbitrary_json_gives_valid_results_or_clean_errors(value, seed):
    for method in METHODS:
        check_request(JsonRpcCall(), rpc(method, value))
    check_request(JsonRpcCall(), json.dumps(value).encode())
    check_reply(Replies("1.0", DEPTH), value)
    check_card(value)
    check_damage(random.Random(seed), [value])


@pytest.mark.parametrize(
    ("binding", "protocol_version"),
    [("JSONRPC", "0.1"), ("JSONRPC", "0.3"), ("JSONRPC", "1.0"), ("HTTP+JSON", "1.0"), ("HTTP+JSON", "plain")],
)
@seeded
@given(sent=st.lists(parts, min_size=1, max_size=3).map(tuple))
@example(sent=PARTS)
def test_parts_go_there_and_back_unchanged(binding, protocol_version, sent):
    unenveloped = PlainCall("send") if protocol_version == "plain" else RestCall("send", {}, {})
    call = JsonRpcCall() if binding == "JSONRPC" else unenveloped
    body = http_request(Interface(URL, binding, protocol_version), Send(Message("user", sent))).body
    received = call.read(body, DEPTH).message.parts
    update = Replies(protocol_version, DEPTH).read(call.reply(call.codec.sent(view_of(parts=received))))
    # As text, because 42 == 42.0.
    if protocol_version == "0.1":  # fasta2a refuses a file that has no type.
        sent = tuple(
            replace(part, media_type="application/octet-stream")
            if isinstance(part, File) and not part.media_type
            else part
            for part in sent
        )
    assert repr(update.outputs[0].artifact.parts) == repr(sent)
