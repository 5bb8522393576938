"""Measures what a 10 MB message costs a real server, against a 1 MB one.

python -m benchmarks.size

Each size gets a fresh server, whose agent sends the message back. Memory is read from /proc, so this needs Linux.
"""

import base64
import json
import random
import re
import statistics
import tempfile
import time
from pathlib import Path

import httpx2
import psutil

from tests.support.homes import Server, python_card, write_home

MEGABYTE = 1_000_000
REPEATS = 5
SENTENCE = "Revenue rose in the third quarter, and margins held. "


def text(size):
    return {"kind": "text", "text": SENTENCE * (size // len(SENTENCE))}


def data(size):
    rows = [{"id": 1_000_000 + number, "note": f"Sale {number:07} closed."} for number in range(size // 49)]
    return {"kind": "data", "data": {"rows": rows}}


def file(size):
    content = base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode()
    return {"kind": "file", "file": {"name": "a.bin", "mimeType": "application/octet-stream", "bytes": content}}


def megabytes(process, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / MEGABYTE


def measure(make, size):
    """Median wall ms, the server's mean CPU ms, and the megabytes by which its peak memory rose."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(write_home(Path(folder), {"echo": python_card("echo")})) as server,
    ):
        process, headers = psutil.Process(server.process.pid), server.headers()

        def send(part, number):
            message = {"role": "user", "messageId": str(number), "parts": [part]}
            body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}})
            started = time.perf_counter()
            response = httpx2.post(f"{server.url}/a2a/echo/", content=body, headers=headers, timeout=300)
            elapsed = time.perf_counter() - started
            assert response.json()["result"]["status"]["state"] == "completed", response.text[:500]
            return elapsed

        send(make(1000), -1)
        part, idle, before = make(size), megabytes(process, "VmRSS"), sum(process.cpu_times()[:2])
        wall = statistics.median(send(part, number) for number in range(REPEATS))
        cpu = (sum(process.cpu_times()[:2]) - before) / REPEATS
        return wall * 1000, cpu * 1000, megabytes(process, "VmHWM") - idle


def main():
    print("| Part | Wall ms | CPU ms | Peak memory, MB |\n|---|---|---|---|")
    for make in (text, data, file):
        pairs = zip(measure(make, MEGABYTE), measure(make, 10 * MEGABYTE), strict=True)
        cells = [f"{small:,.0f} → {large:,.0f} ({large / small:.1f}×)" for small, large in pairs]
        print(f"| {make.__name__} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
