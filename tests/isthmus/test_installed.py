"""The product as a user installs it: from a wheel, an sdist and a git URL, outside the checkout."""

import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import httpx2
import pytest
from a2a.client import ClientConfig, create_client
from a2a.types import Message, Part, Role, SendMessageRequest
from google.protobuf.json_format import MessageToDict
from mcp import Client, StdioServerParameters

from tests.support.app_host import with_apps
from tests.support.homes import Server, python_card, write_home
from tests.support.mcp_clients import connected
from tests.support.outside import lacking, slow_install, wanted

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "adapters/console/static/console.js"
SAMPLE = (
    "function add(a: any, b: any): any {\n  console.log(a); // console.log(b)\n  console.log(b);\n  return a + b;\n}\n"
)


def call(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["checkout", "wheel", "sdist", "git"])
def command(request, tmp_path_factory):
    if request.param == "checkout":
        return Path(sys.executable).with_name("isthmus")
    if not wanted():
        lacking("a package index, to install from")
    folder = tmp_path_factory.mktemp(request.param)
    if request.param != "git":
        call(sys.executable, "-m", "build", f"--{request.param}", "--outdir", folder, ROOT)
    target = next(folder.glob("isthmus-*"), f"git+{ROOT.as_uri()}")
    python = folder / "venv/bin/python"
    # One goes through pip, as most users do. It takes a minute where uv takes seconds.
    with_pip = request.param == "wheel"
    call(sys.executable, "-m", "venv", folder / "venv", *([] if with_pip else ["--without-pip"]))
    installer = (
        [python, "-m", "pip", "install"]
        if with_pip
        else [sys.executable, "-m", "uv", "pip", "install", "--python", python]
    )
    call(*installer, "-c", ROOT / "constraints.txt", target)
    return folder / "venv/bin/isthmus"


def review_in(task):
    text, data = task["artifacts"][0]["parts"]
    return text["text"], data["data"]


async def every_review(server, command, token, code):
    headers, url = {"Authorization": f"Bearer {token}"}, f"{server.url}/a2a/code-review/"
    old = {"id": f"mine-{len(code)}", "message": {"role": "user", "parts": [{"type": "text", "text": code}]}}
    newer = {"message": {"role": "user", "messageId": "m", "parts": [{"kind": "text", "text": code}]}}
    reviews = {}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        for method, params in (("tasks/send", old), ("message/send", newer)):
            reply = await http.post(url, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            reviews[method] = review_in(reply.json()["result"])
        reviews["plain"] = review_in((await http.post(f"{url}tasks/send", json={"message": old["message"]})).json())

    async with httpx.AsyncClient(headers=headers, timeout=60) as http:
        client = await create_client(url, ClientConfig(streaming=False, httpx_client=http))
        message = Message(role=Role.ROLE_USER, message_id="n", parts=[Part(text=code)])
        [reply] = [each async for each in client.send_message(SendMessageRequest(message=message))]
        reviews["SendMessage"] = review_in(MessageToDict(reply.task))

    stdio = StdioServerParameters(command=str(command), args=["mcp", "--home", str(server.home)], cwd="/")
    for name, connection in (("mcp http", connected(server, "http", "2026")), ("mcp stdio", Client(stdio))):
        async with connection as client:
            result = (await client.call_tool("code-review", {"message": code})).structured_content
            reviews[name] = (result["text"], result["data"])
    return reviews


@slow_install
@pytest.mark.anyio
async def test_init_token_serve_and_the_same_review_every_way(command, tmp_path):
    call(command, "init", "home", cwd=tmp_path)
    assert "0 failed" in call(command, "test", cwd=tmp_path / "home")
    with Server(tmp_path / "home", command=[command]) as server:
        token = call(command, "token", "create", "alice", cwd=tmp_path / "home").strip()
        for code in (SOURCE.read_text(), SAMPLE):
            reviews = await every_review(server, command, token, code)
            assert list(reviews.values()) == [reviews["plain"]] * 6
        report, findings = reviews["plain"]
        assert ("85/100" in report, findings["score"]) == (True, 85)
        assert [issue["line"] for issue in findings["issues"] if "console.log" in issue["message"]] == [2, 3]

        pasted = json.loads(call("sh", "-c", re.search(r"curl .*", server.log)[0]))
        assert "/100" in review_in(pasted)[0]
        assert httpx2.get(f"{server.url}/console/static/console.css").status_code == 200
        async with with_apps(server, "http", "2026") as client:
            assert "ui/initialize" in (await client.read_resource("ui://isthmus/task.html")).contents[0].text
        message = {"role": "user", "parts": [{"type": "text", "text": "Hello"}]}
        keyless = httpx2.post(
            f"{server.url}/a2a/analyst/tasks/send", json={"message": message}, headers=server.headers()
        )
        assert "Set ANTHROPIC_API_KEY" in keyless.text


@slow_install
def test_an_agent_imports_its_own_modules_whatever_their_names(command, tmp_path):
    names = ["adapters", "gateway", "tests", "scripts", "benchmarks", "policies"]
    home = write_home(tmp_path, {"own": python_card("agent", file="own.py")})
    for name in names:
        (home / f"cards/{name}.py").write_text(f"WHOSE = 'my {name}'\n")
    (home / "cards/own.py").write_text(
        f"import {', '.join(names)}\n\nasync def agent(run):\n"
        f"    return ', '.join(module.WHOSE for module in ({', '.join(names)}))\n"
    )
    assert call(command, "run", "own", "Hello", cwd=home).strip() == ", ".join(f"my {name}" for name in names)


@slow_install
def test_one_package_is_installed(command):
    program = "import importlib.metadata as m; print(*{f.parts[0] for f in m.files('isthmus') if f.suffix == '.py'})"
    tops = call(command.with_name("python"), "-P", "-c", program).split()
    assert tops == ["_editable_impl_isthmus.py" if command.parent == Path(sys.executable).parent else "isthmus"]


@pytest.mark.anyio
@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_a_task_started_over_mcp_is_answered_over_a2a(tmp_path, transport):
    with Server(write_home(tmp_path, {"asker": python_card("asker")})) as server:
        async with connected(server, "http" if transport == "http" else "relay", "2026") as client:
            asked = (await client.call_tool("asker", {"message": "Hello"})).structured_content
            assert (asked["state"], asked["text"]) == ("input-required", "What is your name?")
            message = {"role": "ROLE_USER", "messageId": "m", "taskId": asked["task_id"], "parts": [{"text": "Ada"}]}
            request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
            task = httpx2.post(f"{server.url}/a2a/asker/", json=request, headers=server.headers()).json()["result"][
                "task"
            ]
            assert task["artifacts"][0]["parts"] == [{"text": "Hello, Ada."}]
            assert (await client.call_tool("task_wait", {"task_id": task["id"]})).structured_content[
                "text"
            ] == "Hello, Ada."


@pytest.mark.anyio
async def test_create_app_runs_under_any_asgi_server_and_inside_another_application(tmp_path):
    from starlette.applications import Starlette
    from starlette.routing import Mount

    from isthmus import create_app

    app = create_app(write_home(tmp_path, {"echo": python_card("echo", visibility="public")}))
    transport = httpx2.ASGITransport(Starlette(routes=[Mount("/agents", app)]))
    async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
        assert (await http.get("/agents/healthz")).status_code == 503
        async with app.running():
            card = (await http.get("/agents/a2a/echo/.well-known/agent.json")).json()
    assert card["url"] == "http://127.0.0.1/agents/a2a/echo/"
