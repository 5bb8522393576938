import pytest

from isthmus.adapters.mcp.client.outcomes import Question, Reply
from isthmus.adapters.mcp.client.questions import shown, understood
from isthmus.gateway.errors import Invalid
from isthmus.gateway.tasks.parts import Data, File, Text


def form(**fields):
    return Question("Well?", {"type": "object", "properties": fields, "required": list(fields)})


STRING = {"type": "string"}
COLOUR = {"type": "string", "enum": ["Red", "Green"], "description": "Your favourite."}


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        (STRING, "42", "42"),
        (STRING, "no", "no"),
        ({"type": "integer"}, " 9007199254740993 ", 2**53 + 1),
        ({"type": "number"}, "0.5", 0.5),
        ({"type": "boolean"}, "Yes.", True),
        ({"type": "boolean"}, "no", False),
        (COLOUR, "red", "Red"),
        ({"type": "string", "oneOf": [{"const": "S", "title": "Small"}]}, "s", "S"),
        ({"type": "array", "items": COLOUR}, "Red, Green", ["Red", "Green"]),
    ],
)
def test_text_is_read_as_the_one_fields_type(field, text, value):
    assert repr(understood(form(it=field), [Text(text)])) == repr(Reply("accept", {"it": value}))


@pytest.mark.parametrize(
    ("question", "part", "reply"),
    [
        (form(a=STRING, b=STRING), Text('{"a": "1", "b": "2"}'), Reply("accept", {"a": "1", "b": "2"})),
        (form(a=STRING), Text("/decline"), Reply("decline")),
        (form(a=STRING), Data({"action": "cancel"}), Reply("cancel")),
        (form(action=STRING), Data({"action": "decline"}), Reply("accept", {"action": "decline"})),
        (form(), Text("yes"), Reply("accept", {})),
        (form(), Text("No"), Reply("decline")),
        (Question("Sign in.", url="https://example.com"), Text("my password"), Reply("accept")),
    ],
)
def test_other_replies(question, part, reply):
    assert understood(question, [part]) == reply


@pytest.mark.parametrize(
    ("question", "part", "complaint"),
    [
        (form(n={"type": "integer"}), Text("0,5"), "not of type 'integer'"),
        (form(n={"type": "integer"}), Text("true"), "not of type 'integer'"),
        (form(a=STRING, b=STRING), Text("both"), "no one field"),
        (form(), Text("certainly not"), "no one field"),
        (form(), Text(" "), "empty"),
        (form(a=STRING), Data({"a": "1", "b": "2"}), 'no field "b"'),
        (form(a={}), Data({"a": {"nested": 1}}), "not of type"),
        (form(a=STRING), File("a.txt", b"a"), "cannot be sent a file"),
    ],
)
def test_a_reply_that_does_not_fit_is_refused(question, part, complaint):
    with pytest.raises(Invalid, match=complaint):
        understood(question, [part])


def test_a_form_is_also_put_in_words():
    assert shown(form(colour=COLOUR), "").text == (
        "Well?\n\n- colour (Red | Green, required): Your favourite.\n\n"
        "Reply with these fields as data, or with colour as text. To refuse, reply /decline."
    )
