"""Isthmus against LiteLLM and ContextForge, one after another, in front of the same upstream agent.

python -m benchmarks.peers [--seconds 6] [--only NAME ...]
"""

import argparse
import asyncio
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import contenders
from benchmarks.load import A2A, MODERN, OLDER, drive, megabytes

CONTENDERS = {
    "sqlite": contenders.ours,
    "postgres": partial(contenders.ours, postgres=True),
    "litellm": contenders.litellm,
    "contextforge": contenders.contextforge,
}
OURS = ("sqlite", "postgres")
CALLERS = (1, 32)


def measure(names, seconds):
    """Figures by contender, way and callers, with the upstream's own latency taken out; and each one's start."""
    figures, starts = {}, {}
    print("| Gateway | Way in | Callers | CPU ms a call | Added p50 ms | Added p99 ms | Calls a second |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, contenders.upstream(Path(scratch)) as remote:
        direct = {callers: asyncio.run(drive(A2A(remote), callers, [], seconds=2)) for callers in CALLERS}
        for name in names:
            (folder := Path(scratch, name)).mkdir()
            with CONTENDERS[name](folder, remote) as running:
                time.sleep(3)
                idle = megabytes(running.pids[0])
                for label, way in running.ways.items():
                    asyncio.run(drive(way, 4, [], seconds=2))
                    for callers in CALLERS:
                        each = figures[name, label, callers] = asyncio.run(
                            drive(way, callers, running.pids, seconds=seconds)
                        )
                        each.p50_ms -= direct[callers].p50_ms
                        each.p99_ms -= direct[callers].p99_ms
                        cells = f"{each.cpu_ms:.2f} | {each.p50_ms:.1f} | {each.p99_ms:.1f} | {each.rate:.0f}"
                        print(f"| {name} | {label} | {callers} | {cells} |", flush=True)
                starts[name] = (running.ready_seconds, idle, megabytes(running.pids[0]))
    print("\n| Gateway | Start to ready, s | Idle MB | MB after the calls |\n|---|---|---|---|")
    for name, (ready, idle, used) in starts.items():
        print(f"| {name} | {ready:.2f} | {idle:.0f} | {used:.0f} |")
    return figures, starts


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
    parser.add_argument("--seconds", type=float, default=6, help="for each row")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS)
    options = parser.parse_args(arguments)
    results = measure(options.only or CONTENDERS, options.seconds)
    if not options.only:
        compare(*results)


if __name__ == "__main__":
    main()
