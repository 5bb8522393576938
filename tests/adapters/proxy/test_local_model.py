"""A real model on llama.cpp, as a `model` card and through the endpoint. It is skipped unless one is given."""

import itertools
from types import SimpleNamespace

import httpx2
import pytest

from tests.support.homes import eventually
from tests.support.local_model import local_model, tokens_so_far
from tests.support.metered import APIS, cap, cost, metered, plan, sdk, usage
from tests.support.replicas import answer

pytestmark = pytest.mark.anyio

MODEL, QUESTION = "smol", "What is the capital of France?"
ENDLESS = f"Go on counting up to 1000: {', '.join(map(str, range(1, 21)))},"
INPUT, CACHED, OUTPUT = 100, 10, 100_000
"""Nano-dollars a token. Output is so dear that it alone decides what the cap can buy."""
CAP = 0.03
LOWERED = {"messages": 272, "chat": 299, "responses": 299}
"""The output that the cap buys beside a prompt. On Messages a tenth is kept back for regional pricing."""


async def _messages(client, said, limit, stream):
    request = {"model": MODEL, "messages": said, "max_tokens": limit}
    if stream:
        async with client.messages.stream(**request) as events:
            message = await events.get_final_message()
    else:
        message = await client.messages.create(**request)
    used = message.usage
    return message.content[0].text, used.input_tokens, used.cache_read_input_tokens, used.output_tokens


async def _chat(client, said, limit, stream):
    request = {"model": MODEL, "messages": said, "max_completion_tokens": limit}
    if stream:
        events = await client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
        chunks = [chunk async for chunk in events]
        text, used = "".join(each.delta.content or "" for chunk in chunks for each in chunk.choices), chunks[-1].usage
    else:
        completion = await client.chat.completions.create(**request)
        text, used = completion.choices[0].message.content, completion.usage
    cached = used.prompt_tokens_details.cached_tokens
    return text, used.prompt_tokens - cached, cached, used.completion_tokens


async def _responses(client, said, limit, stream):
    response = await client.responses.create(model=MODEL, input=said, max_output_tokens=limit, stream=stream)
    if stream:
        response = [event async for event in response][-1].response
    used, cached = response.usage, response.usage.input_tokens_details.cached_tokens
    return response.output_text, used.input_tokens - cached, cached, used.output_tokens


ASK = {"messages": _messages, "chat": _chat, "responses": _responses}


async def call(server, key, api, stream, text, limit):
    """Makes one call for a new task, which must be charged what the model's server reported. Returns its output."""
    task = server.client.send("far", plan(wait=True))
    async with httpx2.AsyncClient(trust_env=False) as http:
        options = {"max_retries": 0, "timeout": 120, "default_headers": {"baggage": f"isthmus.task={task['id']}"}}
        client = sdk(api, server.url, key, http=http, **options)
        said, fresh, cached, output = await ASK[api](client, [{"role": "user", "content": text}], limit, stream)
    charged = eventually(lambda: cost(now := server.client.get("far", task)) and now)
    print(api, "streamed" if stream else "whole", repr(said[:40]), (fresh, cached, output), cost(charged))
    assert said.strip()
    assert (cost(charged), usage(charged)["presumed_usd"]) == (fresh * INPUT + cached * CACHED + output * OUTPUT, 0)
    return output


@pytest.mark.timeout(900)
async def test_a_real_local_model_costs_what_it_reports_and_obeys_a_lowered_limit(tmp_path, agent):
    price = {"input": INPUT / 1000, "cache_read": CACHED / 1000, "output": OUTPUT / 1000}
    card = {"kind": "model", "description": "Small.", "model": MODEL, "provider": "local", "max_tokens": 60}
    card |= {"system": "Answer in one sentence.", "ask": False}
    with local_model() as url:
        model = SimpleNamespace(url=url, openai_url=f"{url}/v1", key="dummy-key")
        local = {"api": "openai", "base_url": model.openai_url, "models": [MODEL]}
        settings = {"providers": {"local": local}, "prices": {MODEL: price}}
        with metered(tmp_path, model, agent, "tagged", cap(CAP), settings, {"small": card}) as server:
            # The card goes first, while the server's cache is empty and its counters are at zero.
            task = server.client.send("small", QUESTION, wait=True)
            prompt, output = tokens_so_far(url)
            print("card", repr(answer(task)), (prompt, output), cost(task))
            assert answer(task).strip()
            assert (cost(task), usage(task)["presumed_usd"]) == (prompt * INPUT + output * OUTPUT, 0)

            for api, stream in itertools.product(APIS, (False, True)):
                assert 0 < await call(server, agent.key, api, stream, QUESTION, 30) <= 30
                assert LOWERED[api] - 5 <= await call(server, agent.key, api, stream, ENDLESS, 4000) <= LOWERED[api]
