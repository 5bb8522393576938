"""The model server is the judge of many other tests, so what it claims to refuse and to bill is checked here."""

import json

import httpx2
import pytest

from tests.support.model_server import ModelServer, Use, tokens, words

MARK = {"cache_control": {"type": "ephemeral"}}
CALL = {"type": "tool_use", "id": "a", "name": "look", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a"}
TOOL = {"name": "look", "input_schema": {"type": "object"}}


@pytest.fixture(scope="module")
def running():
    with ModelServer() as server, httpx2.Client(base_url=server.url, trust_env=False) as client:
        yield server, client


@pytest.fixture
def server(running):
    running[0].reset()
    return running[0]


@pytest.fixture
def post(server, running):
    def post(headers=None, **fields):
        body = {"model": "claude-sonnet-5-6", "max_tokens": 100, "stream": True, **turns("Hi"), **fields}
        return running[1].post(
            "/v1/messages",
            json={name: value for name, value in body.items() if value is not None},
            headers=headers or {"authorization": f"Bearer {server.key}", "anthropic-version": "2026-10-21"},
        )

    return post


def turns(*contents):
    return {"messages": [{"role": ("user", "assistant")[n % 2], "content": each} for n, each in enumerate(contents)]}


def text(value="x", **extra):
    return {"type": "text", "text": value, **extra}


def media(kind, media_type, data="AAAA"):
    return turns([{"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}])


def output(schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.mark.parametrize(
    ("fields", "status", "reason"),
    [
        ({"headers": {"anthropic-version": "2026-10-21"}}, 401, "API key"),
        ({"headers": {"x-api-key": ModelServer.key}}, 400, "anthropic-version"),
        ({"model": "claude-none"}, 404, "model"),
        ({"max_tokens": None}, 400, "max_tokens: field required"),
        ({"max_tokens": 0}, 400, "max_tokens"),
        ({"temperature": 0}, 400, "temperature: extra"),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, 400, "adaptive"),
        ({"tool_choice": {"type": "any"}}, 400, "forced"),
        ({"output_config": {"effort": "extreme"}}, 400, "effort"),
        ({"messages": []}, 400, "at least one"),
        ({"messages": turns("a")["messages"] * 2}, 400, "alternate"),
        (turns("a", "b"), 400, "prefill"),
        (turns(" "), 400, "empty"),
        (turns([]), 400, "empty"),
        (turns([text(sender="me")]), 400, "sender: extra"),
        (turns([CALL]), 400, "not allowed here"),
        (turns("a", [CALL], "b"), 400, "needs one tool_result"),
        (turns([RESULT]), 400, "needs one tool_result"),
        (turns("a", [CALL], [text(), RESULT]), 400, "goes first"),
        (turns("a", [CALL], [RESULT], [CALL], [RESULT]), 400, "unique"),
        (turns([text(**MARK)] * 5), 400, "at most 4"),
        ({"tools": [{**TOOL, "name": "a.b"}]}, 400, "name"),
        ({"tools": [TOOL, TOOL]}, 400, "unique"),
        ({"tools": [{**TOOL, "input_schema": {"type": "object", "oneOf": []}}]}, 400, "top level"),
        ({"tools": [{**TOOL, "strict": True}]}, 400, "additionalProperties"),
        (media("image", "image/svg+xml"), 400, "not supported"),
        (media("document", "text/csv"), 400, "not supported"),
        (media("image", "image/png"), 400, "does not match"),
        (media("image", "image/png", "!"), 400, "base64"),
        (output({"type": "object"}), 400, "additionalProperties"),
        (output({"type": "array", "items": {"type": "integer", "minimum": 1}}), 400, "minimum"),
        (output({"$ref": "#/$defs/absent"}), 400, "$ref"),
    ],
)
def test_it_refuses(server, post, fields, status, reason):
    response = post(**fields)
    assert (response.status_code, server.requests, server.bill) == (status, [], 0)
    assert reason in response.json()["error"]["message"]


def test_thinking_must_come_back_unchanged_after_the_same_prefix(server, post):
    server.script(Use(("look", {}), thinking="Hm."))
    events = [json.loads(line[6:]) for line in post().text.splitlines() if line.startswith("data: ")]
    signature = next(event["delta"]["signature"] for event in events if "signature" in event.get("delta", {}))
    call = [event["content_block"] for event in events if "content_block" in event][-1]
    thought = {"type": "thinking", "thinking": "Hm.", "signature": signature}
    result = [{**RESULT, "tool_use_id": call["id"]}]
    assert post(**turns([text("Hi", **MARK)], [thought, call], result)).is_success
    assert "modified" in post(**turns("Hi", [{**thought, "thinking": "Ha."}, call], result)).text
    assert "left out" in post(**turns("Hi", [call], result)).text
    assert "another prefix" in post(**turns("Ho", [thought, call], result)).text
    assert "another prefix" in post(**turns("Hi", [thought, call], result), system="New.").text


def test_the_bill(server, post):
    assert (tokens(words(7)), tokens("价格"), tokens("🙂")) == (7, 4, 3)
    server.respond = lambda request: words(10)
    for _ in range(2):
        post(system=[text(words(1000), **MARK)])
    rest = 5 * 2000 + 10 * 10_000
    assert [request.billed for request in server.requests] == [1000 * 2500 + rest, 1000 * 100 + rest]
    assert server.bill == 1000 * 2600 + 2 * rest


@pytest.mark.parametrize(
    ("length", "added", "changes", "hit"),
    [
        (600, 19, {}, True),
        (600, 20, {}, False),
        (400, 1, {}, False),
        (600, 1, {"system": "New."}, False),
        (600, 1, {"model": "claude-opus-5-6"}, False),
        (600, 1, {"output_config": {"effort": "low"}}, False),
    ],
)
def test_the_cache_needs_a_long_equal_prefix_near_a_breakpoint(server, post, length, added, changes, hit):
    post(**turns([text(words(length), **MARK)]))
    post(**turns([text(words(length)), *[text()] * (added - 1), text(**MARK)]), **changes)
    assert server.requests[1].usage.cache_read == (length + 4 if hit else 0)


def test_a_mistake_in_respond_fails_the_test(server, post):
    server.respond = lambda request: 1 / 0
    post()
    with pytest.raises(ZeroDivisionError):
        server.reset()
