"""Isthmus against LiteLLM and ContextForge, called in turn, in front of the same upstream agent.

python -m benchmarks.peers [--rounds 5] [--seconds 3] [--only NAME ...]
"""

import argparse
import asyncio
import itertools
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import astuple
from functools import partial
from pathlib import Path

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


def measure(names, rounds, seconds):
    """Figures by contender, way and callers; and each one's start, idle memory and memory afterwards."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        remote, running, idle = stack.enter_context(contenders.upstream(Path(scratch))), {}, {}
        for name in names:
            (folder := Path(scratch, name)).mkdir()
            running[name] = stack.enter_context(CONTENDERS[name](folder, remote))
            time.sleep(3)
            idle[name] = megabytes(running[name].pids[0])
        ways = [(name, label, way) for name in names for label, way in running[name].ways.items()]
        for _, _, way in ways:
            asyncio.run(drive(way, 4, [], seconds=2))
        samples = defaultdict(list)
        # In rounds, so that a machine whose speed drifts treats all alike.
        for _, callers in itertools.product(range(rounds), CALLERS):
            direct = asyncio.run(drive(A2A(remote), callers, [], seconds=1))
            for name, label, way in sorted(ways, key=lambda each: each[1]):
                sample = asyncio.run(drive(way, callers, running[name].pids, seconds=seconds))
                sample.p50_ms -= direct.p50_ms
                sample.p99_ms -= direct.p99_ms
                samples[name, label, callers].append(astuple(sample))
        starts = {name: (each.ready_seconds, idle[name], megabytes(each.pids[0])) for name, each in running.items()}
    rows = [(name, label, callers) for name, label, _ in ways for callers in CALLERS]
    return {row: Figures(*map(statistics.median, zip(*samples[row], strict=True))) for row in rows}, starts


def report(figures, starts):
    print("| Gateway | Way in | Callers | CPU ms a call | Added p50 ms | Added p99 ms | Calls a second |")
    print("|---|---|---|---|---|---|---|")
    for (name, label, callers), each in figures.items():
        cells = f"{each.cpu_ms:.2f} | {each.p50_ms:.1f} | {each.p99_ms:.1f} | {each.rate:.0f}"
        print(f"| {name} | {label} | {callers} | {cells} |")
    print("\n| Gateway | Start to ready, s | Idle MB | MB after the calls |\n|---|---|---|---|")
    for name, (ready, idle, used) in starts.items():
        print(f"| {name} | {ready:.2f} | {idle:.0f} | {used:.0f} |")


def compare(figures, starts):
    def better(value):
        return min(value(peer) for peer in ("litellm", "contextforge"))

    def cpu(way, peer):
        return lambda name: figures[name, way, 32].cpu_ms / figures[peer, way, 32].cpu_ms

    def added(name, way="A2A"):
        return figures[name, way, 1].p50_ms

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
            lambda name: starts[name][0] / better(lambda peer: starts[peer][0]),
        ),
        ("Idle memory, of the better peer's", 2, lambda name: starts[name][1] / better(lambda peer: starts[peer][1])),
    ]
    print("\n| Measure | Target | SQLite | PostgreSQL |\n|---|---|---|---|")
    for title, target, ratio in rows:
        cells = [
            f"1/{1 / ratio(name):.1f}{' (missed)' if target and ratio(name) > 1 / target else ''}" for name in OURS
        ]
        print(f"| {title} | {f'1/{target}' if target else 'none'} | {' | '.join(cells)} |")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="each figure is the median of these")
    parser.add_argument("--seconds", type=float, default=3, help="for each row, in each round")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS)
    options = parser.parse_args(arguments)
    results = measure(options.only or CONTENDERS, options.rounds, options.seconds)
    report(*results)
    if not options.only:
        compare(*results)


if __name__ == "__main__":
    main()
