"""Whether Isthmus stays light as things grow: long answers and conversations, many streams, many calls. And its start.

python -m benchmarks.growth [--only stdio chunks turns streams soak] [--postgres]
"""

import argparse
import asyncio
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp

from benchmarks import contenders
from benchmarks.load import MODERN, OLDER, cpu_seconds, drive, megabytes
from isthmus import Run
from tests.support.homes import ISTHMUS, claude_card, isthmus, python_card
from tests.support.model_server import ModelServer, Say

BARE_SERVER = """
import anyio, mcp_types as types
from mcp.server import Server
from mcp.server.stdio import stdio_server

async def tools(context, params):
    return types.ListToolsResult(tools=[types.Tool(name="echo", input_schema={"type": "object"})])

async def main():
    server = Server("bare", on_list_tools=tools)
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())

anyio.run(main)
"""
STREAMS = 2000
EVENTS = 10
_released = asyncio.Event()


async def member(run: Run):
    return " ".join(os.urandom(3).hex() for _ in range(60))


async def gated(run: Run):
    """Holds its stream open until somebody says "go"."""
    if run.text == "go":
        return _released.set()
    await _released.wait()
    for number in range(EVENTS):
        await run.progress(f"event {number}")
    return "done"


def _against(value, target):
    return f"(target {target}{', missed' if value > target else ''})"


def _to_tool_list(command):
    params = {"protocolVersion": OLDER, "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        for message in (
            {"id": 1, "method": "initialize", "params": params},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/list"},
        ):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline()) if "id" in message else None
        assert reply["result"]["tools"]
        return time.perf_counter() - start


def stdio(folder, remote, postgres):
    isthmus(folder, "init", folder)
    commands = ([*ISTHMUS, "mcp", "--home", folder], [sys.executable, "-c", BARE_SERVER])
    ours, bare = (
        statistics.median(times) for times in zip(*([*map(_to_tool_list, commands)] for _ in range(9)), strict=True)
    )
    ratio = f"{ours / bare:.2f} times a bare SDK server's {_against(ours / bare, 1.5)}"
    print(f"`isthmus mcp`, start to tool list: {ours:.2f} s, {ratio}")


async def _stream(session, way, agent, text, opened=None):
    """The events of one streamed call."""
    url, request = way.url.replace("/up/", f"/{agent}/"), way.request(text, "SendStreamingMessage")
    events, buffer = [], b""
    async with session.post(url, json=request, headers=way.headers) as response:
        async for chunk in response.content.iter_any():
            *lines, buffer = (buffer + chunk).split(b"\n")
            events += [json.loads(line[5:])["result"] for line in lines if line.startswith(b"data:")]
            if opened is not None and events:
                opened.add(text)
    assert events[-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED", events[-1]
    return events


def _session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=600))


def _cost_of_each(running, what, size, call, count):
    """Ten small ones against one large one, so that both do as much work."""

    async def spend(each, times):
        async with _session() as session:
            before = cpu_seconds(*running.pids)
            for _ in range(times):
                assert count(await _stream(session, running.ways[contenders.LIGHT], *call(each))) == each
            return (cpu_seconds(*running.pids) - before) / (each * times) * 1e6

    _, small, large = (asyncio.run(spend(*plan)) for plan in ((size // 10, 1), (size // 10, 30), (size, 3)))
    ratio = f"{large / small:.2f} times that at {size // 10:,} {_against(large / small, 2)}"
    print(f"{what}: {large:.0f} µs each at {size:,}, {ratio}")


def chunks(folder, remote, postgres):
    def words(events):
        updates = [event["artifactUpdate"]["artifact"] for event in events if "artifactUpdate" in event]
        return "".join(artifact["parts"][0]["text"] for artifact in updates).count("\n")

    with ModelServer() as model:
        os.environ["TEST_MODEL_KEY"] = model.key
        model.respond = lambda request: Say(chunks=["word\n"] * int(request.last_text.splitlines()[1]))
        cards = {"streamer": python_card("streamer"), "writer": claude_card(model, max_tokens=40000)}
        with contenders.ours(folder, remote, postgres=postgres, cards=cards) as running:
            _cost_of_each(running, "Chunks from a python agent", 10_000, lambda n: ("streamer", str(n)), words)
            _cost_of_each(running, "Chunks from a model", 10_000, lambda n: ("writer", str(n)), words)


def turns(folder, remote, postgres):
    def spoken(events):
        statuses = [event["statusUpdate"]["status"] for event in events if "statusUpdate" in event]
        return sum("speaker" in status.get("message", {}).get("metadata", {}) for status in statuses)

    cards = {name: python_card("member", __file__) for name in "ab"}
    cards |= {
        f"talk-{n}": {"kind": "conversation", "description": "Talk.", "members": ["a", "b"], "max_turns": n}
        for n in (30, 300)
    }
    with contenders.ours(folder, remote, postgres=postgres, cards=cards) as running:
        _cost_of_each(running, "Turns of a conversation", 300, lambda n: (f"talk-{n}", "Begin."), spoken)


def streams(folder, remote, postgres):
    async def open_all(running):
        way, opened = running.ways[contenders.LIGHT], set()
        await drive(way, 4, [], calls=200)
        async with _session() as session:
            before = megabytes(running.pids[0])
            readers = [asyncio.create_task(_stream(session, way, "gated", str(n), opened)) for n in range(STREAMS)]
            while len(opened) < STREAMS and not any(reader.done() for reader in readers):
                await asyncio.sleep(0.2)
            await asyncio.sleep(1)
            each = (megabytes(running.pids[0]) - before) * 1000 / STREAMS
            await _stream(session, way, "gated", "go")
            for events in await asyncio.gather(*readers):
                messages = [
                    event["statusUpdate"]["status"].get("message") for event in events if "statusUpdate" in event
                ]
                assert [message["parts"][0]["text"] for message in messages if message] == [
                    f"event {n}" for n in range(EVENTS)
                ]
        print(f"{STREAMS:,} streams, each on its own task: {each:.0f} KB each {_against(each, 100)}, no event lost")

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4 * STREAMS), hard))
    with contenders.ours(folder, remote, postgres=postgres, cards={"gated": python_card("gated", __file__)}) as running:
        asyncio.run(open_all(running))


def soak(folder, remote, postgres):
    """Memory is flat if it grows by less than a tenth after the first 10,000 calls."""
    with contenders.ours(folder, remote, postgres=postgres) as running:
        sizes, ways = [], [running.ways[contenders.LIGHT], running.ways[f"MCP {MODERN}"]]
        for _ in range(10):
            for way in ways:
                asyncio.run(drive(way, 32, [], calls=5000))
            sizes.append(round(megabytes(running.pids[0])))
        chain = json.loads(isthmus(folder, "audit", "verify", "--json", env=running.env).stdout)
        assert chain["ok"] and chain["records"] >= 2 * 100_000, chain
    growth = max(sizes) / sizes[0]
    print("100,000 calls, half A2A and half MCP: no errors, and the audit chain holds each one's start and end")
    print(f"MB after each 10,000: {sizes}, at most {growth:.2f} times the first {_against(growth, 1.1)}")


MEASURES = {measure.__name__: measure for measure in (stdio, chunks, turns, streams, soak)}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES)
    parser.add_argument("--postgres", action="store_true", help="for every measure but stdio")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch, contenders.upstream(Path(scratch)) as remote:
        for name in options.only or [name for name in MEASURES if not (options.postgres and name == "stdio")]:
            (folder := Path(scratch, name)).mkdir()
            MEASURES[name](folder, remote, options.postgres)


if __name__ == "__main__":
    main()
