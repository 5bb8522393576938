"""A running gateway with a card for each shape of result, and the facts that only such a gateway can give."""

import asyncio
import re
from contextlib import contextmanager
from pathlib import Path

import httpx2

import isthmus
from tests.support.homes import Server, eventually, python_card, write_home
from tests.support.mcp_clients import modern_request, post, reply_in
from tests.support.mcp_remote import McpRemote
from tests.support.model_server import ModelServer, Say, words
from tests.support.release.interface import Facts, commands, python_names, yaml_keys
from tests.support.release.surroundings import own_environment

AGENTS = Path(__file__).with_name("sample_agents.py")
CARDS = {
    **{name: python_card(name) for name in ("echo", "asker")},
    **{name: python_card(name, file=AGENTS) for name in ("outputs", "half_done", "endless")},
    "attributes": python_card("attributes", file=AGENTS, tools=["half_done"]),
    "held": python_card("echo"),
    "typed": python_card("echo", input_schema={"type": "object", "properties": {"size": {"type": "integer"}}}),
    "talk": {"kind": "conversation", "description": "Talks.", "members": ["echo", "asker"]},
    "review": {"kind": "python", "description": "Reviews.", "entry": "isthmus.review:agent"},
    "brief": {"kind": "claude", "description": "Is cut off.", "model": "claude-sonnet-5-6", "max_tokens": 5},
}
POLICIES = {
    "held": {"match": {"agents": ["held"]}, "approval": {"when": "always"}},
    "hasty": {"match": {"callers": ["hasty"]}, "rate": {"concurrent_runs": 1}},
}


@contextmanager
def sample(folder):
    with own_environment(), ModelServer() as model, McpRemote(folder / "mcp", "http") as remote:
        model.respond = lambda request: Say(words(20))
        cards = CARDS | {"tools": remote.card(expose=["echo"])}
        home = write_home(folder / "home", cards, POLICIES, {"mcp": {"wait_seconds": 0.2}})
        with Server(home, env={"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": model.key}) as server:
            yield server


def _mcp(server, method, params=None, caller="alice"):
    return reply_in(post(server, *modern_request(method, params), caller=caller))["result"]


def _call(server, tool, caller="alice", **arguments):
    return _mcp(server, "tools/call", {"name": tool, "arguments": arguments}, caller)["structuredContent"]


def _settled(server, tool, **arguments):
    shown = _call(server, tool, **arguments)
    while shown["state"] == "working":
        shown = _call(server, "task_wait", task_id=shown["task_id"])
    return shown


def mcp_tools(server):
    def listed():
        tools = _mcp(server, "tools/list")["tools"]
        return any(tool["name"].startswith("tools") for tool in tools) and tools

    facts = Facts()
    for tool in eventually(listed):
        if tool["name"].startswith(("task_", "echo", "typed", "tools", "talk", "brief")):
            facts.add_schema(tool["name"], tool["inputSchema"])
            facts.offer(tool["name"], *(f"{key} {value}" for key, value in tool.get("annotations", {}).items()))
    return facts


def mcp_results(server):
    results = {name: _settled(server, name, message="Go") for name in ("outputs", "half_done", "asker", "held", "talk")}
    results["brief"] = _settled(server, "brief", message="Go")
    results["review"] = _settled(server, "review", message="function f(a: any) { console.log(a); }")
    results["tools__echo"] = _settled(server, "tools__echo", text="Go")
    results["task_reply"] = _settled(server, "task_reply", task_id=results["asker"]["task_id"], message="Ada")
    results["task_wait"] = _call(server, "task_wait", task_id=results["outputs"]["task_id"])
    results["task_read"] = _call(server, "task_read", task_id=results["outputs"]["task_id"], artifact="answer")
    results["task_list"] = _call(server, "task_list")
    results["bad arguments"] = _call(server, "echo", unknown=1)
    results["endless"] = _call(server, "endless", "hasty", message="Go")
    results["rate limit"] = _call(server, "echo", "hasty", message="Go")
    results["task_cancel"] = _call(server, "task_cancel", "hasty", task_id=results["endless"]["task_id"])
    facts = Facts()
    for name, shown in results.items():
        facts.add_value(name, shown)
        outcome = [key for key in ("state", "stop_reason", "waiting_for") if shown.get(key)]
        facts.offer(name, *(f"{key} is {shown[key]}" for key in outcome))
    return facts


PARTS = {
    "commands": lambda server: commands(),
    "yaml_keys": lambda server: yaml_keys(server.home),
    "python_names": lambda server: python_names(server.home, _settled(server, "attributes", message="Go")["data"]),
    "mcp_tools": mcp_tools,
    "mcp_results": mcp_results,
}


def routes(home):
    """Each as `METHOD PATH`. Only a new snapshot needs this list: the test sends requests."""

    async def read():
        async with (app := isthmus.create_app(home)).running():
            return app.routes

    # The MCP endpoint takes every method and sorts them out itself.
    found = [(route.path, route.methods or ("GET", "POST", "DELETE")) for route in asyncio.run(read())]
    return [f"{method} {path}" for path, methods in sorted(found) for method in sorted(methods) if method != "HEAD"]


def unanswered(server, wanted):
    """Those of the routes that are answered as a path or a method that the gateway does not have."""
    headers = server.headers("admin", "--admin")
    with httpx2.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False) as http:

        def answer(route):
            method, path = route.replace("{agent}", "echo").replace("{rest:path}", "").split()
            response = http.request(method, re.sub(r"\{.*?\}", "0", path))
            return response.status_code, response.text

        def leads_a_browser_on(route):
            method, path = route.split()
            if method != "GET" or path.startswith("/console"):  # There every path leads to signing in.
                return False
            return httpx2.get(server.url + path, headers={"Accept": "text/html"}, trust_env=False).is_redirect

        unknown = [answer("GET /no/such/path"), answer("PUT /approvals"), answer("GET /console/no/such/page")]
        assert [status for status, _ in unknown] == [404, 405, 404]
        return [route for route in wanted if answer(route) in unknown and not leads_a_browser_on(route)]
