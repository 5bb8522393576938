import asyncio
import copy
import json
import os
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from isthmus.adapters.claude.messages import Claude
from isthmus.gateway.models.bounds import HIDDEN, bound
from isthmus.gateway.models.model import Endpoint, ModelError, Prompt
from isthmus.gateway.models.price_list import price_of
from tests.support.model_server import (
    Cut,
    Fail,
    Hang,
    ModelServer,
    Overload,
    Pause,
    Raw,
    Refuse,
    Say,
    SpendLimit,
    Use,
    words,
)
from tests.support.model_server.billing import MODELS

pytestmark = pytest.mark.anyio

TOOLS = [{"name": "look", "description": "Looks.", "input_schema": {"type": "object"}}]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def server(monkeypatch):
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        monkeypatch.delenv(name)
    with ModelServer() as server:
        yield server


@pytest.fixture
async def claude():
    claude = Claude()
    yield claude
    await claude.close()


def hearing(on_text):
    return SimpleNamespace(text=on_text, started=lambda tokens: None)


@pytest.fixture
def ask(server, claude):
    async def ask(messages="Hi", max_tokens=4000, on_text=lambda _: None, url=server.url, key=server.key, **fields):
        return await claude.complete(Endpoint(url, key), prompt(messages, **fields), max_tokens, hearing(on_text))

    return ask


def prompt(messages="Hi", **fields):
    messages = [user(messages)] if isinstance(messages, str) else messages
    return Prompt(**{"model": "claude-sonnet-5-6", "system": "Be brief.", "messages": messages, **fields})


def user(content):
    return {"role": "user", "content": content}


def assistant(reply):
    return {"role": "assistant", "content": json.loads(json.dumps(reply.content))}


def results(reply):
    calls = [block["id"] for block in reply.content if block["type"] == "tool_use"]
    return user([{"type": "tool_result", "tool_use_id": call, "content": "seen"} for call in calls])


async def failure(attempt):
    with pytest.raises(ModelError) as caught:
        await attempt
    return caught.value


def events(*items):
    return Raw("".join(f"event: {item['type']}\ndata: {json.dumps(item)}\n\n" for item in items).encode())


def start(**usage):
    return {"type": "message_start", "message": {"usage": {"input_tokens": 5, **usage}}}


def stop(**usage):
    return {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}


async def test_text_is_streamed_and_thinking_is_not(server, ask):
    server.script(Say(chunks=["Hel", "lo 世界"], thinking="Private."))
    heard = []
    reply = await ask(on_text=heard.append, effort="low")
    assert heard == ["Hel", "lo 世界"]
    assert (reply.stop_reason, reply.content[1]) == ("end_turn", {"type": "text", "text": "Hello 世界"})
    assert (server.requests[0].system, server.requests[0].effort) == ("Be brief.", "low")


async def test_a_tool_loop_goes_back_unchanged_with_exact_numbers(server, ask):
    arguments = {"id": 2**70 + 1, "count": 42, "ratio": 1.0, "none": None}
    server.script(Use(("look", arguments), ("look", {}), thinking="Look twice.", text="\n", chunks=50), "Done.")
    first = await ask(tools=TOOLS)
    assert [block["type"] for block in first.content] == ["thinking", "tool_use", "tool_use"]
    assert repr(first.content[1]["input"]) == repr(arguments)
    second = await ask([user("Hi"), assistant(first), results(first)], tools=TOOLS)
    assert second.content == [{"type": "text", "text": "Done."}]
    assert server.requests[1].tool_results == ["seen", "seen"]


async def test_a_paused_turn_can_be_sent_back(server, ask):
    server.script(Pause(thinking="More to do."), "Done.")
    first = await ask()
    second = await ask([user("Hi"), assistant(first)])
    assert (first.stop_reason, second.stop_reason) == ("pause_turn", "end_turn")


async def test_a_refusal_has_its_category(server, ask):
    server.script(Refuse("cyber"))
    reply = await ask()
    assert (reply.stop_reason, reply.refusal_category, reply.content) == ("refusal", "cyber", [])


@pytest.mark.parametrize(
    ("scripted", "content"),
    [
        (Say(words(50)), [{"type": "text", "text": words(10)}]),
        (Use(("look", {"q": words(50)}), text="So"), [{"type": "text", "text": "So"}]),
        (Use(("look", {"q": 1}), text=words(10)), [{"type": "text", "text": words(10)}]),
        (Say("Never said.", thinking=words(50)), []),
    ],
)
async def test_max_tokens_leaves_no_partial_call_or_unsigned_thinking(server, ask, scripted, content):
    server.script(scripted)
    reply = await ask(max_tokens=10, tools=TOOLS)
    assert (reply.stop_reason, reply.tokens.output, reply.content) == ("max_tokens", 10, content)


@pytest.mark.parametrize("calls", [1, 30])
async def test_each_turn_reads_the_whole_last_prompt_from_cache(server, ask, calls):
    server.respond = lambda request: Use(*[("look", {})] * calls, thinking="Again.")
    messages, before = [user(words(2500))], 0
    for _ in range(4):
        untouched = copy.deepcopy(messages)
        reply = await ask(messages, tools=TOOLS)
        assert messages == untouched
        assert (reply.tokens.cache_read, reply.tokens.input) == (before, 0)
        before = reply.tokens.prompt
        messages += [assistant(reply), results(reply)]


@pytest.mark.parametrize(
    "fields", [{"system": words(900)}, {"system": "", "tools": [{**TOOLS[0], "description": words(900)}]}]
)
async def test_runs_of_one_card_share_its_prefix(ask, fields):
    await ask("One", **fields)
    assert (await ask("Two", **fields)).tokens.cache_read >= 900


@pytest.mark.parametrize("us_only", [False, True])
async def test_cost_equals_the_bill_and_is_within_the_ceiling(server, ask, us_only):
    server.us_only = us_only
    for model in MODELS:
        price = price_of(model, {})
        for text in ("Hi", "价格🙂" * 800, "价格🙂" * 800, *["🙂" * 34_000] * ("haiku-5" in model)):
            server.script(words(100))
            reply = await ask(text, 33, model=model, tools=TOOLS)
            limit = HIDDEN + bound(["Be brief.", TOOLS, user(text)])
            assert price.cost(reply.tokens) == server.requests[-1].billed <= price.ceiling(limit, 33)


async def test_an_output_schema_is_made_acceptable(server, ask):
    schema = {"type": "object", "properties": {"score": {"type": "integer", "maximum": 9}}, "required": ["score"]}
    await ask(output_schema=schema)
    assert "maximum: 9" in server.requests[0].output_schema["properties"]["score"]["description"]
    assert "additionalProperties" not in schema


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"key": "dummy\nkey"}, "API key"),
        ({"key": "“dummy”"}, "API key"),
        ({"key": ""}, "API key"),
        ({"key": "dummy-wrong"}, "did not accept the API key"),
        ({"url": "127.0.0.1"}, "base_url"),
        ({"url": "http://127.0.0.1:port"}, "base_url"),
        ({"model": "claude-none"}, "HTTP 404: model: claude-none"),
    ],
)
async def test_a_bad_setting_is_named_and_free(server, ask, fields, cause):
    error = await failure(ask(**fields))
    assert cause in str(error) and "dummy" not in str(error)
    assert (error.billable, error.retryable, server.requests) == (False, False, [])


@pytest.mark.parametrize(
    ("scripted", "billable", "retryable", "retry_after", "says"),
    [
        (Fail(529, "Busy", retry_after=7), False, True, 7, "HTTP 529: Busy"),
        (Fail(429, retry_after="Wed, 01 Jan 2020 00:00:00 GMT"), False, True, 0, "429"),
        (Fail(429, retry_after="inf"), False, True, None, "429"),
        (Fail(500, retry_after="soon"), False, True, None, "500"),
        (Fail(504), True, True, None, "504"),
        (Fail(307), False, False, None, "307"),
        (Fail(403, f"{ModelServer.key} may not"), False, False, None, "[key] may not"),
        (SpendLimit(), False, False, None, "spend limit"),
        (Cut(), True, True, None, "cut off"),
        (Cut(abruptly=True), True, True, None, "broke"),
        (Overload(), True, True, None, "Overloaded"),
        (Raw(b"<html>", "text/html"), True, True, None, "cut off"),
        (Raw(b"event: message_start\ndata: {\n\n"), True, True, None, "not in the form"),
        (events(start(), stop()), True, True, None, "not in the form"),
        (events(start(), stop(output_tokens=-9)), True, True, None, "not in the form"),
    ],
)
async def test_failures_are_classified_and_never_retried(server, ask, scripted, billable, retryable, retry_after, says):
    server.script(scripted)
    error = await failure(ask())
    assert (error.billable, error.retryable, error.retry_after) == (billable, retryable, retry_after)
    assert says in str(error)
    assert len(server.requests) == 1
    if isinstance(scripted, Say):
        assert server.bill > 0


async def test_usage_modifiers_are_read(server, ask):
    written = {"cache_creation_input_tokens": 30, "cache_creation": {"ephemeral_1h_input_tokens": 20}}
    server.script(events(start(speed="fast", **written), stop(output_tokens=3, input_tokens=6)))
    tokens = (await ask()).tokens
    assert (tokens.input, tokens.cache_write, tokens.cache_write_1h, tokens.fast) == (6, 10, 20, True)


async def test_an_error_after_the_stop_reason_loses_nothing(server, ask):
    server.script(events(start(), stop(output_tokens=3), {"type": "error", "error": {"type": "api_error"}}))
    assert (await ask()).tokens.output == 3


async def test_a_refused_connection_is_free(ask):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error = await failure(ask(url=f"http://127.0.0.1:{unused.getsockname()[1]}"))
    assert (error.billable, error.retryable) == (False, True)


async def test_silence_times_out_and_is_billable(server):
    server.script(Hang("Well"))
    claude = Claude(silence_seconds=0.5)
    error = await failure(claude.complete(Endpoint(server.url, server.key), prompt(), 100, hearing(lambda _: None)))
    await claude.close()
    assert (error.billable, error.retryable, "in time" in str(error)) == (True, True, True)


async def test_cancelling_closes_the_connection(server, ask):
    server.script(Say(words(30), hold=threading.Event()))
    heard = asyncio.Event()
    task = asyncio.create_task(ask(on_text=lambda _: heard.set()))
    await heard.wait()
    task.cancel()
    await asyncio.wait([task])
    request = server.requests[0]
    assert request.done.wait(30)
    assert (task.cancelled(), request.abandoned, request.usage.output) == (True, True, 10)


async def test_a_listeners_error_is_its_own_and_closes_the_connection(server, ask):
    server.script(Hang("Well"))
    with pytest.raises(ValueError, match="Well"):
        await ask(on_text=int)
    assert await asyncio.to_thread(server.requests[0].done.wait, 30)


async def test_nothing_is_taken_from_the_environment(server, ask, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "dummy-ambient")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "Authorization: Bearer dummy-ambient\nX-Other: dummy-ambient")
    await ask()
    assert not [value for value in server.requests[0].headers.values() if "ambient" in value]


async def test_count_is_close_and_free(server, claude, ask):
    estimate = await claude.count(Endpoint(server.url, server.key), prompt(words(1000), tools=TOOLS))
    assert server.bill == 0
    real = (await ask(words(1000), tools=TOOLS)).tokens.prompt
    assert 0 < abs(estimate - real) < real * 0.04
    assert not (await failure(claude.count(Endpoint(server.url, "dummy-wrong"), prompt()))).billable


async def test_two_hundred_streams_at_once(server, ask):
    hold = threading.Event()
    server.respond = lambda request: Say(f"You said {request.last_text}", hold=hold)
    replies = asyncio.gather(*(ask(str(number)) for number in range(200)))
    await asyncio.to_thread(server.wait_for, 200, 120)
    hold.set()
    assert [reply.content[0]["text"] for reply in await replies] == [f"You said {number}" for number in range(200)]
    assert server.peak == 200


def test_the_sdk_is_not_imported_until_it_is_used():
    code = "import sys, adapters.claude.messages as m; m.Claude(); sys.exit('anthropic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
