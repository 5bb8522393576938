"""The protocol's own example server, written on the TypeScript SDK, as an A2A agent behind `isthmus serve`."""

import base64
import json
import re
import uuid
from pathlib import Path

import httpx2
import pytest
from ruamel.yaml import YAML

from tests.support.homes import Server, write_home
from tests.support.outside import node_environment, node_folder, slow_install

pytestmark = slow_install

PAGE = (Path(__file__).parents[4] / "docs/mcp-servers.md").read_text(encoding="utf-8")
PACKAGE = re.search(r"@modelcontextprotocol/server-everything@[\d.]+", PAGE)[0]
LOCAL_TOOLS = [
    "echo",
    "get-sum",
    "get-tiny-image",
    "get-structured-content",
    "trigger-long-running-operation",
    "trigger-elicitation-request",
]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """The documented card. npx finds the package beside it, and may fetch nothing."""
    installed = node_folder(PACKAGE) / "node_modules"
    card = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    card |= {"expose": LOCAL_TOOLS, "env": {"npm_config_offline": "true", "npm_config_update_notifier": "false"}}
    home = write_home(tmp_path_factory.mktemp("home"), {"everything": card})
    (home / "node_modules").symlink_to(installed)
    with (
        Server(home, env={"PATH": node_environment()["PATH"]}) as server,
        httpx2.Client(base_url=f"{server.url}/a2a/everything/", headers=server.headers(), timeout=120) as client,
    ):
        yield client


def request(method, part, **message):
    message = {"role": "user", "messageId": str(uuid.uuid4()), "parts": [part], **message}
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}}


def use(tool, **arguments):
    return {"kind": "data", "data": {"tool": tool, "arguments": arguments}}


def send(client, part, **message):
    return client.post("", json=request("message/send", part, **message)).json()["result"]


def test_the_documented_call_gives_text_and_the_tools_are_skills(client):
    documented = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    for part in ({"kind": "data", "data": documented}, {"kind": "text", "text": json.dumps(documented)}):
        assert send(client, part)["artifacts"][0]["parts"][0]["text"] == "The sum of 2 and 3 is 5."
    skills = client.get(".well-known/agent-card.json").json()["skills"]
    assert {skill["id"] for skill in skills} == set(LOCAL_TOOLS)


def test_an_image(client):
    (image,) = [part["file"] for part in send(client, use("get-tiny-image"))["artifacts"][0]["parts"] if "file" in part]
    assert image["mimeType"] == "image/png" and base64.b64decode(image["bytes"]).startswith(b"\x89PNG")


def test_structured_content(client):
    text, data = send(client, use("get-structured-content", location="Chicago"))["artifacts"][0]["parts"]
    assert data["data"] == json.loads(text["text"]) and type(data["data"]["temperature"]) is int


def test_progress(client):
    call = request("message/stream", use("trigger-long-running-operation", duration=0.6, steps=3))
    lines = client.post("", json=call).text.splitlines()
    statuses = [json.loads(line[5:])["result"].get("status", {}) for line in lines if line.startswith("data:")]
    reports = [status["message"]["parts"][0]["text"] for status in statuses if "message" in status]
    assert reports == ["Progress: 1 of 3", "Progress: 2 of 3", "Progress: 3 of 3"]
    assert statuses[-1]["state"] == "completed"


def test_elicitation(client):
    task = send(client, use("trigger-elicitation-request"))
    assert task["status"]["state"] == "input-required"
    assert "name" in task["status"]["message"]["parts"][1]["data"]["schema"]["properties"]
    task = send(client, {"kind": "data", "data": {"name": "Ada", "integer": 42}}, taskId=task["id"])
    assert task["status"]["state"] == "completed" and "Name: Ada" in str(task["artifacts"])
