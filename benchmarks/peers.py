"""Isthmus against LiteLLM and ContextForge, called in turn, in front of the same upstream agent.

python -m benchmarks.peers [--rounds 5] [--seconds 3] [--only NAME ...]
"""

import argparse
import asyncio
import itertools
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import contenders
from benchmarks.load import A2A, MODERN, OLDER, Figures, drive, megabytes

CONTENDERS = {
    "sqlite": contenders.ours,
    "postgres": partial(contenders.ours, postgres=True),
    "litellm": contenders.litellm,
    "contextforge": contenders.contextforge,
}
OURS = ("sqlite", "postgres")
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
        for _, _, way in ways:
            asyncio.run(drive(way, 4, [], seconds=seconds))
        samples = defaultdict(list)
        # In rounds, so that a machine whose speed drifts treats all alike.
        for _, callers in itertools.product(range(rounds), CALLERS):
            samples[callers].append(asyncio.run(drive(A2A(remote), callers, [], seconds=seconds / 3)))
            for name, label, way in sorted(ways, key=lambda each: each[1]):
                sample = asyncio.run(drive(way, callers, running[name].pids, seconds=seconds))
                samples[name, label, callers].append(sample)
        used = {name: megabytes(each.pids[0]) for name, each in running.items()}
    rows = {}
    for (name, label, _), callers in itertools.product(ways, CALLERS):
        through, direct = Figures.of_rounds(samples[name, label, callers]), Figures.of_rounds(samples[callers])
        added = (through.percentile(rank) - direct.percentile(rank) for rank in (50, 99))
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
    def better(value):
        return min(value(peer) for peer in ("litellm", "contextforge"))

    def cpu(way, peer):
        return lambda name: figures[name, way, 32].cpu_ms / figures[peer, way, 32].cpu_ms

    def added(name, way="A2A"):
        return figures[name, way, 1].added_p50_ms

    modern = f"MCP {MODERN}"
    rows = [
        ("CPU a call, A2A, 32 callers, of LiteLLM's", 8, cpu("A2A", "litellm")),
        (f"CPU a call, {modern}, 32 callers, of ContextForge's", 10, cpu(modern, "contextforge")),
        (f"CPU a call, MCP {OLDER}, 32 callers, of ContextForge's", None, cpu(f"MCP {OLDER}", "contextforge")),
        ("Added p50, A2A, one caller, of the better peer's", 4, lambda name: added(name) / better(added)),
        (
            "Added p50, MCP, one caller, of ContextForge's",
            4,
            lambda name: added(name, modern) / added("contextforge", modern),
        ),
        (
            "Start to ready, of the better peer's",
            4,
            lambda name: starts[name].ready_seconds / better(lambda peer: starts[peer].ready_seconds),
        ),
        (
            "Start to the first replies, of ContextForge's",
            None,
            lambda name: starts[name].answered_seconds / starts["contextforge"].answered_seconds,
        ),
        (
            "Idle memory, of the better peer's",
            2,
            lambda name: starts[name].idle_mb / better(lambda peer: starts[peer].idle_mb),
        ),
    ]
    print("\n| Measure | Target | SQLite | PostgreSQL |\n|---|---|---|---|")
    for title, target, ratio in rows:
        cells = [
            f"1/{1 / ratio(name):.1f}{' (missed)' if target and ratio(name) > 1 / target else ''}" for name in OURS
        ]
        print(f"| {title} | {f'1/{target}' if target else 'none'} | {' | '.join(cells)} |")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="each calls every gateway in turn")
    parser.add_argument("--seconds", type=float, default=3, help="for each row, in each round")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS)
    options = parser.parse_args(arguments)
    rows, starts, used = measure(options.only or CONTENDERS, options.rounds, options.seconds)
    report(rows, starts, used)
    if not options.only:
        compare(rows, starts)


if __name__ == "__main__":
    main()
