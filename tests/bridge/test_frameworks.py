"""The frameworks' own A2A servers, called through MCP, and ADK's own A2A client."""

import json
import re
import subprocess
from contextlib import ExitStack

import httpx2
import pytest

from tests.support.a2a_dialects import Dialect, content, state
from tests.support.frameworks import A2A_PACKAGES, OFFLINE, a2a_command, a2a_server
from tests.support.homes import Server, claude_card, write_home
from tests.support.mcp_clients import call, connected, settled
from tests.support.model_server import Say, Use
from tests.support.outside import slow_install

pytestmark = [pytest.mark.anyio, slow_install]

PIECES = ["The sky ", "is ", "bl", "ue."]
SKY = "".join(PIECES)
PATHS = {"adk": "", "strands": "", "strands-chunks": "/chunks", "agno": "/a2a/agents/shop"}
ADK_EXTENSION = "https://google.github.io/adk-docs/a2a/a2a-extension/"


def shop(request):
    found = re.search(r"(look_up|refund) (\w+)", request.last_text)
    if found and not request.tool_results:
        return Use((found[1], {"order": found[2]}))
    return Say(chunks=PIECES)


@pytest.fixture(autouse=True)
def scripted(model):
    model.respond, model.alternating = shop, False


@pytest.fixture(scope="module")
def refunds(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "refunds"
    path.touch()
    return path


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server, refunds):
    with ExitStack() as stack:
        urls = {name: stack.enter_context(a2a_server(name, model_server, REFUNDS=refunds)) for name in A2A_PACKAGES}
        cards = {"writer": claude_card(model_server)}
        for name, path in PATHS.items():
            url = urls[name.partition("-")[0]] + path
            httpx2.get(f"{url}/.well-known/agent-card.json", timeout=180, trust_env=False).raise_for_status()
            cards[name] = {"kind": "a2a", "description": "A shop.", "url": url}
        home = write_home(tmp_path_factory.mktemp("home"), cards)
        yield stack.enter_context(Server(home, env={"TEST_MODEL_KEY": model_server.key}))


@pytest.fixture
def http(server):
    with httpx2.Client(base_url=server.url, headers=server.headers(), timeout=120, trust_env=False) as client:
        yield client


@pytest.mark.parametrize("name", PATHS)
async def test_the_whole_answer_comes_through_mcp(server, name):
    progress = []

    async def note(done, total, message):
        progress.append(message)

    async with connected(server, "http", "2026") as client:
        result = await client.call_tool(name, {"message": "look_up A1"}, progress_callback=note)
        shown = await settled(client, result.structured_content)
    assert (shown["state"], shown["text"].strip(), shown["data"]) == ("completed", SKY, None)
    assert "Calling look_up" in progress or name.startswith("strands")  # Strands does not report its calls.


async def test_yes_runs_the_tool_and_no_does_not_even_after_a_restart(server, refunds):
    asked = {}
    async with connected(server, "http", "2026") as client:
        for name in ("adk", "strands", "strands-chunks"):
            for reply in ("yes", "no"):
                order = f"{name}_{reply}".replace("-", "_")
                shown = await settled(client, await call(client, name, message=f"refund {order}"))
                assert shown["state"] == "input-required" and "refund" in shown["text"] and order in shown["text"]
                asked[shown["task_id"]] = reply
    assert refunds.read_text() == ""
    server.stop()
    server.start()
    async with connected(server, "http", "2026") as client:
        for task_id, reply in asked.items():
            shown = await settled(client, await call(client, "task_reply", task_id=task_id, message=reply))
            assert (shown["state"], shown["text"].strip()) == ("completed", SKY)
    assert refunds.read_text().split() == ["adk_yes", "strands_yes", "strands_chunks_yes"]


def test_a_reply_that_strands_refuses_leaves_the_reason_and_the_question(http, refunds):
    strands = Dialect("0.3", http, "strands")
    asked = strands.send("refund again")
    refused = strands.send({"interruptResponse": {"interruptId": "wrong", "response": "yes"}}, task=asked["id"])
    words = "".join(part.get("text", "") for part in refused["status"]["message"]["parts"])
    assert state(refused) == "input-required" and "wrong" in words and 'Approve "refund"' in words
    assert state(strands.send("Yes.", task=asked["id"])) == "completed"
    assert refunds.read_text().split()[-1] == "again"


def test_adk_with_its_extension_sends_tool_calls_as_artifacts_and_they_are_no_answer(http, refunds):
    http.headers["A2A-Extensions"] = ADK_EXTENSION
    adk = Dialect("1.0", http, "adk")
    asked = adk.send("refund extended")
    assert state(asked) == "input-required"
    done = adk.send("yes", task=asked["id"])
    assert (state(done), content(done)) == ("completed", [SKY])
    assert done["artifacts"][0]["artifactId"] != "answer" and "adk_author" in done["artifacts"][0]["metadata"]
    assert refunds.read_text().split()[-1] == "extended"


def test_adks_client_keeps_a_whole_streamed_answer_and_others_are_sent_it_once(server, http, model):
    model.respond = lambda request: Say(chunks=PIECES, delay=0.15)
    command = [*a2a_command("adk", "a2a_client.py"), f"{server.url}/a2a/writer/", "What colour is the sky?"]
    done = subprocess.run(command, env={**OFFLINE, "TOKEN": server.token()}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["kept"] == [SKY] and seen["partial"] > 1
    for dialect in ("0.1", "0.3", "1.0"):
        with Dialect(dialect, http, "writer").stream("What colour is the sky?") as events:
            assert "".join(text for event in events for text in content(event)) == SKY
