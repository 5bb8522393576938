"""Isthmus against LiteLLM and ContextForge, called in turn, in front of the same agents.

python -m benchmarks.peers [--rounds 5] [--seconds 2] [--only NAME ...]
"""

import argparse
import asyncio
import itertools
import math
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import contenders
from benchmarks.contenders import LIGHT, STREAMED, STREAMING
from benchmarks.load import MODERN, OLDER, Figures, drive, megabytes

CONTENDERS = {
    "sqlite": contenders.ours,
    "postgres": partial(contenders.ours, postgres=True),
    "litellm": contenders.litellm,
    "contextforge": contenders.contextforge,
}
OURS = ("sqlite", "postgres")
PEERS = ("litellm", "contextforge")
CALLERS = (1, 32)


class Start(NamedTuple):
    ready_seconds: float
    answered_seconds: float
    """Until it has also answered a first call on each of its ways in, for which it may load more."""
    idle_mb: float


class Row(NamedTuple):
    cpu_ms: float
    added_p50_ms: float
    added_p99_ms: float
    rate: float


def _start_of(running):
    time.sleep(3)
    idle, before = megabytes(running.pids[0]), time.perf_counter()
    for way in running.ways.values():
        asyncio.run(drive(way, 1, [], calls=1))
    return Start(running.ready_seconds, running.ready_seconds + time.perf_counter() - before, idle)


def measure(names, rounds, seconds):
    """A row for each contender, way and number of callers; each contender's start; and its memory afterwards."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        remote, running, starts = stack.enter_context(contenders.upstream(Path(scratch))), {}, {}
        for name in names:
            (folder := Path(scratch, name)).mkdir()
            running[name] = stack.enter_context(CONTENDERS[name](folder, remote))
            starts[name] = _start_of(running[name])
        ways = [(name, label, way) for name in names for label, way in running[name].ways.items()]
        direct = contenders.a2a_ways(remote.light, remote.streaming)
        for name, _, way in ways:
            asyncio.run(drive(way, 4, [], seconds=seconds / 2, is_indexed=running[name].is_indexed))
        samples = defaultdict(list)
        # In rounds, so that a machine whose speed drifts treats all alike.
        for _, callers in itertools.product(range(rounds), CALLERS):
            for label, way in direct.items():
                samples[label, callers].append(asyncio.run(drive(way, callers, [], seconds=seconds / 3)))
            for name, label, way in sorted(ways, key=lambda each: each[1]):
                pids, is_indexed = running[name].pids, running[name].is_indexed
                sample = drive(way, callers, pids, seconds=seconds, is_indexed=is_indexed)
                samples[name, label, callers].append(asyncio.run(sample))
        used = {name: megabytes(each.pids[0]) for name, each in running.items()}
    rows = {}
    for (name, label, _), callers in itertools.product(ways, CALLERS):
        through = Figures.of_rounds(samples[name, label, callers])
        alone = Figures.of_rounds(samples[label if label in direct else LIGHT, callers])
        added = (through.percentile(rank) - alone.percentile(rank) for rank in (50, 99))
        rows[name, label, callers] = Row(through.cpu_ms, *added, through.rate)
    return rows, starts, used


def report(rows, starts, used):
    print("| Gateway | Way in | Callers | CPU ms a call | Added p50 ms | Added p99 ms | Calls a second |")
    print("|---|---|---|---|---|---|---|")
    for key, row in rows.items():
        print("| {} | {} | {} | {:.2f} | {:.1f} | {:.1f} | {:.0f} |".format(*key, *row))
    print("\n| Gateway | Start to ready, s | To the first replies, s | Idle MB | MB after the calls |")
    print("|---|---|---|---|---|")
    for name, start in starts.items():
        print("| {} | {:.2f} | {:.2f} | {:.0f} | {:.0f} |".format(name, *start, used[name]))


def compare(figures, starts):
    def cpu(way, peer):
        return lambda name: figures[name, way, 32].cpu_ms / figures[peer, way, 32].cpu_ms

    def of_better_peer(value):
        return lambda name: value(name) / min(value(peer) for peer in PEERS)

    def added(way):
        return lambda name: figures[name, way, 1].added_p50_ms if (name, way, 1) in figures else math.inf

    modern, older = f"MCP {MODERN}", f"MCP {OLDER}"
    rows = [
        ("LiteLLM's CPU a call, streaming SDK agent, 32 callers", 8, cpu(STREAMING, "litellm")),
        ("The same, when the callers stream too", 8, cpu(STREAMED, "litellm")),
        ("The same, light agent", 10, cpu(LIGHT, "litellm")),
        (f"ContextForge's CPU a call, {older}, light agent, 32 callers", 10, cpu(older, "contextforge")),
        (f"The same, {modern}", 10, cpu(modern, "contextforge")),
        ("The better peer's added p50, streaming SDK agent, one caller", 4, of_better_peer(added(STREAMING))),
        ("The same, light agent", 4, of_better_peer(added(LIGHT))),
        (f"The same, {modern}", 4, of_better_peer(added(modern))),
        ("The better peer's start to ready", 10, of_better_peer(lambda name: starts[name].ready_seconds)),
        (
            "The better peer's start to the first replies",
            None,
            of_better_peer(lambda name: starts[name].answered_seconds),
        ),
        ("The better peer's idle memory", 6, of_better_peer(lambda name: starts[name].idle_mb)),
    ]
    print("\n| Isthmus's share of | Target | SQLite | PostgreSQL |\n|---|---|---|---|")
    for title, target, ratio in rows:
        cells = [f"1/{1 / ratio(name):.1f}{', missed' if target and ratio(name) > 1 / target else ''}" for name in OURS]
        print(f"| {title} | {f'1/{target}' if target else 'none'} | {' | '.join(cells)} |")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="each calls every gateway in turn")
    parser.add_argument("--seconds", type=float, default=2, help="for each row, in each round")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS)
    options = parser.parse_args(arguments)
    rows, starts, used = measure(options.only or CONTENDERS, options.rounds, options.seconds)
    report(rows, starts, used)
    if not options.only:
        compare(rows, starts)


if __name__ == "__main__":
    main()
