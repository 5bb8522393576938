"""The relay's bundle, started as its manifest says, against a real gateway."""

import asyncio
import json
import subprocess
from contextlib import closing, suppress
from functools import cache

import pytest
from mcp import Client, MCPError

from isthmus.home import write_starters
from tests.support.bundles import as_the_manifest_says, bundled, contents, unpacked
from tests.support.certificates import private_authority
from tests.support.homes import Server, python_card, write_home
from tests.support.mcp_clients import REVISIONS, call, modern_request, post, reply_in, settled, soon
from tests.support.outside import slow_install

pytestmark = [pytest.mark.anyio, slow_install]

APPS = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("company")
    write_starters(home)
    with Server(write_home(home, {name: python_card(name) for name in ("echo", "waiter")})) as server:
        yield server


@pytest.fixture(scope="module")
def relay(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("relay")
    bundled(folder / "no home", folder / "company.mcpb", "--url", server.url)
    extension = unpacked(folder / "company.mcpb", folder / "an extension")

    @cache
    def parameters(token=None):
        return as_the_manifest_says(extension, folder / "user", {"token": token or server.token()})

    return parameters


def exchange(parameters, line):
    """The reply to one line, as text."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([parameters.command, *parameters.args], env=parameters.env, **pipes) as process:
        process.stdin.write(line.encode() + b"\r\n")
        process.stdin.flush()
        reply = next(each for each in process.stdout if "id" in json.loads(each))
        process.stdin.close()
        assert process.wait(30) == 0
    return reply.decode()


def asked(parameters, *request):
    return json.loads(exchange(parameters, json.dumps(modern_request(*request)[0], ensure_ascii=False)))


def test_it_is_small_and_holds_no_card_or_token(tmp_path):
    write_starters(tmp_path)
    bundled(tmp_path, tmp_path / "a.mcpb", "--url", "https://agents.example.com/", env={"ISTHMUS_TOKEN": "mine-1234"})
    files = contents(tmp_path / "a.mcpb")
    assert files.keys() == {"manifest.json", "bundle.json", "main.cjs", "client.cjs", "lines.cjs"}
    assert json.loads(files["bundle.json"]) == {"url": "https://agents.example.com/mcp"}
    [token] = json.loads(files["manifest.json"])["user_config"].values()
    assert token["sensitive"] and token["required"]
    assert b"mine-1234" not in b"".join(files.values())


@pytest.mark.parametrize("revision", REVISIONS)
async def test_it_lists_tools_and_runs_a_review(relay, revision):
    async with Client(relay(), mode=REVISIONS[revision]) as client:
        assert "code-review" in [tool.name for tool in (await client.list_tools()).tools]
        review = await settled(client, await call(client, "code-review", message="console.log(1);"))
        assert "95/100" in review["text"]


def test_the_live_view_passes_through(relay, server):
    tools = asked(relay(), "tools/list", None, APPS)
    assert tools == reply_in(post(server, *modern_request("tools/list", None, APPS)))
    [uri] = [tool["_meta"]["ui"]["resourceUri"] for tool in tools["result"]["tools"] if tool["name"] == "committee"]
    view = asked(relay(), "resources/read", {"uri": uri}, APPS)
    assert view == reply_in(post(server, *modern_request("resources/read", {"uri": uri}, APPS)))
    assert view["result"]["contents"][0]["mimeType"] == "text/html;profile=mcp-app"


def test_long_text_and_large_numbers_arrive_unchanged(relay):
    text = "é😀\u2028 line\n" * 10_000
    request = modern_request("tools/call", {"name": "echo", "arguments": {"message": text}})[0] | {"id": 2**60 + 1}
    reply = json.loads(exchange(relay(), json.dumps(request, ensure_ascii=False)))
    assert reply["id"] == 2**60 + 1
    assert "é😀\u2028 line\n" * 100 in reply["result"]["structuredContent"]["text"]
    assert "\ufffd" not in str(reply)


@pytest.mark.parametrize(
    ("token", "says"), [("unknown", "refused the access token"), ("${user_config.token}", "missing"), ("é", "missing")]
)
def test_a_bad_token_is_explained(relay, token, says):
    message = asked(relay(token), "tools/list")["error"]["message"]
    assert says in message and "settings" in message


async def test_https_is_trusted_only_with_the_companys_authority(server, tmp_path):
    async def copy(reader, writer):
        with closing(writer), suppress(OSError):
            while chunk := await reader.read(65536):
                writer.write(chunk)

    async def proxy(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", server.port)
        await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer))

    authority, context = private_authority(tmp_path, "127.0.0.1")
    async with await asyncio.start_server(proxy, "127.0.0.1", 0, ssl=context) as front:
        bundled(tmp_path, tmp_path / "a.mcpb", "--url", f"https://127.0.0.1:{front.sockets[0].getsockname()[1]}")
        parameters = as_the_manifest_says(unpacked(tmp_path / "a.mcpb", tmp_path / "a"), tmp_path, {"token": "none"})
        assert "certificate" in (await asyncio.to_thread(asked, parameters, "tools/list"))["error"]["message"]
        parameters.env |= {"NODE_EXTRA_CA_CERTS": str(authority), "ISTHMUS_TOKEN": server.token()}
        assert (await asyncio.to_thread(asked, parameters, "tools/list"))["result"]["tools"]


def test_a_line_that_is_no_message_is_refused(relay):
    assert json.loads(exchange(relay(), "[1,"))["error"]["code"] == -32700


@pytest.mark.parametrize("revision", REVISIONS)
async def test_a_canceled_call_is_dropped_so_the_same_call_gets_its_task_back(relay, server, revision, tmp_path):
    gate = tmp_path / "gate"
    async with Client(relay(server.token(revision)), mode=REVISIONS[revision]) as client:
        first = asyncio.create_task(call(client, "waiter", message=str(gate)))
        await soon(gate.with_suffix(".started").exists)
        first.cancel()
        await asyncio.wait([first])
        await call(client, "task_list")
        asyncio.get_running_loop().call_later(1, gate.touch)
        await settled(client, await call(client, "waiter", message=str(gate)))
        assert len((await call(client, "task_list"))["tasks"]) == 1


async def test_a_session_outlives_a_restart_and_a_stopped_gateway_is_explained(relay, server):
    heard = []

    async def hear(message):
        heard.append(getattr(message, "method", None))

    async with Client(relay(), mode="legacy", message_handler=hear) as client:
        await call(client, "echo", message="before")
        await asyncio.to_thread(server.stop)
        try:
            assert "cannot be reached" in asked(relay(), "tools/list")["error"]["message"]
        finally:
            await asyncio.to_thread(server.start)
        assert "after" in (await call(client, "echo", message="after"))["text"]
        await soon(lambda: "notifications/tools/list_changed" in heard)
        with pytest.raises(MCPError):
            await client.read_resource("isthmus://nothing")
