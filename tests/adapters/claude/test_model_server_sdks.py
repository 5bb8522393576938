"""The model server's replies on every API and cloud, read by the makers' own SDKs, and its rules for Claude."""

import json
import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest

from tests.support.model_server import (
    BadGateway,
    Cut,
    Fail,
    Hang,
    ModelServer,
    Overload,
    Raw,
    Refuse,
    Say,
    SpendLimit,
    Use,
    words,
)

HI = [{"role": "user", "content": "Hi"}]
SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"], "additionalProperties": False}
TOOLS = [{"name": "look", "input_schema": SCHEMA}]
CLAUDE = {
    None: "claude-sonnet-5-5",
    "bedrock": "global.anthropic.claude-sonnet-5-5",
    "mantle": "anthropic.claude-sonnet-5-5",
    "vertex": "claude-sonnet-5-5",
    "foundry": "claude-sonnet-5-5",
}
STATUS_ERRORS = (anthropic.APIStatusError, openai.APIStatusError)


@pytest.fixture(scope="module")
def running():
    with ModelServer() as server:
        yield server


@pytest.fixture
def server(running, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "AWS_", "GOOGLE_", "CLOUD_", "AZURE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    yield running
    running.reset()


@pytest.fixture
def connect(server):
    def connect(to=None, key=server.key, **given):
        aws, google = {"aws_region": "us-east-1", "api_key": key}, {"region": "global", "project_id": "p"}
        kind, url, options = {
            None: (anthropic.Anthropic, server.url, {"api_key": key}),
            "openai": (openai.OpenAI, server.openai_url, {"api_key": key}),
            "bedrock": (anthropic.AnthropicBedrock, server.bedrock_url, aws),
            "mantle": (anthropic.AnthropicBedrockMantle, server.mantle_url, aws),
            "vertex": (anthropic.AnthropicVertex, server.vertex_url, {**google, "access_token": key}),
            "foundry": (anthropic.AnthropicFoundry, server.foundry_url, {"api_key": key}),
        }[to]
        client = kind(base_url=url, max_retries=0, timeout=20, _strict_response_validation=True, **options | given)
        return clients.enter_context(client)

    with ExitStack() as clients:
        yield connect


class Claude:
    """Each of these classes asks once and returns the text, the calls, the stop reason and the two token counts."""

    api, stops = "messages", ("end_turn", "tool_use", "max_tokens", "refusal")

    def __init__(self, client, stream, cloud):
        self.client, self.stream, self.cloud, self.sent = client, stream, cloud, list(HI)

    def __call__(self, limit=100):
        form = {"format": {"type": "json_schema", "schema": SCHEMA}}
        fields = {"model": CLAUDE[self.cloud], "messages": self.sent, "max_tokens": limit, "system": "Be brief."}
        fields |= {"tools": TOOLS, "output_config": form}
        if self.stream:
            with self.client.messages.stream(**fields) as stream:
                self.last = got = stream.get_final_message()
        else:
            self.last = got = self.client.messages.create(**fields)
        text = "".join(block.text for block in got.content if block.type == "text")
        calls = [(block.name, block.input) for block in got.content if block.type == "tool_use"]
        return text, calls, got.stop_reason, (got.usage.input_tokens, got.usage.output_tokens)

    def answer(self, text):
        ids = [block.id for block in self.last.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": each, "content": text} for each in ids]
        self.sent += [{"role": "assistant", "content": self.last.content}, {"role": "user", "content": results}]


class Chat:
    api, stops, cloud = "chat", ("stop", "tool_calls", "length", "content_filter"), None

    def __init__(self, client, stream):
        self.client, self.stream, self.sent = client, stream, [{"role": "developer", "content": "Be brief."}, *HI]

    def __call__(self, limit=100):
        fields = {"model": "gpt-5-mini", "messages": self.sent, "max_completion_tokens": limit}
        fields["tools"] = [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}]
        fields["response_format"] = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}
        if self.stream:
            with self.client.chat.completions.stream(**fields, stream_options={"include_usage": True}) as stream:
                list(stream)
                got = stream.current_completion_snapshot
        else:
            got = self.client.chat.completions.create(**fields)
        self.last = message = got.choices[0].message
        calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []]
        usage = got.usage and (got.usage.prompt_tokens, got.usage.completion_tokens)
        return message.content, calls, got.choices[0].finish_reason, usage

    def answer(self, text):
        self.sent.append({"role": "assistant", "tool_calls": [call.to_dict() for call in self.last.tool_calls]})
        self.sent += [{"role": "tool", "tool_call_id": call.id, "content": text} for call in self.last.tool_calls]


class Responses:
    api, stops, cloud = "responses", ("completed", "completed", "max_output_tokens", "content_filter"), None

    def __init__(self, client, stream):
        self.client, self.stream, self.sent = client, stream, list(HI)

    def __call__(self, limit=100):
        fields = {"model": "gpt-5-mini", "input": self.sent, "max_output_tokens": limit, "instructions": "Be brief."}
        fields["tools"] = [{"type": "function", "name": "look", "parameters": SCHEMA, "strict": True}]
        fields["text"] = {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA, "strict": True}}
        got = self.client.responses.create(**fields, reasoning={"summary": "auto"}, stream=self.stream)
        if self.stream:
            events = list(got)
            assert [event.sequence_number for event in events] == list(range(len(events)))
            text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
            if not hasattr(events[-1], "response"):
                return text, [], None, None
            got = events[-1].response
            if got.error:
                raise openai.OpenAIError(got.error.message)
            assert text == got.output_text
        self.last = got
        calls = [(item.name, json.loads(item.arguments)) for item in got.output if item.type == "function_call"]
        stop = got.incomplete_details.reason if got.incomplete_details else got.status
        return got.output_text, calls, stop, got.usage and (got.usage.input_tokens, got.usage.output_tokens)

    def answer(self, text):
        ids = [item.call_id for item in self.last.output if item.type == "function_call"]
        self.sent += [*self.last.output, *({"type": "function_call_output", "call_id": c, "output": text} for c in ids)]


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param


@pytest.fixture(params=[*CLAUDE, Chat, Responses])
def ask(request, connect, stream):
    if request.param in CLAUDE:
        return Claude(connect(request.param), stream, request.param)
    return request.param(connect("openai"), stream)


def test_a_round_of_tools(server, ask):
    calls = [("look", {"q": "价格"}), ("look", {"q": "b"})]
    server.script(Use(*calls, text="Looking.", thinking="Hm."), Say(words(7)))
    assert ask()[:3] == ("Looking.", calls, ask.stops[1])
    ask.answer("Found.")
    reply = ask()
    first, second = server.requests
    assert reply == (words(7), [], ask.stops[0], (second.usage.prompt, 7))
    assert (first.api, first.cloud, first.stream, first.max_tokens) == (ask.api, ask.cloud, ask.stream, 100)
    assert (first.system, first.texts, first.last_text, first.tool_names) == ("Be brief.", ["Hi"], "Hi", ["look"])
    assert (first.output_schema, json.loads(first.raw)) == (SCHEMA, first.body)
    assert (second.tool_results, len(second.texts)) == (["Found."] * 2, 3)


def test_the_limit_counts_thinking_and_a_refusal_stops(server, ask):
    server.script(Say(words(50), thinking=words(12)), Refuse())
    text, _, stop, (_, output) = ask(20)
    assert (text, stop, output, server.requests[0].usage.reasoning) == (words(8), ask.stops[2], 20, 12)
    assert ask()[2] == ask.stops[3]


def test_a_failure_is_free_and_a_bad_gateway_is_not(server, ask):
    server.script(Fail(429, "Slow down.", retry_after=3), BadGateway(words(9)), BadGateway(status=504))
    with pytest.raises(STATUS_ERRORS, match="Slow down") as caught:
        ask()
    headers = caught.value.response.headers
    assert (caught.value.status_code, headers["retry-after"], server.bill) == (429, "3", 0)
    assert (caught.value.request_id or headers["x-amzn-requestid"]) == server.requests[0].id
    for status in (502, 504):
        with pytest.raises(STATUS_ERRORS) as caught:
            ask()
        assert (caught.value.status_code, caught.value.response.text[:6]) == (status, "<html>")
    assert server.requests[1].usage.output == 9


def test_broken_answers(server, ask):
    server.script(Overload(words(5)), Cut(words(5), abruptly=True), Cut(words(5)))
    with pytest.raises((anthropic.APIError, openai.OpenAIError), match="Overloaded"):
        ask()
    with pytest.raises((httpx2.TransportError, anthropic.APIConnectionError, openai.APIConnectionError)):
        ask()
    if ask.api == "chat" and ask.stream:
        assert ask()[2:] == (None, None)
    elif ask.stream:
        assert ask()[:3] == (words(5), [], None)
    else:
        with pytest.raises(json.JSONDecodeError):
            ask()
    assert [request.usage.output for request in server.requests] == [5 * ask.stream, 5, 5]


BODIES = {
    "messages": {"model": "claude-sonnet-5-5", "messages": HI, "max_tokens": 100},
    "chat/completions": {"model": "gpt-4.1", "messages": HI},
    "responses": {"model": "gpt-4.1", "input": "Hi"},
}


def post(url, path, timeout=20, **fields):
    headers = {"authorization": f"Bearer {ModelServer.key}", "anthropic-version": "2023-06-01"}
    return httpx2.post(
        f"{url}/v1/{path}", json=BODIES[path] | fields, headers=headers, timeout=timeout, trust_env=False
    )


@pytest.mark.parametrize("path", BODIES)
def test_a_client_that_leaves_pays_for_what_was_produced(server, path, stream):
    server.script(Hang(words(4)), Say(words(9), hold=threading.Event()))
    for number, output in ((1, 4), (2, 3)):
        with pytest.raises(httpx2.ReadTimeout):
            post(server.url, path, httpx2.Timeout(20, read=0.3), stream=stream)
        request = server.wait_for(number)
        assert (request.done.wait(20), request.abandoned, request.usage.output) == (True, True, output)


@pytest.mark.parametrize("path", BODIES)
def test_ids_raw_answers_and_withheld_usage(server, path, stream):
    server.reports_usage = False
    server.script(Raw(b"?"), "OK")
    options = {"stream_options": {"include_usage": True}} if stream and "chat" in path else {}
    raw, answer = (post(server.url, path, stream=stream, **options) for _ in range(2))
    assert (raw.content, "input_tokens" in answer.text, "prompt_tokens" in answer.text) == (b"?", False, False)
    assert server.bill == server.requests[1].billed > 0
    header = "request-id" if path == "messages" else "x-request-id"
    assert [raw.headers[header], answer.headers[header]] == [request.id for request in server.requests]


def test_each_maker_has_its_own_errors(server, connect):
    server.script(SpendLimit(), SpendLimit())
    assert post(server.url, "messages").json()["request_id"] == server.requests[0].id
    assert post(server.url, "responses").json()["error"]["code"] == "insufficient_quota"
    bodies = {}
    for cloud in CLAUDE:
        with pytest.raises(anthropic.APIStatusError) as caught:
            Claude(connect(cloud, "wrong"), False, cloud)()
        bodies[cloud] = caught.value.status_code, caught.value.body
    assert bodies[None][1]["error"]["type"] == bodies["mantle"][1]["error"]["type"] == "authentication_error"
    assert (bodies["bedrock"][0], list(bodies["bedrock"][1])) == (403, ["message"])
    assert bodies["vertex"][1]["error"]["status"] == "UNAUTHENTICATED"
    assert bodies["foundry"][1]["error"]["code"] == "401"
    with pytest.raises(openai.AuthenticationError):
        connect("openai", "wrong").models.list()


def test_models_are_listed(connect):
    assert "qwen-test" in [model.id for model in connect("openai").models.list()]
    assert "claude-opus-5-6" in [model.id for model in connect().models.list()]


@pytest.mark.parametrize("cloud", CLAUDE)
def test_tokens_are_counted(server, connect, cloud):
    counted = connect(cloud).messages.count_tokens(model=CLAUDE[cloud], messages=HI, system=words(995))
    assert (950 < counted.input_tokens < 1050, server.counts[0].cloud, server.requests) == (True, cloud, [])


@pytest.mark.parametrize(
    ("cloud", "model", "cost"),
    [
        (None, "claude-haiku-4-5-20251001", 10_000),
        ("bedrock", "global.anthropic.claude-haiku-4-5-20251001-v1:0", 10_000),
        ("bedrock", "us.anthropic.claude-haiku-4-5-20251001-v1:0", 11_000),
        ("bedrock", "claude-haiku-4-5", None),
        ("mantle", "anthropic.claude-haiku-4-5", 11_000),
        ("mantle", "claude-haiku-4-5", None),
        ("vertex", "claude-haiku-4-5@20251001", 10_000),
        ("vertex", "claude-haiku-4-5-20251001", None),
        ("foundry", "ours", 10_000),
        ("foundry", "theirs", None),
    ],
)
def test_each_cloud_has_its_own_ids_and_rates(server, connect, cloud, model, cost):
    server.deployments = {"ours": "claude-haiku-4-5"}
    if cost is None:
        with pytest.raises((anthropic.BadRequestError, anthropic.NotFoundError), match="model"):
            connect(cloud).messages.create(model=model, messages=HI, max_tokens=9)
    else:
        connect(cloud).messages.create(model=model, messages=HI, max_tokens=9)
        assert [(each.model, each.model_id, each.billed) for each in server.requests] == [
            ("claude-haiku-4-5", model, cost)
        ]


def test_bedrock_takes_a_signature(connect):
    client = connect("bedrock", None, aws_access_key="dummy", aws_secret_key="dummy")
    assert Claude(client, True, "bedrock")()[0] == "OK"


@pytest.mark.parametrize("cloud", CLAUDE)
def test_a_beta_field_needs_its_beta_and_a_cloud_has_no_geography(server, connect, cloud):
    create, fields = connect(cloud).beta.messages.create, {"model": CLAUDE[cloud], "messages": HI, "max_tokens": 9}
    create(**fields, context_management={"edits": []}, betas=["context-management-2025-06-27"])
    with pytest.raises(anthropic.BadRequestError, match="context_management: extra"):
        create(**fields, context_management={"edits": []})
    if cloud:
        with pytest.raises(anthropic.BadRequestError, match="inference_geo: extra"):
            create(**fields, inference_geo="us")


def test_a_request_shaped_like_claude_codes(server, connect):
    aside = {"role": "system", "content": "Environment.", "output_config": {"effort": "medium"}}
    fields = {"model": "claude-opus-5-6", "max_tokens": 128_000, "messages": [*HI, aside]}
    fields |= {"thinking": {"type": "adaptive", "display": "omitted"}, "tools": [{**TOOLS[0], "defer_loading": True}]}
    create = connect().beta.messages.create
    server.script(Say(thinking=words(5)))
    got = create(**fields, betas=["claude-code-20250219", "per-turn-control-2026-07-01"])
    assert (got.content[0].thinking, got.usage.output_tokens) == ("", 6)
    assert (server.requests[0].last_text, server.requests[0].system) == ("Hi", "Environment.")
    with pytest.raises(anthropic.BadRequestError, match="output_config: extra"):
        create(**fields)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"temperature": 0, "tools": TOOLS, "tool_choice": {"type": "tool", "name": "look"}}, None),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}, "max_tokens": 1025}, None),
        ({"tools": [{"type": "bash_20250124", "name": "bash"}]}, None),
        ({"messages": HI * 2}, None),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, "budget_tokens"),
        ({"thinking": {"type": "adaptive"}, "tools": TOOLS, "tool_choice": {"type": "any"}}, "forced"),
        ({"tools": TOOLS, "tool_choice": {"type": "tool", "name": "other"}}, "no such tool"),
        ({"temperature": 1.5}, "temperature"),
        ({"temperature": 1, "top_p": 1}, "both"),
        ({"messages": [*HI, {"role": "system", "content": "x"}]}, "top-level"),
    ],
)
@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "claude-haiku-4-5"])
def test_what_older_models_take(server, model, fields, reason):
    server.alternating = False
    response = post(server.url, "messages", model=model, **fields)
    assert reason in response.json()["error"]["message"] if reason else response.is_success


def test_a_deferred_tool_is_billed_once_it_is_referred_to(server):
    tools = [*TOOLS, {"name": "late", "description": words(1000), "input_schema": SCHEMA, "defer_loading": True}]
    call = {"type": "tool_use", "id": "a", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "tool_reference", "tool_name": "late"}]}
    for more in ([], [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]):
        post(server.url, "messages", tools=tools, messages=HI + more)
    assert [request.usage.prompt // 1000 for request in server.requests] == [0, 1]


def test_fast_mode_costs_twice_as_much(server):
    for fields in ({}, {"speed": "fast"}):
        post(server.url, "messages", **fields)
    assert [request.billed for request in server.requests] == [20_000, 40_000]


def test_it_runs_as_a_process():
    command = [sys.executable, "-m", "tests.support.model_server", "--chunks", "200"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[3], stdout=subprocess.PIPE, text=True) as process:
        try:
            response = post(process.stdout.readline().strip(), "responses", stream=True)
        finally:
            process.terminate()
    assert response.text.count("event: response.output_text.delta") == 200
