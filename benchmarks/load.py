"""Calling a gateway many times, checking each reply, and measuring what its processes used."""

import asyncio
import itertools
import json
import statistics
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
import psutil

MODERN, OLDER = "2026-07-28", "2025-11-25"
PUT_OFF_SECONDS = 1.2


def _family(pids):
    return [member for pid in pids for member in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True))]


def cpu_seconds(*pids):
    """Of these processes and all their descendants, living or not."""
    total = 0.0
    for member in _family(pids):
        with suppress(psutil.NoSuchProcess):
            total += sum(member.cpu_times()[:4])
    return total


def megabytes(*pids):
    """Pages that processes share are split between them, so a gateway that forks is not charged for them twice."""
    usages = [member.memory_full_info() for member in _family(pids)]
    return sum(getattr(usage, "pss", usage.rss) for usage in usages) / 1e6


def _events(body):
    return [json.loads(line[5:]) for line in body.splitlines() if line.startswith("data:") and line[5:].strip()]


def _decoded(body):
    return (_events(body) or [json.loads(body)])[-1]


class A2A:
    """`SendMessage`, in A2A 1.0."""

    def __init__(self, url, token=""):
        self.url, self.headers = url, {"Authorization": f"Bearer {token}", "A2A-Version": "1.0"}

    async def open(self, session):
        return None

    def request(self, text, method="SendMessage"):
        message = {"role": "ROLE_USER", "messageId": uuid.uuid4().hex, "parts": [{"text": text}]}
        return {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": method, "params": {"message": message}}

    async def call(self, session, state, text):
        async with session.post(self.url, json=self.request(text), headers=self.headers) as response:
            reply = _decoded(await response.text())
        assert "result" in reply, reply
        task = reply["result"].get("task", reply["result"])
        assert "completed" in task["status"]["state"].lower(), reply
        return task["artifacts"][0]["parts"][0]["text"]


class A2AStream(A2A):
    """`SendStreamingMessage`, in A2A 1.0, read to its end."""

    async def call(self, session, state, text):
        request, headers = self.request(text, "SendStreamingMessage"), {**self.headers, "Accept": "text/event-stream"}
        async with session.post(self.url, json=request, headers=headers) as response:
            body = await response.text()
        results = [event.get("result", {}) for event in _events(body)]
        assert results, body
        assert results[-1].get("statusUpdate", {}).get("status", {}).get("state") == "TASK_STATE_COMPLETED", body
        artifacts = [result["artifactUpdate"]["artifact"] for result in results if "artifactUpdate" in result]
        return "".join(part["text"] for artifact in artifacts for part in artifact["parts"])


class Mcp:
    """`tools/call`. In the older revision each caller has a session of its own."""

    def __init__(self, url, token, revision, tool, argument):
        self.url, self.revision, self.tool, self.argument = url, revision, tool, argument
        self.headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}

    async def open(self, session):
        if self.revision == MODERN:
            return {**self.headers, "MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/call", "Mcp-Name": self.tool}
        params = {"protocolVersion": OLDER, "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
        request = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}
        async with session.post(self.url, json=request, headers=self.headers) as response:
            assert "result" in _decoded(await response.text())
            named = {name: value for name, value in response.headers.items() if name.lower() == "mcp-session-id"}
        headers = {**self.headers, **named, "MCP-Protocol-Version": OLDER}
        async with session.post(
            self.url, json={"jsonrpc": "2.0", "method": "notifications/initialized"}, headers=headers
        ):
            return headers

    async def call(self, session, headers, text):
        params = {"name": self.tool, "arguments": {self.argument: text}}
        if self.revision == MODERN:
            prefix = "io.modelcontextprotocol/"
            params["_meta"] = {f"{prefix}protocolVersion": MODERN, f"{prefix}clientCapabilities": {}}
        request = {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": "tools/call", "params": params}
        async with session.post(self.url, json=request, headers=headers) as response:
            reply = _decoded(await response.text())
        assert "result" in reply, reply
        assert not reply["result"].get("isError"), reply
        return reply["result"]["content"][0]["text"]


@dataclass
class Figures:
    cpu_ms: float
    rate: float
    latencies_ms: list

    @classmethod
    def of_rounds(cls, rounds):
        """Latencies are pooled, since a slow gateway makes too few calls in one round for a p99."""
        medians = (statistics.median(getattr(each, name) for each in rounds) for name in ("cpu_ms", "rate"))
        return cls(*medians, [latency for each in rounds for latency in each.latencies_ms])

    def percentile(self, rank):
        return statistics.quantiles(self.latencies_ms, n=100, method="inclusive")[rank - 1]


async def drive(way, callers, pids, *, seconds=None, calls=None, is_indexed=lambda: True):
    """Each caller makes one call after another, until the time is up or the number is reached."""
    numbers, latencies = itertools.count(), []

    async def caller(session, state):
        while next(numbers) < calls if calls else time.perf_counter() - start < seconds:
            text, before = f"What is the status of order {uuid.uuid4().hex[:8]}?", time.perf_counter()
            answer = await way.call(session, state, text)
            latencies.append((time.perf_counter() - before) * 1000)
            assert f"echo: {text}" in answer, answer

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        states = [await way.open(session) for _ in range(callers)]
        cpu, start = cpu_seconds(*pids), time.perf_counter()
        await asyncio.gather(*(caller(session, state) for state in states))
        elapsed = time.perf_counter() - start
    # Work that is put off, such as sealing the audit trail and indexing for search, is part of what the calls cost.
    await asyncio.sleep(PUT_OFF_SECONDS if pids else 0)
    async with asyncio.timeout(120):
        while not is_indexed():
            await asyncio.sleep(0.3)
    cpu = cpu_seconds(*pids) - cpu
    return Figures(cpu * 1000 / len(latencies), len(latencies) / elapsed, latencies)
