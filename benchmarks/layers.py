"""Where the gateway's time goes on each call, by layer. It installs py-spy with uv, which needs leave to trace.

python -m benchmarks.layers [--postgres] [--callers 32] [--seconds 8]
"""

import argparse
import asyncio
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import contenders, programs
from benchmarks.contenders import LIGHT, STREAMING
from benchmarks.load import MODERN, OLDER, cpu_seconds, drive

PY_SPY = ("py-spy>=0.4,<0.5",)
WAYS = (STREAMING, LIGHT, f"MCP {OLDER}", f"MCP {MODERN}")
LAYERS = {
    "Search indexing": r"adapters/store/search/",
    "The store, and its driver": r"adapters/store/|asyncpg/",
    "Handing work to threads": r"concurrent/futures/",
    "Guards": r"gateway/guard/|jobs/guards",
    "Log and metrics": r"adapters/telemetry/|prometheus_client/",
    "The MCP SDK": r"site-packages/(mcp|mcp_types|anyio|sse_starlette)/",
    "MCP results and arguments": r"adapters/mcp/",
    "A2A: codecs, and following the agent": r"adapters/a2a/",
    "HTTP out: aiohttp": r"aiohttp/|http/(client|access|events|credentials)",
    "HTTP in: uvicorn, Starlette, the gate": r"uvicorn/|starlette/|adapters/http/",
    "The core: tasks, leases, policy, audit": r"gateway/(runner|jobs|service|storage|tasks|audit|agents|policy)/",
}
REST = "The event loop, and its system calls"


def layer_of(stack):
    """That of the innermost frame which has one. Indexing counts whole, whatever it calls."""
    if re.search(LAYERS["Search indexing"], stack):
        return "Search indexing"
    frames = reversed(stack.split(";"))
    return next((name for frame in frames for name, files in LAYERS.items() if re.search(files, frame)), REST)


def shares(running, way, callers, seconds, output):
    """Of the gateway's samples in each layer; and the CPU ms a call, of the gateway and of the database server."""
    gateway, *database = running.pids
    spy = programs.environment("py-spy", PY_SPY, sys.executable) / "py-spy"
    asyncio.run(drive(way, 4, running.pids, calls=100, is_indexed=running.is_indexed))
    command = [spy, "record", "--format", "raw", "--full-filenames", "--nonblocking", "--rate", "300", "-o", output]
    before = cpu_seconds(gateway), cpu_seconds(*database)
    with subprocess.Popen([*command, "--pid", str(gateway)], stdout=subprocess.DEVNULL) as sampler:
        calls = len(
            asyncio.run(drive(way, callers, running.pids, seconds=seconds, is_indexed=running.is_indexed)).latencies_ms
        )
        sampler.send_signal(signal.SIGINT)
    samples = Counter()
    for line in output.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        samples[layer_of(stack)] += int(count)
    cells = {name: f"{samples[name] / samples.total():.0%}" for name in (*LAYERS, REST)}
    cells["CPU ms a call: the gateway"] = f"{(cpu_seconds(gateway) - before[0]) * 1000 / calls:.2f}"
    if database:
        cells["The database server"] = f"{(cpu_seconds(*database) - before[1]) * 1000 / calls:.2f}"
    return cells


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--callers", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=8, help="for each way in")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch, contenders.upstream(Path(scratch)) as remote:
        (home := Path(scratch, "home")).mkdir()
        with contenders.ours(home, remote, postgres=options.postgres) as running:
            columns = [
                shares(running, running.ways[way], options.callers, options.seconds, Path(scratch, f"{number}.txt"))
                for number, way in enumerate(WAYS)
            ]
    print(f"| Layer | {' | '.join(WAYS)} |\n|---{'|---' * len(WAYS)}|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")


if __name__ == "__main__":
    main()
