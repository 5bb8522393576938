"""The model endpoint as the vendors' SDKs see it. Each test makes its own calls, for a task that only waits."""

import asyncio
import json
import threading
from types import SimpleNamespace

import anthropic
import httpx2
import openai
import pytest

from isthmus.gateway.money import from_usd
from tests.support.homes import eventually, isthmus
from tests.support.metered import APIS, MODELS, agent_key, ask, cost, ending, metered, plan, sdk, usage
from tests.support.model_server import BadGateway, Cut, Fail, Hang, Overload, Raw, Say, words

pytestmark = pytest.mark.anyio

PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
RULE = "Never name a competitor."
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
each_api = pytest.mark.parametrize("api", APIS)
each_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server, remote):
    policies = {"default": {"guard": {"prompt": RULE}, "models": ["claude-[sh]*", "gpt-*", "qwen*", "*.anthropic.*"]}}
    key = {"api_key_env": "ANTHROPIC_API_KEY"}
    providers = {
        "local": {"api": "openai", "base_url": model_server.openai_url, "models": "qwen*", **key},
        "aws": {
            "api": "bedrock",
            "base_url": model_server.bedrock_url,
            "region": "x",
            "models": "*.anthropic.*",
            **key,
        },
    }
    settings = {"providers": providers, "prices": {"qwen-test": {"input": 1, "output": 2}}}
    cards = {"bare": remote.card(metered="tagged", guard_prompt=False), "plain": remote.card()}
    with metered(tmp_path_factory.mktemp("home"), model_server, remote, "tagged", policies, settings, cards) as running:
        running.keys = {"far": remote.key, "bare": agent_key(running.home, "bare")}
        yield running


@pytest.fixture
async def open_task(server, model):
    """Starts a task, and gives what its agent would call with. `end()` cancels it and returns it."""
    async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:

        def start(card="far"):
            task = server.client.send(card, plan(wait=True))
            baggage, key = {"baggage": f"isthmus.task={task['id']}"}, server.keys[card]

            def client(api):
                return sdk(api, server.url, key, http=http, max_retries=0, default_headers=baggage)

            async def post(api, body, **headers):
                sent = {"x-api-key": key, "anthropic-version": "2023-06-01", **baggage, **headers}
                content = body if isinstance(body, bytes) else json.dumps(body)
                return await http.post(
                    server.url + PATHS[api], headers={k: v for k, v in sent.items() if v}, content=content
                )

            def charged():
                return eventually(lambda: cost(now := server.client.get(card, task)) and now)

            return SimpleNamespace(
                id=task["id"],
                client=client,
                post=post,
                ask=lambda api, *text, **more: ask(client(api), api, *text, **more),
                charged=charged,
                end=lambda: server.client.cancel(card, task),
            )

        yield start


@pytest.fixture
def task(open_task):
    return open_task()


def body(api, **more):
    said = [{"role": "user", "content": "Hello"}]
    own = {"messages": {"max_tokens": 100, "messages": said}, "chat": {"messages": said}, "responses": {"input": said}}
    return {"model": MODELS[api], **own[api], **more}


def error_of(api, response):
    """Its message, once it is seen to have the API's own shape."""
    error = response.json()["error"]
    if api == "messages":
        assert (response.json()["type"], set(error)) == ("error", {"type", "message"})
    else:
        assert set(error) == {"message", "type", "param", "code"}
    return error["message"]


def audit(server, task_id, kind):
    records = (json.loads(line)["record"] for line in isthmus(server.home, "audit", "export").stdout.splitlines())
    return [record["detail"] for record in records if record.get("task_id") == task_id and record["kind"] == kind]


@each_api
@each_way
async def test_an_answer_comes_whole_and_costs_what_was_billed(task, model, api, stream):
    model.respond = lambda request: Say("Forty-two. 四十二")
    assert await task.ask(api, words(3000), stream=stream) == "Forty-two. 四十二"
    assert (cost(task.charged()), usage(task.end())["presumed_usd"]) == (model.bill, 0)
    assert task.id not in str(model.requests[0].headers)


@each_api
async def test_cached_tokens_are_charged_at_their_own_rate(task, model, api):
    marked = {"cache_control": {"type": "ephemeral", "ttl": "1h"}} if api == "messages" else {}
    for _ in range(2):
        await task.ask(api, words(3000), extra_body=marked)
    assert model.requests[1].billed < model.requests[0].billed
    eventually(lambda: cost(task.charged()) == model.bill)


@each_api
async def test_no_chunk_is_held_back(task, model, api):
    hold = threading.Event()
    model.script(Say(chunks=["First", "Second"], hold=hold))
    client = task.client(api)
    resource = client.chat.completions if api == "chat" else getattr(client, api)
    async with resource.with_streaming_response.create(**body(api), stream=True) as response:
        async for line in response.iter_lines():
            if "First" in line:
                hold.set()
    assert hold.is_set()


@each_api
async def test_the_guard_prompt_follows_the_agents_own_and_is_the_same_each_time(task, model, api):
    own = {
        "messages": [{"system": "Be brief."}, {"system": [{"type": "text", "text": "Be brief."}]}],
        "chat": [
            {"messages": [{"role": role, "content": content}, {"role": "user", "content": "Hi"}]}
            for role, content in (("system", "Be brief."), ("developer", [{"type": "text", "text": "Be brief."}]))
        ],
        "responses": [
            {"instructions": "Be brief."},
            {"input": [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "Hi"}]},
        ],
    }
    for more in [{}, *own[api]]:
        assert (await task.post(api, body(api, **more))).status_code == 200
    added, *both = (request.system for request in model.requests)
    assert added.endswith(RULE)
    assert [system.split() for system in both] == [f"Be brief. {added}".split()] * 2


@each_api
async def test_without_the_guard_prompt_the_rest_passes_byte_for_byte(open_task, model, api):
    said = b'[ {"role" : "user",\n"content":"caf\\u00e9 \\/ 1.10"} ]'
    field = b"input" if api == "responses" else b"messages"
    limit = b'"max_output_tokens":50' if api == "responses" else b'"max_tokens":50'
    sent = b'{"model":"%b",%b,"%b":%b}' % (MODELS[api].encode(), limit, field, said)
    assert (await open_task("bare").post(api, sent)).status_code == 200
    assert model.requests[0].raw.startswith(sent[:-1])
    assert model.requests[0].system == ""


@each_api
async def test_the_output_limit_is_lowered_to_what_the_run_can_pay(task, model, api):
    await task.ask(api, stream=True, max_tokens=128_000, model=MODELS[api] if api == "messages" else "gpt-6.2-sol")
    assert 25_000 < model.requests[0].max_tokens < 34_000


@pytest.mark.parametrize(
    ("api", "name", "asked", "sent"),
    [
        ("chat", "gpt-5-mini", {}, {"max_completion_tokens": 16_384}),
        ("chat", "gpt-4.1", {"max_tokens": 70}, {"max_tokens": 70}),
        ("chat", "qwen-test", {}, {"max_tokens": 16_384}),
        ("chat", "qwen-test", {"max_completion_tokens": 70}, {"max_tokens": 70}),
        ("responses", "gpt-5-mini", {}, {"max_output_tokens": 16_384}),
    ],
)
async def test_a_limit_is_sent_under_the_name_that_the_server_obeys(task, model, api, name, asked, sent):
    assert (await task.post(api, body(api, model=name, **asked))).status_code == 200
    assert {key: value for key, value in model.requests[0].body.items() if key.startswith("max_")} == sent


async def test_a_thinking_budget_is_lowered_with_the_limit(task, model):
    thinking = {"type": "enabled", "budget_tokens": 63_999}
    sent = body("messages", model="claude-sonnet-4-6", max_tokens=64_000, thinking=thinking, stream=True)
    assert (await task.post("messages", sent)).status_code == 200
    assert 1024 <= model.requests[0].body["thinking"]["budget_tokens"] < model.requests[0].max_tokens < 64_000


async def test_several_choices_share_what_the_run_can_pay(task, model):
    model.respond = lambda request: Say(words(30_000))
    await task.ask("chat", n=8)
    assert from_usd(0.3) < cost(task.charged()) == model.bill <= from_usd(0.5)


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("tier", [None, "auto", "priority"])
async def test_the_price_is_that_of_the_tier_whatever_the_project_would_choose(task, model, api, tier):
    model.service_tier = "priority"
    await task.ask(api, model="gpt-6.2-sol", **({"service_tier": tier} if tier else {}))
    assert model.requests[0].body["service_tier"] == ("priority" if tier == "priority" else "default")
    assert cost(task.charged()) == model.bill


@each_api
async def test_a_long_prompt_is_counted_before_it_is_refused(task, model, api):
    await task.ask(api, words(80_000), model=MODELS[api] if api == "messages" else "gpt-4.1")
    assert (len(model.counts), cost(task.charged())) == (1, model.bill)


async def test_a_prompt_that_continues_the_last_starts_from_its_reported_size(task, model):
    said = [{"role": "user", "content": words(20_000)}]
    for _ in range(2):
        await task.ask("chat", messages=said, max_tokens=50_000, model="gpt-6.2-sol")
        said = [*said, {"role": "assistant", "content": "OK"}, {"role": "user", "content": "Go on."}]
    first, second = model.requests
    assert second.max_tokens > first.max_tokens


@each_api
async def test_an_image_is_counted_or_allowed_its_most(task, model, api):
    url = f"data:image/png;base64,{PNG}"
    image = {
        "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        "chat": {"type": "image_url", "image_url": {"url": url}},
        "responses": {"type": "input_image", "image_url": url, "detail": "auto"},
    }
    await task.ask(api, messages=[{"role": "user", "content": [image[api]]}])
    assert (len(model.counts), cost(task.charged())) == (api == "messages", model.bill)


async def test_a_stored_response_is_counted(task, model):
    first = await task.client("responses").responses.create(model="gpt-5-mini", input=words(2000))
    await task.ask("responses", previous_response_id=first.id)
    assert len(model.counts) == 1
    eventually(lambda: cost(task.charged()) == model.bill)


async def test_what_can_change_after_a_count_is_bounded_by_the_context_window(task, model, server):
    document = {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}}
    response = await task.post("messages", body("messages", messages=[{"role": "user", "content": [document]}]))
    assert (response.status_code, model.requests) == (402, [])
    assert "a document by URL, which only the context window bounds" in error_of("messages", response)
    assert ending(server.client.settled("far", {"id": task.id})) == ("failed", "cost_cap")


ADDED = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"type": "web_fetch_20260209"}}}


@pytest.mark.parametrize(
    ("api", "more", "named"),
    [
        ("messages", {"tools": [{"type": "web_search_20260209", "name": "web_search"}]}, "web_search_20260209"),
        ("messages", {"messages": [{"role": "system", "content": [ADDED]}]}, "web_fetch_20260209"),
        ("messages", {"mcp_servers": [{"type": "url"}]}, "mcp_servers"),
        ("messages", {"container": "c"}, "container"),
        ("messages", {"fallbacks": "default"}, "fallbacks"),
        ("messages", {"context_management": {"edits": [{"type": "compact_20260112"}]}}, "compaction"),
        ("chat", {"web_search_options": {}}, "web_search_options"),
        ("chat", {"modalities": ["text", "audio"]}, "not text"),
        ("chat", {"prediction": {"type": "content", "content": "x"}}, "prediction"),
        ("chat", {"model": "qwen-test", "n_predict": -1}, "n_predict"),
        ("chat", {"model": "gpt-4o-search-preview"}, "no price"),
        ("chat", {"service_tier": "ultrafast"}, "ultrafast"),
        ("responses", {"tools": [{"type": "code_interpreter"}]}, "code_interpreter"),
        ("responses", {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "shell"),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}, "web_search"),
        ("responses", {"background": True}, "background"),
        ("responses", {"prompt": {"id": "p"}}, "prompt"),
        *((api, {"model": "gpt-unheard-of"}, '"gpt-unheard-of" has no price') for api in APIS),
        *((api, {"model": 7}, '"model" must be') for api in APIS),
        *((api, {"stream": "yes"}, '"stream" must be') for api in APIS),
        *((api, {"tools": "all"}, '"tools" must be') for api in APIS),
        ("messages", {"max_tokens": None}, '"max_tokens" must be'),
        ("messages", {"system": 7}, '"system" must be'),
        ("chat", {"max_tokens": -1}, '"max_tokens" must be'),
        ("chat", {"n": 1.5}, '"n" must be'),
        ("chat", {"messages": ["Hello"]}, '"messages" must be'),
        ("responses", {"max_output_tokens": "100"}, '"max_output_tokens" must be'),
        ("responses", {"input": 7}, '"input" must be'),
    ],
)
async def test_what_is_malformed_or_cannot_be_capped_is_refused_by_name(task, model, api, more, named):
    response = await task.post(api, body(api, **more))
    assert (response.status_code, model.requests) == (400, [])
    assert named in error_of(api, response)
    assert cost(task.end()) == 0


@each_api
@pytest.mark.parametrize(
    ("sent", "cause"), [(b"", "empty"), (b"{", "ends before"), (b"[]", "object"), (b"\xff", "UTF-8")]
)
async def test_a_body_that_is_not_a_request_is_refused_with_its_cause(task, api, sent, cause):
    response = await task.post(api, sent)
    assert response.status_code == 400
    assert cause in error_of(api, response)


async def test_the_models_rule_refuses_a_call_and_leaves_the_task_working(task, model):
    response = await task.post("messages", body("messages", model="claude-opus-5-6"))
    assert (response.status_code, model.requests) == (403, [])
    assert "policies/default.yaml" in error_of("messages", response)
    assert await task.ask("messages") == "OK"


@each_api
async def test_only_the_cards_own_key_opens_it_and_only_for_its_working_tasks(open_task, server, model, api):
    task, other = open_task(), open_task("bare")
    attempts = [
        (401, {"x-api-key": None}),
        (401, {"x-api-key": "isth_unknown"}),
        (403, {"x-api-key": server.token()}),
        (403, {"x-api-key": server.token("ops", "--admin")}),
        (403, {"baggage": None}),
        (403, {"baggage": f"isthmus.task={other.id}"}),
        (403, {"baggage": f"isthmus.task={task.id},isthmus.task={other.id}"}),
        (403, {"host": "elsewhere.example.com"}),
    ]
    for status, headers in attempts:
        response = await task.post(api, body(api), **headers)
        assert (response.status_code, bool(error_of(api, response))) == (status, True), headers
    task.end()
    assert "canceled" in error_of(api, await task.post(api, body(api)))
    assert model.requests == []


def test_an_agents_key_opens_nothing_else(server):
    headers = {"Authorization": f"Bearer {server.keys['far']}"}
    for path in ("/a2a/far/", "/mcp"):
        assert httpx2.post(server.url + path, headers=headers, json={}, trust_env=False).status_code == 401
    for path in ("/approvals", "/metrics"):
        assert httpx2.get(server.url + path, headers=headers, trust_env=False).status_code == 401


async def test_models_are_listed_and_tokens_counted_for_nothing(task, model):
    for api in ("messages", "chat"):
        listed = [each.id async for each in task.client(api).models.list()]
        assert {*MODELS.values(), "qwen-test"} <= set(listed)
    said = [{"role": "user", "content": words(1000)}]
    counted = await task.client("messages").messages.count_tokens(model=MODELS["messages"], messages=said)
    assert 1000 < counted.input_tokens < 1200
    assert cost(task.end()) == 0


@each_api
async def test_a_providers_refusal_is_passed_on_free_and_without_its_key(task, model, server, api):
    model.script(Fail(429, f"{model.key} is too fast", retry_after=7), Fail(401, f"{model.key[:20]}... is wrong"))
    limited, wrong = await task.post(api, body(api)), await task.post(api, body(api))
    assert (limited.status_code, limited.headers["retry-after"]) == (429, "7")
    assert "[key] is too fast" in limited.text
    assert (wrong.status_code, wrong.headers["x-should-retry"], "dummy" in wrong.text) == (502, "false", False)
    failed = eventually(lambda: len(found := audit(server, task.id, "call_failed")) == 2 and found)
    assert [each["request_id"] for each in failed] == [request.id for request in model.requests]
    assert model.requests[0].id in server.log
    assert model.key not in server.log
    assert cost(task.end()) == 0


@each_api
@pytest.mark.parametrize(
    "reply", [BadGateway(Say(words(50))), Cut(abruptly=True), Overload()], ids=["502", "cut", "error"]
)
async def test_a_call_that_may_have_been_served_is_presumed(task, model, api, reply):
    model.script(reply)
    response = await task.post(api, body(api, stream=True))
    assert response.status_code == 502 or "error" in response.text or "response.failed" in response.text
    charged = task.charged()
    assert 0 < model.bill <= cost(charged)
    assert cost(charged) in (from_usd(usage(charged)["presumed_usd"]), model.bill)


@each_api
@each_way
async def test_an_answer_with_no_usage_is_passed_on_and_presumed(task, model, api, stream):
    model.reports_usage = False
    assert "OK" in (await task.post(api, body(api, stream=stream))).text
    charged = task.charged()
    assert model.bill < cost(charged) == from_usd(usage(charged)["presumed_usd"])


@each_api
async def test_a_cancel_closes_a_call_in_flight(task, model, api):
    model.script(Hang("Well"))
    calling = asyncio.create_task(task.ask(api, stream=True, max_tokens=500))
    request = await asyncio.to_thread(model.wait_for, 1)
    canceled = await asyncio.to_thread(task.end)
    with pytest.raises((anthropic.APIError, openai.APIError)):
        await calling
    assert await asyncio.to_thread(request.done.wait, 30)
    assert request.abandoned
    assert model.bill < cost(canceled) < from_usd(0.02)


async def test_an_agent_that_hangs_up_just_before_the_end_is_still_charged_exactly(task, model):
    hold = threading.Event()
    model.script(Say(words(30), hold=hold))
    async with await task.client("chat").chat.completions.create(**body("chat"), stream=True) as chunks:
        await anext(chunks)
    hold.set()
    assert cost(await asyncio.to_thread(task.charged)) == model.bill


@each_way
async def test_a_cloud_serves_the_models_that_it_lists(task, model, stream):
    model.script(Fail(429, "Slow down"))
    name = "us.anthropic.claude-sonnet-5-6"
    with pytest.raises(anthropic.RateLimitError, match="Slow down"):
        await task.ask("messages", model=name, stream=stream)
    assert await task.ask("messages", model=name, stream=stream) == "OK"
    assert (model.requests[1].cloud, cost(task.charged())) == ("bedrock", model.bill)


@pytest.mark.parametrize(
    ("api", "more", "cause"),
    [
        ("responses", {"previous_response_id": "resp_gone"}, "resp_gone"),
        (
            "messages",
            {
                "messages": [
                    {
                        "role": "user",
                        "content": [
                            {"type": "image", "source": {"type": "base64", "media_type": "image/bmp", "data": PNG}}
                        ],
                    }
                ]
            },
            "image/bmp",
        ),
    ],
)
async def test_a_prompt_that_the_provider_will_not_count_fails_that_call_alone(task, model, api, more, cause):
    response = await task.post(api, body(api, **more))
    assert (response.status_code, cause in error_of(api, response), cause in model.rejected.pop()) == (400, True, True)
    assert await task.ask(api) == "OK"


@pytest.mark.parametrize("shape", ["data: {0}\n\ndata: {0}", "{0}"], ids=["stream", "whole"])
async def test_a_provider_that_echoes_its_key_in_a_success_does_not_give_it_away(task, model, shape):
    kind = "text/event-stream" if "data" in shape else "application/json"
    model.script(Raw(shape.format(json.dumps({"detail": model.key})).encode(), kind))
    assert (await task.post("chat", body("chat"))).text == shape.format('{"detail": "[key]"}')


async def test_the_vendors_other_routes_say_what_is_served(task):
    with pytest.raises(openai.NotFoundError, match="It serves POST /v1/messages"):
        await task.client("chat").embeddings.create(model="text-embedding-3-small", input="Hello")
    with pytest.raises(anthropic.NotFoundError, match="It serves POST /v1/messages"):
        await task.client("messages").models.retrieve(MODELS["messages"])


@each_api
async def test_a_call_that_asks_for_everything_and_breaks_off_leaves_enough_for_its_retry(task, model, api):
    model.script(Cut(), Say(words(8000)))
    greedy = body(api, stream=True, model=MODELS[api] if api == "messages" else "gpt-6.2-sol")
    greedy[{"messages": "max_tokens", "chat": "max_completion_tokens", "responses": "max_output_tokens"}[api]] = 100_000
    assert [(await task.post(api, greedy)).status_code for _ in range(2)] == [200, 200]
    assert model.requests[1].usage.output == 8000
