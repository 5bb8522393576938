"""What the model server refuses and bills on OpenAI's two APIs."""

import os

import genai_prices
import openai
import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.support.model_server import ModelServer, Refuse, Say, Use, chat, responses_rules, words
from tests.support.model_server.billing import OPENAI_MODELS, Usage

HI = {"role": "user", "content": "Hi"}
CALLS = {
    "role": "assistant",
    "tool_calls": [{"id": "a", "type": "function", "function": {"name": "f", "arguments": ""}}],
}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "x"}
CALL_ITEM = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
RESULT_ITEM = {"type": "function_call_output", "call_id": "a", "output": "x"}
CLOSED = {"type": "object", "additionalProperties": False}


@pytest.fixture(scope="module")
def running():
    with ModelServer() as server, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OPENAI_")]:
            patch.delenv(name)
        options = {"max_retries": 0, "_strict_response_validation": True}
        with openai.OpenAI(base_url=server.openai_url, api_key=server.key, **options) as client:
            yield server, client


@pytest.fixture
def server(running):
    yield running[0]
    running[0].reset()


@pytest.fixture
def complete(server, running):
    return lambda **fields: running[1].chat.completions.create(**{"model": "gpt-4.1", "messages": [HI], **fields})


@pytest.fixture
def respond(server, running):
    return lambda **fields: running[1].responses.create(**{"model": "gpt-4.1", "input": "Hi", **fields})


def function(**spec):
    return {"tools": [{"type": "function", "function": {"name": "f", **spec}}]}


def strict(schema):
    return {"text": {"format": {"type": "json_schema", "name": "a", "strict": True, "schema": schema}}}


def holding(child):
    return strict({**CLOSED, "properties": {"a": child}, "required": ["a"]})


def test_the_fields_are_the_sdks():
    assert set(chat.FIELDS.split()) == set(CompletionCreateParamsStreaming.__annotations__)
    assert set(responses_rules.FIELDS.split()) == set(ResponseCreateParamsStreaming.__annotations__)


@pytest.mark.parametrize("model", [name for name, model in OPENAI_MODELS.items() if not model.compatible])
@pytest.mark.parametrize("uncached", [1000, 300_000])
def test_prices_agree_with_the_published_ones(model, uncached):
    written = 512 * bool(OPENAI_MODELS[model].rates[3])
    usage = Usage(input=uncached, output=70, cache_read=2048, cache_write=written)
    theirs = genai_prices.Usage(
        input_tokens=usage.prompt, output_tokens=70, cache_read_tokens=2048, cache_write_tokens=written
    )
    assert usage.cost(model) == genai_prices.calc_price(theirs, model, provider_id="openai").total_price * 10**9


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"model": "gpt-none"}, "model_not_found"),
        ({"max_output_tokens": 20}, "unknown_parameter"),
        ({"messages": []}, "at least one"),
        ({"messages": [{**HI, "role": "human"}]}, "role"),
        ({"messages": [{**HI, "name": "a b"}]}, "name"),
        ({"messages": [{**HI, "content": None}]}, "content"),
        ({"messages": [{**HI, "content": [{"type": "input_text", "text": "x"}]}]}, "part"),
        ({"messages": [HI, CALLS]}, "must be followed"),
        ({"messages": [HI, CALLS, HI, RESULT]}, "must be followed"),
        ({"messages": [HI, RESULT]}, "preceding"),
        ({"messages": [HI, {**CALLS, "tool_calls": []}]}, "empty"),
        (function(name="a.b"), "name"),
        (function(name="a" * 65), "name"),
        (function(strict=True, parameters={"type": "object"}), "additionalProperties"),
        ({**function(), "tool_choice": {"type": "function", "function": {"name": "g"}}}, "no such tool"),
        ({"tool_choice": "auto"}, "only allowed"),
        ({"stream_options": {"include_usage": True}}, "only allowed"),
        ({"response_format": {"type": "json_object"}}, "the word"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_completion_tokens": 32_769}, "32768"),
        ({"max_tokens": 9, "max_completion_tokens": 9}, "cannot be set"),
        ({"reasoning_effort": "low"}, "effort"),
        ({"service_tier": "gold"}, "service_tier"),
        ({"model": "gpt-5-mini", "max_tokens": 9}, "max_completion_tokens"),
        ({"model": "gpt-5-mini", "temperature": 0}, "temperature"),
        ({"model": "gpt-6.2-sol", "n": 1}, "unsupported_parameter"),
        ({"model": "gpt-4o-mini", "messages": [{**HI, "content": words(128_000)}]}, "context_length_exceeded"),
    ],
)
def test_chat_refuses(server, complete, fields, reason):
    with pytest.raises((openai.BadRequestError, openai.NotFoundError)) as caught:
        complete(extra_body=fields)
    assert (list(caught.value.body), server.requests) == (["message", "type", "param", "code"], [])
    assert reason in str(caught.value.body)
    assert caught.value.request_id


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"max_tokens": 20}, "unknown_parameter"),
        ({"max_output_tokens": 15}, "from 16"),
        ({"stream": True, "stream_options": {"include_usage": True}}, "include_usage"),
        ({"input": []}, "required"),
        ({"input": [{**HI, "role": "tool"}]}, "role"),
        ({"input": [{**HI, "content": [{"type": "text", "text": "x"}]}]}, "part"),
        ({"input": [{"type": "note"}]}, "unknown"),
        ({"input": [HI, CALL_ITEM]}, "No tool output"),
        ({"input": [HI, RESULT_ITEM]}, "No tool call"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "not found"),
        ({"input": [{"type": "reasoning", "summary": [], "encrypted_content": "x"}]}, "verified"),
        ({"previous_response_id": "resp_1"}, "previous_response_not_found"),
        ({"conversation": "conv_1"}, "not found"),
        (function(), "name: field required"),
        (strict({"type": "string"}), "root"),
        (strict({**CLOSED, "properties": {"a": {"type": "string"}}}), "required"),
        (holding({"type": "array"}), "items"),
        (holding({"oneOf": []}), "oneOf"),
        (holding({"$ref": "#/$defs/absent"}), "definition"),
    ],
)
def test_responses_refuses(server, respond, fields, reason):
    with pytest.raises((openai.BadRequestError, openai.NotFoundError)) as caught:
        respond(extra_body=fields)
    assert reason in str(caught.value.body)
    assert server.requests == []


def test_a_stream_has_usage_only_if_asked(complete):
    assert not any(chunk.usage for chunk in complete(stream=True))
    *_, last = complete(stream=True, stream_options={"include_usage": True})
    assert (last.choices, last.usage.total_tokens) == ([], 6)


def test_cached_tokens_are_within_input_and_reasoning_within_output(server, complete, respond):
    server.respond = lambda request: Say(words(3), thinking=words(7))
    long = [{**HI, "content": words(1996)}]
    first = complete(model="gpt-6.2-sol", messages=long).usage
    second = respond(model="gpt-6.2-sol", input=long).usage
    assert (first.prompt_tokens, first.prompt_tokens_details.cache_write_tokens) == (2000, 1920)
    assert (second.input_tokens, second.input_tokens_details.cached_tokens) == (2000, 1920)
    assert (first.completion_tokens, first.completion_tokens_details.reasoning_tokens) == (10, 7)
    assert (second.output_tokens, second.output_tokens_details.reasoning_tokens) == (10, 7)
    assert server.bill == 1920 * (2500 + 100) + 2 * (80 * 2000 + 10 * 10_000)


def test_n_multiplies_the_output(server, complete):
    server.respond = lambda request: words(50)
    got = complete(n=3, max_tokens=10)
    assert ([choice.message.content for choice in got.choices], got.usage.completion_tokens) == ([words(10)] * 3, 30)
    assert {chunk.choices[0].index for chunk in complete(n=2, stream=True)} == {0, 1}


def test_the_tier_sets_the_rate(server, complete, respond):
    tiers = [complete().service_tier, respond(service_tier="flex").service_tier]
    server.service_tier = "priority"
    tiers += [complete().service_tier, respond(service_tier="default").service_tier]
    assert tiers == ["default", "flex", "priority", "default"]
    assert [request.billed for request in server.requests] == [18_000, 9000, 36_000, 18_000]


def test_without_a_limit_only_the_models_own_cuts(server, complete):
    server.respond = lambda request: words(20_000)
    assert [complete(model=name).usage.completion_tokens for name in ("gpt-4.1", "gpt-4o-mini")] == [20_000, 16_384]
    assert server.requests[0].max_tokens is None


def test_a_compatible_server_obeys_only_max_tokens(server, complete):
    server.respond = lambda request: words(50)
    complete(model="qwen-test", max_completion_tokens=10, extra_body={"top_k": 5})
    complete(model="qwen-test", max_tokens=10)
    assert [request.billed for request in server.requests] == [5000 + 50 * 2000, 5000 + 10 * 2000]


def test_stored_input_is_billed_again(server, respond):
    server.script(Use(("f", {}), text=words(100), thinking="Hm."))
    first = respond(input=words(500))
    _, said, call = first.output
    second = respond(previous_response_id=first.id, input=[{**RESULT_ITEM, "call_id": call.call_id}])
    assert (second.usage.input_tokens > 600, server.requests[1].tool_results) == (True, ["x"])
    assert respond(input=[{"type": "item_reference", "id": said.id}, HI]).usage.input_tokens == 109


def test_what_is_not_stored_comes_back_only_encrypted(server, respond):
    server.respond = lambda request: Say(thinking=words(100))
    plain, sealed = respond(store=False), respond(store=False, include=["reasoning.encrypted_content"])
    assert respond(input=[*sealed.output, HI]).usage.input_tokens > 100
    for fields in ({"previous_response_id": plain.id}, {"input": [*plain.output, HI]}):
        with pytest.raises(openai.APIStatusError, match="not found"):
            respond(**fields)


def test_a_refusal_in_words(server, complete, respond):
    server.respond = lambda request: Refuse(text="No.")
    assert complete().choices[0].message.refusal == respond().output[0].content[0].refusal == "No."
    assert "".join(event.delta for event in respond(stream=True) if event.type == "response.refusal.delta") == "No."


def test_the_sdk_assembles_a_streamed_response(server, running):
    server.script(Use(("f", {"a": 1}), text="Looking.", thinking="Hm."))
    with running[1].responses.stream(model="gpt-5-mini", input="Hi") as stream:
        assert [item.type for item in stream.get_final_response().output] == ["reasoning", "message", "function_call"]
