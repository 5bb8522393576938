"""Tasks and requests for the tests of the A2A codecs."""

import json

from isthmus.adapters.a2a.wire.serving import JsonRpcCall
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.tasks.events import Entry, Output, Received, Status
from isthmus.gateway.tasks.parts import ANSWER, Artifact, Data, File, Message, Text, said
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView

DEPTH = 64
PARTS = (
    Text("héllo", metadata={"a": "b"}),
    Data({"small": 42, "big": 2**53 + 1}),
    Data(["not", "an", "object"]),
    File("a.bin", b"\xfb\xff\x00\x01", "application/octet-stream"),
    File("b.png", None, "image/png", "https://files.example/b.png"),
)


def view_of(state=State.COMPLETED, alias=None, parts=PARTS):
    """A task that was asked twice, has an answer, and is now in `state`."""
    task = Task(
        id="t1",
        root_id="t1",
        context_id="c1",
        agent="echo",
        card="digest",
        caller=Caller("ci"),
        status=Status(state, said("a note")),
        created_at=1000,
        updated_at=2000,
        alias=alias,
    )
    asked = [Received(Message("user", parts, name)) for name in ("m1", "m2")]
    events = [*asked, Output(Artifact(ANSWER, parts, ANSWER))]
    return TaskView(task, [Entry(seq, 1000, event) for seq, event in enumerate(events, 1)])


def rpc(method, params, **envelope):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params} | envelope).encode()


def read(method, params):
    return JsonRpcCall().read(rpc(method, params), DEPTH)
