"""Calls a second with one and two workers, and with two replicas, and where the machine's cores go meanwhile.

python -m benchmarks.workers [--rounds 3] [--seconds 3] [--only NAME ...]
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks import contenders
from benchmarks.contenders import LIGHT, STREAMING
from benchmarks.load import cpu_seconds, drive

CALLERS = 32
LAYOUTS = {
    "sqlite": {},
    "sqlite-2-workers": {"workers": 2},
    "postgres": {"postgres": True},
    "postgres-2-workers": {"postgres": True, "workers": 2},
    "postgres-2-replicas": {"postgres": True, "replicas": 2},
}


@contextmanager
def _layout(folder, remote, *, postgres=False, workers=1, replicas=1):
    """Yields each replica's ways in, and the processes of the gateway, the database and the agents."""
    with ExitStack() as stack:
        token, env, database = stack.enter_context(contenders.our_home(folder, remote, postgres=postgres))
        ways, gateways = [], []
        for number in range(replicas):
            (own := folder / f"replica-{number}").mkdir()
            url, process, _ = stack.enter_context(contenders.serving(folder, env, "--workers", workers, folder=own))
            ways.append(contenders.our_ways(url, token))
            gateways.append(process.pid)
        yield ways, (gateways, database, remote.pids)


async def _sample(ways, groups, seconds):
    """The rate; the cores used by each group of processes and by the callers; and the cores left idle."""

    def used():
        machine = psutil.cpu_times()
        return [*(cpu_seconds(*pids) for pids in groups), time.process_time(), machine.idle + machine.iowait]

    before, start = used(), time.perf_counter()
    figures = await asyncio.gather(*(drive(way, CALLERS // len(ways), [], seconds=seconds) for way in ways))
    elapsed = time.perf_counter() - start
    cores = [(after - earlier) / elapsed for earlier, after in zip(before, used(), strict=True)]
    return sum(each.rate for each in figures), *cores


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="for each row, in each round")
    parser.add_argument("--only", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    options, samples = parser.parse_args(arguments), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, contenders.upstream(Path(scratch)) as remote:
        # One layout at a time, since another's put-off work would take from the cores that are being counted.
        for name in options.only:
            (folder := Path(scratch, name)).mkdir()
            with _layout(folder, remote, **LAYOUTS[name]) as (replicas, groups):
                for label in (STREAMING, LIGHT) * (options.rounds + 1):
                    sample = _sample([ways[label] for ways in replicas], groups, options.seconds)
                    samples[label, name].append(asyncio.run(sample))
    print("| Way in | Layout | Calls a second | Cores: gateway | database | agent | callers | idle |")
    print("|---|---|---|---|---|---|---|---|")
    for label in (STREAMING, LIGHT):
        for name in options.only:
            _, *warm = samples[label, name]
            rate, *cores = map(statistics.median, zip(*warm, strict=True))
            print(f"| {label} | {name} | {rate:.0f} | {' | '.join(f'{each:.2f}' for each in cores)} |")


if __name__ == "__main__":
    main()
