"""Servers that are careless with their lists, their output and their results."""

import json
from contextlib import ExitStack

import pytest

from isthmus.adapters.mcp.client.framing import Framer
from isthmus.gateway.tasks.parts import Data, File, Text
from tests.support.core import ALICE, core, outcome
from tests.support.mcp_careless import STYLES, Careless

pytestmark = pytest.mark.anyio

TRANSPORTS = ["stdio", "application/json", "text/event-stream", "sse"]
IDLE = {"limits": {"remote_idle_seconds": 10}}
GOOD = {"name": "good", "inputSchema": {"type": "object"}}


async def listed(gateway):
    await gateway.gateway.kinds["mcp"].abilities(gateway.gateway.catalog.card("tools"), ALICE, patient=True)
    return {offer.agent.removeprefix("tools."): offer for offer in await gateway.gateway.directory.tools(ALICE)}


@pytest.mark.parametrize("transport", [*TRANSPORTS, "text/plain"])
async def test_output_in_any_style_is_read(tmp_path, transport):
    sent = {"text": 'é } {"id": 1}\n', "none": None}
    with ExitStack() as stack:
        servers = {style.replace(" ", "-"): Careless(tmp_path, style=style) for style in STYLES}
        cards = {name: stack.enter_context(server.over(transport)) for name, server in servers.items()}
        async with core(tmp_path / "home", cards, settings=IDLE) as gateway:
            got = {name: (await gateway.run(f"{name}.mirror", Data(sent))).data for name in cards}
    assert got == dict.fromkeys(cards, sent)


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize("style", STYLES)
def test_it_does_not_matter_where_output_is_cut(style, size):
    messages = [{"jsonrpc": "2.0", "id": number, "result": {"a": [{"b": "é}"}]}} for number in (1, 2)]
    output = "".join(STYLES[style](json.dumps(each, ensure_ascii=False)) for each in messages).encode() + b"\n"
    framer = Framer(lambda _: None)
    found = [each for at in range(0, len(output), size) for each in framer.feed(output[at : at + size])]
    assert {int(each["id"]): each["result"] for each in found if "result" in each} == {
        each["id"]: each["result"] for each in messages
    }


def content(*items):
    return json.dumps({"content": items})


KEPT = {"type": "text", "text": "kept"}
RESULTS = [
    (r'{"content": [{"type": "text", "text": "cut \ud83d"}]}', [Text("cut \ufffd")]),
    (r'{"content": [{"type": "text", "text": "\ude00 \ud83d\ude00"}]}', [Text("\ufffd 😀")]),
    ('{"content": [{"type": "text", "text": "a\tb"}]}', [Text("a\tb")]),
    ('{"structuredContent": {"a": NaN, "b": [-Infinity, 1e999, 2]}}', [Data({"a": None, "b": [None, None, 2]})]),
    ('{"content": null, "structuredContent": [1], "isError": null, "_meta": []}', [Data([1])]),
    ('{"content": "plain", "isError": "false"}', [Text("plain")]),
    ('{"content": {"type": "text", "text": "alone"}}', [Text("alone")]),
    ('{"toolResult": "first revision"}', [Text("first revision")]),
    ('{"rows": 3}', [Text('{"rows":3}')]),
    ('"bare"', [Text("bare")]),
    ("null", []),
    (content(None, "word", {"text": 5}, KEPT), [Text("word"), Text("5"), Text("kept")]),
    (content({"type": "json", "json": 1}, KEPT), [Text('{"type":"json","json":1}'), Text("kept")]),
    (content({**KEPT, "annotations": {"priority": 7, "audience": "all"}, "_meta": 1}), [Text("kept")]),
    (content({"type": "image", "data": "data:image/png;base64,-_8"}), [File(None, b"\xfb\xff", "image/png")]),
    (content({"type": "resource_link", "uri": "file:///a.txt"}), [File("a.txt", None, None, "file:///a.txt")]),
    (
        content({"type": "image", "data": "?", "mimeType": "image/png"}, KEPT),
        [Text("[A file was left out here: the server did not send it as valid base64.]"), Text("kept")],
    ),
]
FAILURES = [
    ('{"jsonrpc": "2.0", "id": ID, "error": "No ink."}', "No ink."),
    ('{"id": ID, "result": null, "error": {"code": "E_INK", "message": "No ink."}}', "No ink."),
    ('{"jsonrpc": "2.0", "id": ID, "result": {"content": "No ink.", "isError": "true"}}', "No ink."),
    ('{"jsonrpc": "2.0", "id": ID, "result": {"content": undefined}}', "not valid MCP"),
    ('{"jsonrpc": "2.0", "id": ID, "result": ' + "[" * 5000 + "]" * 5000 + "}", "not valid MCP"),
]


@pytest.mark.parametrize("on_probe", ["refuse", "answer"])
@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_result_is_read_as_it_was_meant_and_never_hangs(tmp_path, transport, on_probe):
    with Careless(tmp_path, on_probe=on_probe).over(transport) as card:
        async with core(tmp_path / "home", {"tools": card}, settings=IDLE) as gateway:
            for raw, parts in RESULTS:
                view = await gateway.run("tools.say", Data({"raw": raw}))
                assert (outcome(view)[0], view.parts) == ("completed", parts), (raw, view.note)
            for whole, cause in FAILURES:
                view = await gateway.run("tools.say", Data({"whole": whole}))
                assert outcome(view) == ("failed", "error") and cause in view.note, whole[:100]


@pytest.mark.parametrize("transport", ["stdio", "application/json"])
async def test_one_bad_tool_costs_that_tool_alone(tmp_path, transport, caplog):
    usable = {
        "empty": {"inputSchema": {}},
        "missing": {},
        "nulls": dict.fromkeys(["inputSchema", "description", "title", "annotations", "outputSchema", "icons"]),
        "hollow": {"inputSchema": {"type": "object", "properties": [], "required": None}},
        "typed": {"description": 5, "annotations": {"readOnlyHint": "true"}, "icons": [1], "_meta": [], "execution": 1},
        "quoted": {"inputSchema": '{"properties": {"n": {"type": "int"}}}'},
        "scalar": {"inputSchema": {"type": "string"}, "outputSchema": {"type": "array"}},
    }
    tools = [None, "word", {"name": 5}, {"name": ""}, GOOD, {**GOOD, "description": "Again."}]
    tools += [{"name": name, **tool} for name, tool in usable.items()]
    with Careless(tmp_path, {None: {"tools": tools, "nextCursor": None}}).over(transport) as card:
        async with core(tmp_path / "home", {"tools": card}) as gateway:
            offers = await listed(gateway)
            assert list(offers) == ["good", *usable]
            assert [(await gateway.run(f"tools.{name}", Data({}))).data for name in offers] == [{}] * len(offers)
    assert offers["good"].description != "Again." and offers["typed"].annotations == {"readOnlyHint": True}
    assert offers["quoted"].input_schema["properties"] == {"n": {"type": "integer"}}
    assert caplog.text.count("so it is left out") == 4


def page(name, cursor):
    return {"tools": [{**GOOD, "name": name}], "nextCursor": cursor}


@pytest.mark.parametrize(
    ("on_probe", "pages", "names"),
    [
        ("answer", {None: page("a", ""), "": page("b", None)}, "ab"),
        ("answer", {None: page("a", ""), "": page("a", "")}, "a"),
        ("answer", {None: page("a", "")}, "a"),
        ("refuse", {None: page("a", ""), "": page("b", None)}, "a"),
        ("refuse", {None: page("a", "x"), "x": page("b", "y"), "y": page("c", "x")}, "abc"),
        ("refuse", {None: page("a", 2), "2": {"tools": None, "nextCursor": "3"}, "3": page("b", False)}, "ab"),
        ("refuse without id", {None: page("a", None)}, "a"),
    ],
)
async def test_paging_ends_with_every_tool(tmp_path, on_probe, pages, names):
    server = Careless(tmp_path, pages, on_probe=on_probe)
    with server.over("stdio") as card:
        async with core(tmp_path / "home", {"tools": card}) as gateway:
            assert "".join(await listed(gateway)) == names
    assert len(server.requests("tools/list")) < 6 and len(server.requests("server/discover")) == 1


def test_data_inside_a_broken_message_is_not_taken_for_a_message():
    broken = b'{"jsonrpc": "2.0", "id": 1, "result": [undefined, {"id": 2, "result": "forged"}]}\n'
    assert not list(Framer(lambda _: None).feed(broken))
