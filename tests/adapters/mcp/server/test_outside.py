"""Other people's MCP clients, and the protocol's conformance suite."""

import json
import re
import subprocess
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests.support.frameworks import OFFLINE, interpreter
from tests.support.homes import Server, python_card, write_home
from tests.support.mcp_clients import modern_request, post, stdio_parameters
from tests.support.outside import node_environment, node_folder, program, slow_install

pytestmark = slow_install

OUTSIDE = Path(__file__).with_name("outside")
PAGE = Path(__file__).parents[4] / "docs" / "mcp.md"
SDKS = ("@modelcontextprotocol/sdk@1.32.3", "@modelcontextprotocol/client@2.6.0")
INSPECTOR = "@modelcontextprotocol/inspector@2.12.0"
SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"


def node(*arguments, env=None):
    command = [program("node"), *map(str, arguments)]
    environment = node_environment() | (env or {})
    return subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize(
    ("sdk", "options", "revision"),
    [(1, {}, None), (2, {}, "2025-11-25"), (2, {"versionNegotiation": {"mode": "auto"}}, "2026-07-28")],
    ids=["sdk-1", "client-2", "client-2-in-2026"],
)
def test_the_typescript_sdks(server, tmp_path, transport, sdk, options, revision):
    folder, setup = node_folder(*SDKS), {"sdk": sdk, "options": options, "gate": str(tmp_path / "gate")}
    if transport == "http":
        setup |= {"url": f"{server.url}/mcp", "headers": server.headers()}
    else:
        setup["stdio"] = stdio_parameters("--home", server.home).model_dump(include={"command", "args"})
    done = node(OUTSIDE / "client.mjs", folder, json.dumps(setup))
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert {"echo", "task_wait"} <= set(seen.pop("tools"))
    assert seen.pop("revision", None) == revision
    assert seen == {
        "progress": ["waiting"],
        "answer": "Hello, Ada.",
        "content": ["text", "image", "audio", "resource", "resource", "resource_link", "resource_link", "text"],
        "isError": True,
        "resource": "The first half.",
    }


def test_openai_agents_gets_the_whole_of_an_answer_that_outlasts_its_timeout(server):
    words, url = "one two three four five six seven ", f"{server.url}/mcp?wait_seconds=2"
    client = [interpreter("openai-agents"), OUTSIDE / "with_openai_agents.py"]
    command = [*client, url, json.dumps(server.headers()), "dawdler", words]
    done = subprocess.run(command, env=OFFLINE, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["states"][0], seen["states"][-1], seen["answer"]) == ("working", "completed", words)


def test_the_inspector(server, tmp_path):
    inspector = node_folder(INSPECTOR) / "node_modules/.bin/mcp-inspector"
    where = [f"{server.url}/mcp", "--transport", "http", "--header", f"Authorization: Bearer {server.token()}"]

    def inspect(*arguments):
        done = node(inspector, "--cli", *where, "--method", *arguments, env={"HOME": str(tmp_path)})
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    assert "echo" in [tool["name"] for tool in inspect("tools/list")["tools"]]
    called = inspect("tools/call", "--tool-name", "echo", "--tool-arg", "message=hello")
    assert called["structuredContent"]["text"] == "hello"


def fixture(function, **options):
    return python_card(function, file=OUTSIDE / "fixture_agents.py", options=options)


TITLED = [{"const": f"value{number}", "title": f"Choice {number}"} for number in (1, 2, 3)]
PLAIN = {"type": "string", "enum": ["option1", "option2", "option3"]}
CHOICES = {
    "untitledSingle": PLAIN,
    "titledSingle": {"type": "string", "oneOf": TITLED},
    "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
    "untitledMulti": {"type": "array", "items": PLAIN},
    "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
}
DEFAULTS = {
    "name": {"type": "string", "default": "John Doe"},
    "age": {"type": "integer", "default": 30},
    "score": {"type": "number", "default": 95.5},
    "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    "verified": {"type": "boolean", "default": True},
}
FIXTURES = {
    "greet": fixture("text"),
    "slow_compute": fixture("slow"),
    "failing_job": fixture("failing", after=1),
    "protocol_error_job": fixture("failing", after=1),
    "confirm_delete": fixture("asking", before=1),
    "multi_input": fixture("asking", before=1),
    "test_simple_text": fixture("text"),
    "test_image_content": fixture("image"),
    "test_audio_content": fixture("audio"),
    "test_embedded_resource": fixture("resource"),
    "test_multiple_content_types": fixture("mixed"),
    "test_error_handling": fixture("failing"),
    "test_tool_with_progress": fixture("progressing"),
    "test_elicitation": fixture("asking"),
    "test_tool_with_task": fixture("asking", after=1),
    "test_streaming_elicitation": fixture("asking"),
    "test_logging_tool": fixture("text"),
    "test_elicitation_sep1034_defaults": fixture("asking", fields=DEFAULTS),
    "test_elicitation_sep1330_enums": fixture("asking", fields=CHOICES),
    "test_input_required_result_elicitation": fixture("asking"),
    "test_input_required_result_request_state": fixture("asking"),
    "test_input_required_result_tampered_state": fixture("asking"),
    "test_input_required_result_multi_round": fixture("asking", times=2),
}


def documented(heading):
    """The names in the first column of the manual's table under `heading`."""
    table = PAGE.read_text(encoding="utf-8").partition(f"\n| {heading} |")[2].partition("\n\n")[0]
    return [name for row in table.splitlines()[2:] for name in re.findall(r"`([^`]+)`", row.split("|")[1])]


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    suite, home = node_folder(SUITE) / "node_modules/.bin/conformance", tmp_path_factory.mktemp("conformance")
    cards = FIXTURES | {"test_trigger_tool_change": fixture("editing", card=str(home / "cards/greet.yaml"))}
    with Server(write_home(home, cards, settings={"mcp": {"elicit": True}})) as server:
        # The suite gives these about half a second, and a card's first call stores the card.
        for name in ("greet", "test_streaming_elicitation", "test_tool_with_task"):
            post(server, *modern_request("tools/call", {"name": name, "arguments": {"data": {}}}))
        command, env = [program("node"), OUTSIDE / "proxy.mjs", server.url], {"TOKEN": server.token()}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as proxy:
            try:
                yield suite, f"http://127.0.0.1:{proxy.stdout.readline().strip()}/mcp"
            finally:
                proxy.kill()


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
def test_the_conformance_suite_fails_only_what_the_manual_says(proxied, tmp_path, revision):
    suite, url = proxied
    done = node(suite, "server", "--url", url, "--requirements", revision, "--output-dir", tmp_path)
    checks = {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.*", path.parent.name)[1]: json.loads(path.read_text())
        for path in tmp_path.glob("*/checks.json")
    }
    assert checks, done.stdout + done.stderr
    left_out, excused = documented("Scenarios left out"), documented("Checks that fail")
    kept = {name: found for name, found in checks.items() if not any(fnmatch(name, each) for each in left_out)}
    failed = [check for found in kept.values() for check in found if check["status"] == "FAILURE"]
    assert [(check["id"], check.get("errorMessage")) for check in failed if check["id"] not in excused] == []
    passed = sum(check["status"] == "SUCCESS" for found in kept.values() for check in found)
    figures = f"| {revision} | {len(kept)} of {len(checks)} | {passed} | {len(failed)} |"
    assert figures in re.findall(r"^\| 20.*", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
