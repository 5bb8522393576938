"""What one caller's heaviest requests do to another caller's small ones, and how their own cost grows.

python -m benchmarks.neighbours [--only CASE ...] [--postgres] [--no-growth]

Each case gets a fresh server at each size. Memory is read from /proc, so this needs Linux.
"""

import argparse
import asyncio
import json
import re
import statistics
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import aiohttp
import httpx2

from benchmarks import bulky
from benchmarks.load import A2A, MODERN, cpu_seconds
from benchmarks.programs import ROOT, launched
from benchmarks.size import megabytes
from tests.support.homes import Server, python_card, write_home
from tests.support.postgres import PostgresServer, free_port

BODY, RESULT = 16_000_000, 64_000_000
GAP = 0.05
"""Seconds between the small calls. They are sent whether or not the last was answered, so a stall counts in full."""
TARGET_MS, TARGET_GROWTH = 250, 12
POLICIES = {"archive": {"match": {"agents": ["archive"]}, "guard": {"injection": "off"}}}
"""Only so that the tasks to be listed are quick to make."""
DONE = b"TASK_STATE_COMPLETED"
_CLIENT = httpx2.Client(timeout=600, limits=httpx2.Limits(max_keepalive_connections=0))
"""One for all, since making many at once would stall the small calls in this process."""


@dataclass
class Heavy:
    """A request that is ready to send, and what its answer must hold."""

    path: str
    body: bytes
    expected: bytes
    headers: dict


def _a2a(agent, method, params, expected):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    return Heavy(f"/a2a/{agent}/", body, expected, {"A2A-Version": "1.0"})


def _send(agent, part, expected=DONE):
    return _a2a(
        agent,
        "SendMessage",
        {"message": {"role": "ROLE_USER", "messageId": uuid.uuid4().hex, "parts": [part]}},
        expected,
    )


def _mcp(method, params, expected):
    meta = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": meta}}).encode()
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": MODERN, "Mcp-Method": method}
    return Heavy("/mcp", body, expected, headers | ({"Mcp-Name": params["name"]} if "name" in params else {}))


def _body(kind, share, post):
    return _send("echo", bulky.part(kind, int(BODY * share)))


def _result(agent, kind, share, post):
    return _send(agent, {"text": f"{kind} {int(RESULT * share)}"})


def _unique(share, post):
    return _send("unique", bulky.part("data", int(BODY * share)))


def _pattern(share, post):
    return _send("pattern", {"data": {"code": "a" * 60 + "!"}}, b"the limit")


def _branches(share, post):
    return _send("branches", {"data": {"value": 1}}, b"the limit")


def _mcp_body(share, post):
    arguments = {"message": "Read this.", **bulky.part("data", int(BODY * share))}
    return _mcp("tools/call", {"name": "accept", "arguments": arguments}, b"accepted")


def _steps(share, post):
    return [_send("block", {"text": "Go."}) for _ in range(40)]


def _tasks(share, post):
    for _ in range(int(20 * share)):
        post(_send("archive", bulky.part("file", 4_000_000)))
    return _a2a("archive", "ListTasks", {"includeArtifacts": True}, DONE)


def _learn_tools(share, post):
    post(_mcp("tools/call", {"name": "one__tool_0", "arguments": {"message": "text 100"}}, b"Revenue"))
    return _mcp("tools/call", {"name": "many__tool_0", "arguments": {"message": "text 100"}}, b"Revenue")


def _list_tools(share, post):
    post(_learn_tools(share, post))
    return _mcp("tools/list", {}, b"many__tool_%d" % (bulky.TOOLS - 1))


SIZED = {
    **{f"body-{kind}": partial(_body, kind) for kind in ("text", "data", "file", "marks", "tiny", "keys")},
    "body-mcp": _mcp_body,
    "unique-items": _unique,
    **{f"a2a-{kind}": partial(_result, "far", kind) for kind in ("text", "data", "file")},
    **{f"mcp-{kind}": partial(_result, "one", kind) for kind in ("text", "data")},
    "list-tasks": _tasks,
}
CASES = {
    **SIZED,
    "pattern": _pattern,
    "branches": _branches,
    "blocking-steps": _steps,
    "learn-tools": _learn_tools,
    "list-tools": _list_tools,
}


def _cards(case, remote):
    def accepting(properties, **more):
        return python_card("accept", bulky.__file__, input_schema={"type": "object", "properties": properties, **more})

    doubling = {f"n{depth}": {"anyOf": [{"$ref": f"#/$defs/n{depth + 1}"}] * 2} for depth in range(40)}
    cards = {
        "echo": python_card("echo"),
        "accept": python_card("accept", bulky.__file__),
        "archive": python_card("accept", bulky.__file__),
        "block": python_card("block", bulky.__file__),
        "unique": accepting({"rows": {"type": "array", "uniqueItems": True, "items": {"required": ["id"]}}}),
        "pattern": accepting({"code": {"pattern": "^(a|aa)+$"}}),
        "branches": accepting({"value": {"$ref": "#/$defs/n0"}}, **{"$defs": {**doubling, "n40": {"type": "string"}}}),
        "far": {"kind": "a2a", "description": "Says much.", "url": remote},
    }
    servers = ("one", "many") if case.endswith("-tools") else ("one",)
    return cards | {name: {"kind": "mcp", "description": "Says much.", "url": f"{remote}{name}"} for name in servers}


def _post(server, request):
    headers = {**server.headers("noisy"), "Content-Type": "application/json", **request.headers}
    with _CLIENT.stream("POST", server.url + request.path, content=request.body, headers=headers) as reply:
        chunks = list(reply.iter_raw())
    return lambda: _check(b"".join(chunks), request.expected)


def _check(body, expected):
    assert expected in body, body[:500]


async def _beside(server, requests):
    """The milliseconds that each small call took while `requests` were being served."""
    way, latencies = A2A(f"{server.url}/a2a/echo/", server.token("quiet")), []

    async def call(due):
        text = uuid.uuid4().hex
        assert await way.call(session, None, text) == text
        latencies.append((time.perf_counter() - due) * 1000)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await way.call(session, None, "Hello.")
        with ThreadPoolExecutor(len(requests)) as threads:
            heavy = [threads.submit(_post, server, request) for request in requests]
            async with asyncio.TaskGroup() as calls:
                due = time.perf_counter()
                while not all(each.done() for each in heavy) or len(latencies) < 2:
                    calls.create_task(call(due))
                    await asyncio.sleep((due := due + GAP) - time.perf_counter())
    for each in heavy:
        each.result()()
    return latencies


def measure(case, share, remote, database, *, beside):
    """The small calls' latencies, the leases that lapsed, the server's CPU seconds, and the rise of its memory."""
    env = {"ISTHMUS_DATABASE": database.create()} if database else {}
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(write_home(Path(folder), _cards(case, remote), POLICIES), env=env) as server,
    ):

        def post(request):
            _post(server, request)()

        post(CASES[case](0.0001, post) if case in SIZED and case != "list-tasks" else _send("echo", {"text": "Hi."}))
        request, process = CASES[case](share, post), server.process
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        idle, before = megabytes(process, "VmRSS"), cpu_seconds(process.pid)
        requests = request if isinstance(request, list) else [request]
        latencies = asyncio.run(_beside(server, requests)) if beside else post(request)
        cpu, memory = cpu_seconds(process.pid) - before, megabytes(process, "VmHWM") - idle
        metrics = httpx2.get(f"{server.url}/metrics", headers=server.headers("admin", "--admin")).text
        assert "isthmus_tasks_total" in metrics, metrics
        lapsed = sum(map(float, re.findall(r"^isthmus_recoveries_total\S* (\S+)", metrics, re.MULTILINE)))
        return latencies, lapsed, cpu, memory


def _growth(small, large, unit, least):
    """`least` is as little as can be measured."""
    ratio = max(large, least) / max(small, least)
    return f"{small:,.1f} → {large:,.1f} {unit} ({ratio:.1f}×{', missed' if ratio > TARGET_GROWTH else ''})"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--no-growth", action="store_true", help="leave out the two runs that compare sizes")
    options, port = parser.parse_args(arguments), free_port()
    remote = f"http://127.0.0.1:{port}/"
    command = [sys.executable, "-m", "uvicorn", "benchmarks.bulky:app", "--app-dir", ROOT, "--port", port]
    with (
        tempfile.TemporaryDirectory() as folder,
        launched([*command, "--lifespan", "off"], Path(folder), remote),
        PostgresServer(durable=True) if options.postgres else nullcontext() as database,
    ):
        print("| Case | Small calls | p50 ms | p99 ms | Leases lapsed | CPU | Memory |\n|---|---|---|---|---|---|---|")
        for case in options.only:
            latencies, lapsed, _, _ = measure(case, 1, remote, database, beside=True)
            p50, p99 = (statistics.quantiles(latencies, n=100, method="inclusive")[rank] for rank in (49, 98))
            cells = [len(latencies), f"{p50:.0f}", f"{p99:.0f}{', missed' if p99 > TARGET_MS else ''}", int(lapsed)]
            if case in SIZED and not options.no_growth:
                small, large = (measure(case, share, remote, database, beside=False) for share in (0.1, 1))
                cells += [_growth(small[2], large[2], "s", 0.01), _growth(small[3], large[3], "MB", 1)]
            print(f"| {case} | {' | '.join(map(str, [*cells, '', ''][:6]))} |", flush=True)


if __name__ == "__main__":
    main()
