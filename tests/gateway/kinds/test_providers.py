"""Model cards on each provider."""

import base64
import json

import pytest

from isthmus.gateway.config.problems import HomeError
from isthmus.gateway.money import from_usd
from isthmus.gateway.tasks.parts import File
from isthmus.wiring.files import load_home
from tests.support.core import core, outcome
from tests.support.homes import claude_card, python_card, write_home
from tests.support.metered import provider_variables
from tests.support.model_server import Cut, Fail, Overload, Raw, Refuse, Say, SpendLimit, Use, words

pytestmark = pytest.mark.anyio

KEY = {"api_key_env": "TEST_MODEL_KEY"}
PRICES = {"qwen-test": {"input": 1, "output": 2}}
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
VERDICT = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
each_server = pytest.mark.parametrize("name", ["gpt-4.1", "gpt-5-mini", "qwen-test"])


@pytest.fixture
def settings(model, monkeypatch):
    for name, value in provider_variables(model).items():
        monkeypatch.setenv(name, value)
    providers = {
        "local": {"api": "openai", "base_url": model.openai_url, "models": "qwen*", **KEY},
        "aws": {"api": "bedrock", "base_url": model.bedrock_url, "region": "us-east-1", **KEY},
        "google": {"api": "vertex", "base_url": model.vertex_url, "region": "global", "project": "p", **KEY},
        "azure": {"api": "foundry", "base_url": model.foundry_url, **KEY},
    }
    return {"providers": providers, "prices": PRICES}


def card(name, **keys):
    return {"kind": "model", "description": "A model.", "model": name, "system": f"You are {name}.", **keys}


@pytest.mark.parametrize(
    ("name", "provider", "where"),
    [
        ("gpt-4.1", None, ("chat", None)),
        ("gpt-5-mini", "openai", ("chat", None)),
        ("qwen-test", None, ("chat", None)),
        ("claude-sonnet-5-6", None, ("messages", None)),
        ("global.anthropic.claude-opus-5-5", "aws", ("messages", "bedrock")),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "aws", ("messages", "bedrock")),
        ("claude-haiku-4-5@20251001", "google", ("messages", "vertex")),
        ("claude-opus-5-5", "azure", ("messages", "foundry")),
    ],
)
async def test_a_tool_loop_is_streamed_and_costs_its_bill(tmp_path, model, settings, name, provider, where):
    calls = [("echo", {"message": word, "data": {"n": 2**53 + 1}}) for word in ("一", "two")]
    model.script(Use(*calls, text="Looking."), Say(chunks=["It is ", "forty-two."], delay=0.06))
    cards = {
        "bot": card(name, tools=["echo"], **({"provider": provider} if provider else {})),
        "echo": python_card("echo"),
    }
    async with core(tmp_path, cards, settings=settings) as gateway:
        view, seen = await gateway.start("bot", words(2000)), []
        with gateway.tasks.watch(view) as watch:
            while view.task.state.running:
                await watch.next(60)
                seen.append(view.text)
    assert (outcome(view), view.text) == (("completed", "done"), "It is forty-two.")
    assert any(text.startswith("It is") and text != view.text for text in seen)
    first, second = model.requests
    assert (first.api, first.cloud) == where
    assert f"You are {name}." in first.system and "isthmus-data" in first.system
    assert ["一" in second.tool_results[0], str(2**53 + 1) in second.tool_results[1]] == [True, True]
    assert (view.task.usage.cost, view.task.usage.presumed) == (model.bill, 0)


async def test_bedrock_is_signed_with_the_usual_credentials(tmp_path, model, settings, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", model.key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    del settings["providers"]["aws"]["api_key_env"]
    cards = {"bot": card("global.anthropic.claude-opus-5-5", kind="claude", provider="aws")}
    async with core(tmp_path, cards, settings=settings) as gateway:
        assert (await gateway.run("bot", "See", File("a.png", PNG))).text == "OK"
    assert model.requests[0].headers["authorization"].startswith("AWS4-HMAC-SHA256")
    assert len(model.counts) == 1


@each_server
@pytest.mark.parametrize("closed", [{}, {"additionalProperties": False}], ids=["loose", "strict"])
async def test_structured_output_is_data(tmp_path, model, settings, name, closed):
    model.script(Say({"ok": True}), Say({"ok": "maybe"}))
    async with core(tmp_path, {"bot": card(name, output_schema=VERDICT | closed)}, settings=settings) as gateway:
        assert (await gateway.run("bot")).data == {"ok": True}
        assert "does not fit its output_schema" in (await gateway.run("bot")).note
    assert model.requests[0].body["response_format"]["json_schema"]["strict"] is bool(closed)


@each_server
async def test_a_loop_stops_under_its_cap_on_a_server_that_knows_only_one_name_for_the_limit(
    tmp_path, model, settings, name
):
    model.respond = lambda request: Use(("echo", {"message": "again"}), text=words(3500))
    cards = {"bot": card(name, tools=["echo"]), "echo": python_card("echo")}
    async with core(tmp_path, cards, {"default": {"run": {"max_cost_usd": 0.05}}}, settings) as gateway:
        view = await gateway.run("bot")
    assert outcome(view) == ("failed", "cost_cap")
    assert view.task.usage.cost == model.bill <= from_usd(0.05)
    assert ("max_tokens" in model.requests[0].body) == (name == "qwen-test")


async def test_one_conversation_mixes_vendors(tmp_path, model, settings):
    model.respond = lambda request: Say(f"{request.model} has an idea of its own, number {len(model.requests)}.")
    names = {"ann": "claude-sonnet-5-6", "bob": "gpt-4.1", "cat": "qwen-test"}
    cards = {member: card(name) for member, name in names.items()}
    cards["talk"] = {"kind": "conversation", "description": "A talk.", "members": list(names), "max_turns": 6}
    async with core(tmp_path, cards, settings=settings) as gateway:
        view = await gateway.run("talk", "Discuss.")
    assert [request.model for request in model.requests] == [*names.values()] * 2
    assert "gpt-4.1 has an idea" in model.requests[-1].last_text
    assert (view.task.state, view.task.usage.cost) == ("completed", model.bill)


async def test_a_question_a_follow_up_and_a_picture_work_on_chat_completions(tmp_path, model, settings):
    model.script(Use(("task_ask_caller", {"question": "Which?"})), Say("The red one."), Say("Still red."))
    async with core(tmp_path, {"bot": card("gpt-4.1")}, settings=settings) as gateway:
        asked = await gateway.run("bot", "Pick", File("a.png", PNG))
        assert (await gateway.reply(asked, "Red")).text == "The red one."
        assert (await gateway.run("bot", "Again", context_id=asked.task.context_id)).text == "Still red."
    assert "data:image/png;base64," in json.dumps(model.requests[0].body)
    assert "The red one." in model.requests[2].texts


def chunks(*deltas, finish="tool_calls"):
    events = [{"choices": [{"delta": delta}]} for delta in deltas] + [{"choices": [{"finish_reason": finish}]}]
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())


async def test_a_small_servers_odd_tool_calls_are_understood_or_sent_back(tmp_path, model, settings):
    def call(arguments, **keys):
        return {"tool_calls": [{"index": 0, "function": {"name": "echo", "arguments": arguments}, **keys}]}

    model.script(chunks(call('{"message": "one"}', id="a"), call("{not json", id="b"), finish="stop"))
    cards = {"bot": card("qwen-test", tools=["echo"]), "echo": python_card("echo")}
    async with core(tmp_path, cards, settings=settings) as gateway:
        view = await gateway.run("bot")
    good, bad = model.requests[1].tool_results
    assert ("one" in good, "must be an object" in bad, view.text) == (True, True, "OK")


@pytest.mark.parametrize(
    ("reply", "ending", "says"),
    [
        (Say(words(5000)), ("completed", "truncated"), "cut off"),
        (Refuse(text="No."), ("failed", "refusal"), "declined"),
        (SpendLimit(), ("rejected", "error"), "spend limit"),
        (Fail(400, "No such thing"), ("rejected", "error"), "HTTP 400: No such thing"),
        (Cut(), ("completed", "done"), ""),
        (Cut(abruptly=True), ("completed", "done"), ""),
        (Overload(), ("completed", "done"), ""),
        (Raw(b"data: [1]\n\n"), ("completed", "done"), ""),
    ],
)
async def test_each_ending_of_a_chat_completion(tmp_path, model, settings, reply, ending, says):
    model.script(reply)
    async with core(tmp_path, {"bot": card("gpt-4.1")}, settings=settings) as gateway:
        view = await gateway.run("bot")
    assert (outcome(view), says in view.note) == (ending, True)
    assert view.task.usage.cost >= model.bill


async def test_a_server_that_reports_no_usage_is_charged_the_most(tmp_path, model, settings):
    model.reports_usage = False
    async with core(tmp_path, {"bot": card("qwen-test")}, settings=settings) as gateway:
        view = await gateway.run("bot")
    assert (view.text, view.task.usage.presumed) == ("OK", view.task.usage.cost)
    assert view.task.usage.cost > 4096 * 2000


async def test_custom_headers_go_to_their_vendor_and_to_nobody_else(tmp_path, model, settings, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: blue\nanthropic-workspace-id: usual")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: green")
    monkeypatch.setenv("WORKSPACE", "wrkspc_work")
    settings["providers"] |= {
        "work": {"api": "anthropic", "headers_env": {"Anthropic-Workspace-Id": "WORKSPACE"}},
        "other": {"api": "anthropic", "base_url": model.url, **KEY},
    }
    cards = {name: card("claude-sonnet-5-6", provider=name) for name in ("work", "other")}
    cards |= {"usual": claude_card(model), "gpt": card("gpt-4.1"), "qwen": card("qwen-test")}
    async with core(tmp_path, cards, settings=settings) as gateway:
        for name in cards:
            await gateway.run(name)
    sent = [
        (each.headers.get("x-team"), each.headers.getall("anthropic-workspace-id", None)) for each in model.requests
    ]
    assert sent == [("blue", ["wrkspc_work"]), (None, None), ("blue", ["usual"]), ("green", None), (None, None)]


async def test_a_vendors_key_is_not_sent_to_a_server_that_only_speaks_its_api(tmp_path, model, settings):
    del settings["providers"]["local"]["api_key_env"]
    async with core(tmp_path, {"bot": card("qwen-test")}, settings=settings) as gateway:
        assert "did not accept the API key" in (await gateway.run("bot")).note
    assert model.rejected.pop() == "Incorrect API key provided."


@pytest.mark.parametrize(
    ("provider", "says"),
    [
        ({"api": "openai"}, "Set OPENAI_API_KEY"),
        ({"api": "openai", "base_url": "http://127.0.0.1:9", "api_key_env": "ABSENT"}, "Set ABSENT"),
        ({"api": "anthropic", **KEY, "headers_env": {"x-a": "ABSENT"}}, "needs the header x-a. Set ABSENT"),
        ({"api": "foundry"}, "Set ANTHROPIC_FOUNDRY_API_KEY"),
        ({"api": "foundry", **KEY}, "base_url"),
        ({"api": "vertex", "base_url": "http://127.0.0.1:9", **KEY}, "region"),
    ],
)
async def test_a_provider_that_lacks_something_says_what(tmp_path, model, provider, says):
    cards = {"bot": card("claude-sonnet-5-6", provider="mine")}
    async with core(tmp_path, cards, settings={"providers": {"mine": provider}}) as gateway:
        view = await gateway.run("bot")
    assert (outcome(view), says in view.note, view.task.usage.cost) == (("rejected", "error"), True, 0)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"model": "llama-9"}, '"llama-9" has no price'),
        ({"model": "gpt-4.1-turbo"}, '"gpt-4.1-turbo" has no price'),
        ({"provider": "opnai"}, 'no provider named "opnai". Did you mean "openai"?'),
    ],
)
def test_check_names_a_missing_price_or_provider(tmp_path, keys, says):
    with pytest.raises(HomeError) as refused:
        load_home(write_home(tmp_path, {"bot": card("gpt-4.1") | keys}))
    assert says in str(refused.value)
