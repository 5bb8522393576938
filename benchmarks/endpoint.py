"""The model endpoint against LiteLLM's proxy, called in turn, in front of the same model server.

python -m benchmarks.endpoint [--rounds 3] [--callers 8] [--gap 0.02] [--long 100000] [--only NAME ...]

The memory figures need Linux.
"""

import argparse
import asyncio
import itertools
import json
import logging
import re
import socket
import statistics
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import aiohttp

from benchmarks import contenders
from benchmarks.load import cpu_seconds
from tests.support.homes import eventually
from tests.support.metered import APIS, MeteredAgent, plan, usage
from tests.support.model_server import ModelServer, words

CHUNKS = 200
TARGET = 4
MODELS = {"messages": "claude-sonnet-4-6", "chat": "gpt-5-mini", "responses": "gpt-5-mini"}
PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
OURS = {
    "sqlite": {},
    "postgres": {"postgres": True},
    "sqlite-other": {"replicas": 2},
    "postgres-other": {"postgres": True, "replicas": 2},
}
"""With `-other`, the calls reach a replica that does not own their run."""
NAMES = (*OURS, "litellm")
DIRECT = "no gateway"

_TAG = re.compile(rb"order ([0-9a-f]{32})")
_CHUNK_END = b'word"'


class Tap:
    """A relay in front of the model server, which notes when it hands each chunk of each call to a gateway."""

    def __init__(self, model_url):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sent = defaultdict(list)
        self._port = int(model_url.rpartition(":")[2])

    async def relay(self, requests, to_gateway):
        # Without this a small write could wait for the one before it to be acknowledged.
        to_gateway.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers, to_model = await asyncio.open_connection("127.0.0.1", self._port)
        times = []

        async def up():
            nonlocal times
            while data := await requests.read(2**16):
                if tag := _TAG.search(data):
                    times = self.sent[tag[1].decode()]
                to_model.write(data)
            to_model.close()

        async def down():
            tail = b""
            while data := await answers.read(2**16):
                times.extend([time.perf_counter()] * (tail + data).count(_CHUNK_END))
                tail = (tail + data)[1 - len(_CHUNK_END) :]
                to_gateway.write(data)

        try:
            with suppress(ConnectionError, asyncio.CancelledError):
                await asyncio.gather(up(), down())
        finally:
            to_model.close()
            to_gateway.close()


class Call(NamedTuple):
    tag: str
    first_byte_ms: float
    arrivals: list
    """When each chunk came."""


class Row(NamedTuple):
    cpu_ms: float
    first_byte_ms: float
    delay_p50_ms: float
    delay_p99_ms: float
    late_percent: float
    """Of chunks that had not come when the next was sent."""


def _request(api, text, chunks):
    said = [{"role": "user", "content": text}]
    own = {
        "messages": {"messages": said, "max_tokens": chunks},
        "chat": {"messages": said, "max_completion_tokens": chunks, "stream_options": {"include_usage": True}},
        "responses": {"input": said, "max_output_tokens": chunks},
    }
    return {"model": MODELS[api], "stream": True, **own[api]}


def _text(event):
    match event:
        case {"delta": {"text": text}} | {"choices": [{"delta": {"content": text}}]}:
            return text
        case {"type": "response.output_text.delta", "delta": text}:
            return text
    return None


def _output_tokens(event):
    reported = event.get("response", event).get("usage") or {}
    return reported.get("output_tokens") or reported.get("completion_tokens")


async def _call(session, gateway, api, task=None, chunks=CHUNKS, stall=0):
    """Checks the answer's text, chunks and usage. After its first byte it reads nothing for `stall` seconds."""
    headers = {"Authorization": f"Bearer {gateway.key}", "anthropic-version": "2023-06-01"}
    headers |= {"baggage": f"isthmus.task={task['id']}"} if task else {}
    tag, reads = uuid.uuid4().hex, []
    body, start = _request(api, f"What is the status of order {tag}?", chunks), time.perf_counter()
    async with session.post(gateway.url + PATHS[api], json=body, headers=headers) as response:
        assert response.status == 200, await response.text()
        async for data in response.content.iter_any():
            reads.append((time.perf_counter(), data))
            if stall and len(reads) == 1:
                await asyncio.sleep(stall)
    events, rest = [], b""
    for at, data in reads:
        *lines, rest = (rest + data).split(b"\n")
        events += [(at, json.loads(line[5:])) for line in lines if line.startswith(b"data: {")]
    pieces = [(at, text) for at, event in events if (text := _text(event))]
    assert (len(pieces), "".join(text for _, text in pieces)) == (chunks, words(chunks)), events[-3:]
    assert {_output_tokens(event) for _, event in events[-2:]} - {None} == {chunks}, events[-3:]
    return Call(tag, (reads[0][0] - start) * 1000, [at for at, _ in pieces])


@contextmanager
def _working(gateway, callers, tokens):
    """A working task for each caller, where the gateway has tasks. Each must end up charged for `tokens` of output."""
    if not (owner := gateway.owner):
        yield [None] * callers
        return
    tasks = [owner.send("up", plan(wait=True)) for _ in range(callers)]
    yield tasks
    for task in tasks:
        eventually(lambda task=task: usage(owner.get("up", task))["output_tokens"] == tokens)
        charged = usage(owner.cancel("up", task))
        assert charged["cost_usd"] > 0 == charged["presumed_usd"], charged


async def _sample(session, gateway, api, tasks, gap):
    """The CPU for a call, and the calls: one for each task."""

    async def caller(number, task):
        # Callers who came together would share their commits, and chunks that came together a wake-up.
        await asyncio.sleep(number * gap * (4 + 1 / len(tasks)))
        return await _call(session, gateway, api, task)

    cpu = cpu_seconds(*gateway.pids)
    calls = await asyncio.gather(*itertools.starmap(caller, enumerate(tasks)))
    # Work that is put off, such as sealing the audit trail, is part of what the calls cost.
    await asyncio.sleep(1.2 if gateway.pids else 0)
    return (cpu_seconds(*gateway.pids) - cpu) * 1000 / len(calls), calls


def _row(samples, tap):
    calls, delays, late = [call for _, calls in samples for call in calls], [], []
    for call in calls:
        sent = tap.sent[call.tag][:CHUNKS]
        delays += [(came - left) * 1000 for left, came in zip(sent, call.arrivals, strict=True)]
        late += [came > following for following, came in zip(sent[1:], call.arrivals, strict=False)]
    ranks = statistics.quantiles(delays, n=100, method="inclusive")
    cpu, first_byte = statistics.median(cpu for cpu, _ in samples), statistics.median(c.first_byte_ms for c in calls)
    return Row(cpu, first_byte, ranks[49], ranks[98], 100 * statistics.fmean(late))


async def _rounds(gateways, tap, rounds, callers, gap):
    samples = defaultdict(list)
    async with AsyncExitStack() as stack:
        stack.callback((await asyncio.start_server(tap.relay, sock=tap.listener)).close)
        session = await stack.enter_async_context(aiohttp.ClientSession())
        tokens = (1 + rounds) * len(APIS) * CHUNKS
        tasks = {name: stack.enter_context(_working(each, callers, tokens)) for name, each in gateways.items()}
        for name, gateway in gateways.items():
            await asyncio.gather(*(_call(session, gateway, api, task) for api in APIS for task in tasks[name]))
        await asyncio.sleep(1.2)
        # In rounds, so that a machine whose speed drifts treats all alike.
        for _, api, name in itertools.product(range(rounds), APIS, gateways):
            samples[name, api].append(await _sample(session, gateways[name], api, tasks[name], gap))
    return {key: _row(samples[key], tap) for key in itertools.product(gateways, APIS)}


def measure(scratch, card, names, rounds, callers, gap):
    """A row for each gateway and API, and for calling the model server with no gateway."""
    with contenders.model_server(CHUNKS, gap) as model_url, ExitStack() as stack:
        tap = Tap(model_url)
        gateways = {DIRECT: contenders.ModelGateway([], tap.url, ModelServer.key)}
        for name in names:
            (folder := scratch / name).mkdir()
            if name in OURS:
                starting = contenders.our_endpoint(folder, tap.url, card, **OURS[name])
            else:
                starting = contenders.litellm_endpoint(folder, tap.url, sorted(set(MODELS.values())))
            gateways[name] = stack.enter_context(starting)
        return asyncio.run(_rounds(gateways, tap, rounds, callers, gap))


async def _peaks(gateway, api, long):
    process, peaks = Path("/proc", str(gateway.pids[0])), []
    with _working(gateway, 1, 2 * CHUNKS + long) as [task]:
        async with aiohttp.ClientSession() as session:
            await _call(session, gateway, api, task)
            for chunks in (CHUNKS, long):
                (process / "clear_refs").write_text("5")  # The kernel's record of the peak starts again.
                await _call(session, gateway, api, task, chunks, stall=chunks / 20_000)
                peaks.append(int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) * 1024 / 1e6)
    return peaks


def memory(scratch, card, long):
    """For each API, a new gateway's peak MB in a short stream and in a long one, which come faster than it is read."""
    peaks = {}
    with contenders.model_server(long, 0) as model_url:
        for api in APIS:
            (folder := scratch / api).mkdir()
            with contenders.our_endpoint(folder, model_url, card) as gateway:
                peaks[api] = asyncio.run(_peaks(gateway, api, long))
    return peaks


def report(rows):
    print("| Gateway | API | CPU ms a call | First byte ms | Chunk delay p50 ms | p99 ms | After the next was sent |")
    print("|---|---|---|---|---|---|---|")
    for key, row in rows.items():
        print("| {} | {} | {:.1f} | {:.1f} | {:.2f} | {:.2f} | {:.2f}% |".format(*key, *row))


def compare(rows, names):
    print(f"\n| Share of LiteLLM's CPU (target 1/{TARGET}) | {' | '.join(APIS)} |\n|---|---|---|---|")
    for name in filter(OURS.__contains__, names):
        shares = [rows[name, api].cpu_ms / rows["litellm", api].cpu_ms for api in APIS]
        cells = [f"1/{1 / share:.1f}{' (missed)' if share > 1 / TARGET else ''}" for share in shares]
        print(f"| {name} | {' | '.join(cells)} |")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each calls every gateway in turn")
    parser.add_argument("--callers", type=int, default=8, help="streams that are open at once")
    parser.add_argument("--gap", type=float, default=0.02, help="seconds between a stream's chunks")
    parser.add_argument("--long", type=int, default=100_000, help="chunks in the long stream, for memory")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch, MeteredAgent() as agent:
        card = agent.card(metered="tagged")
        rows = measure(Path(scratch), card, options.only, options.rounds, options.callers, options.gap)
        print(f"{options.callers} streams at once, each of {CHUNKS} chunks, {options.gap * 1000:g} ms apart.\n")
        report(rows)
        if "litellm" in options.only:
            compare(rows, options.only)
        if sys.platform == "linux":
            print(f"\n| API | Peak MB, {CHUNKS} chunks | Peak MB, {options.long:,} chunks |\n|---|---|---|")
            for api, peaks in memory(Path(scratch), card, options.long).items():
                print("| {} | {:.1f} | {:.1f} |".format(api, *peaks))


if __name__ == "__main__":
    logging.getLogger("a2a").setLevel(logging.ERROR)
    main()
