import pytest

from isthmus.adapters.mcp.client.arguments import arguments, pick, settled
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.errors import Invalid
from isthmus.gateway.tasks.parts import GATEWAY, Data, File, Message, Text


def tool(name, required=(), **types):
    properties = {field: {"type": kind} for field, kind in types.items()}
    return Ability(name=name, input_schema={"type": "object", "properties": properties, "required": list(required)})


SEARCH = tool("search", ["query"], query="string", limit="integer")
ADD = tool("add", ["a", "b"], a="number", b="number")
LEND = tool("lend", ["tool"], tool="string")
GREP = Ability(name="grep", input_schema={"properties": {"pattern": {"type": "string", "pattern": r"^\p{L}+$"}}})


def routed(tools, *parts):
    chosen, message = pick("card", tools, Message("user", parts))
    return chosen.name, arguments("card", chosen, settled("card", chosen, message).parts)


@pytest.mark.parametrize(
    ("tools", "parts", "expected"),
    [
        ([SEARCH], [Text("cats")], ("search", {"query": "cats"})),
        ([SEARCH], [Text('{"a": 1}')], ("search", {"query": '{"a": 1}'})),
        ([SEARCH], [Text("cats"), Data({"limit": 2})], ("search", {"query": "cats", "limit": 2})),
        ([SEARCH], [Text(" "), Data({"query": "cats"})], ("search", {"query": "cats"})),
        (
            [SEARCH],
            [Text("It is your turn.", sender=GATEWAY), Text("cats", sender="bot")],
            ("search", {"query": "cats"}),
        ),
        ([SEARCH], [Data({"tool": "search", "arguments": {"query": "cats"}})], ("search", {"query": "cats"})),
        ([SEARCH, ADD], [Text("cats"), Data({"tool": "search"})], ("search", {"query": "cats"})),
        ([SEARCH, ADD], [Text('{"tool": "add", "arguments": {"a": 1, "b": 2}}')], ("add", {"a": 1, "b": 2})),
        ([ADD], [Text('{"a": 1, "b": 2}')], ("add", {"a": 1, "b": 2})),
        ([SEARCH, ADD], [Data({"tool": "add", "arguments": '{"a": "1", "b": 2}'})], ("add", {"a": 1, "b": 2})),
        ([tool("tag", ["tag[]"], **{"tag[]": "string"})], [Text("red")], ("tag", {"tag[]": "red"})),
        ([GREP], [Text("é")], ("grep", {"pattern": "é"})),
        ([LEND], [Data({"tool": "hammer"})], ("lend", {"tool": "hammer"})),
        ([LEND], [Data({"tool": "lend", "arguments": {"tool": "saw"}})], ("lend", {"tool": "saw"})),
    ],
)
def test_a_message_gives_a_tool_and_its_arguments(tools, parts, expected):
    assert routed(tools, *parts) == expected


@pytest.mark.parametrize(
    ("tools", "parts", "complaint"),
    [
        ([], [Text("cats")], "offers no tools"),
        ([SEARCH, ADD], [Text("cats")], "one of: search, add"),
        ([SEARCH, ADD], [Data({"tool": "find"})], 'no tool named "find".*one of: search, add'),
        ([SEARCH, ADD], [Data({"tool": "search", "query": "cats"})], '"query" cannot stand beside'),
        ([SEARCH, ADD], [Data({"tool": "search", "arguments": []})], '"arguments" must be an object'),
        ([SEARCH], [Text("cats"), File("a.txt", b"a")], "cannot be sent a file"),
        ([SEARCH], [Data({"query": "a"}), Data({"limit": 1})], "this message has 2"),
        ([SEARCH], [Data(["cats"])], "must be an object"),
        ([SEARCH], [Text("dogs"), Data({"query": "cats"})], "no argument for the text"),
        ([SEARCH], [Data({"query": True})], "query: True is not of type 'string'"),
        ([GREP], [Data({"pattern": True})], "pattern: True is not of type 'string'"),
        ([ADD], [Text("one and two")], "its arguments: a, b"),
    ],
)
def test_what_cannot_be_passed_on_is_refused(tools, parts, complaint):
    with pytest.raises(Invalid, match=complaint):
        routed(tools, *parts)


def test_a_whole_float_becomes_an_integer_only_where_the_schema_asks_for_one():
    integer = {"type": "integer"}
    properties = {"n": integer, "x": {"type": "number"}, "ns": {"anyOf": [{"items": integer}, {"type": "null"}]}}
    sent = Data({"n": 2.0, "x": 2.0, "ns": [3.0], "other": 4.0})
    _, given = routed([Ability(name="count", input_schema={"properties": properties})], sent)
    assert repr(given) == "{'n': 2, 'x': 2.0, 'ns': [3], 'other': 4.0}"


def test_a_stored_argument_is_never_changed_on_its_way_to_the_server():
    with pytest.raises(Invalid, match="Send it again"):
        arguments("card", SEARCH, [Data({"query": "cats", "limit": "2"})])
