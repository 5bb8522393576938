"""Matching a schema's patterns, with an engine that can be stopped and that lets other threads run."""

import re
from functools import lru_cache

import regex

from isthmus.gateway.agents.time_limit import OutOfTime, timer

SECONDS = 1.0
SECONDS_A_MEGABYTE = 1.0
MOST_REPEATED = 100_000
"""The engine writes out each `{n}` when it compiles, and cannot be stopped while it does."""
_QUICK_TO_COMPILE = 1000
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(\d+)(?:,\d*)?\}|.", re.DOTALL)


def matches(pattern: str, text: str) -> bool:
    """Raises `OutOfTime`."""
    running = timer.get()
    running.check()
    length = _written_out(pattern)
    if length > (_QUICK_TO_COMPILE if running.on_the_loop else MOST_REPEATED):
        raise OutOfTime(f"the pattern {pattern[:100]!r} repeats more than {MOST_REPEATED:,} times, which is the limit")
    seconds = running.seconds if running.on_the_loop else SECONDS + SECONDS_A_MEGABYTE * len(text) / 1e6
    try:
        return bool(_compiled(pattern).search(text, timeout=seconds, concurrent=not running.on_the_loop))
    except TimeoutError:
        raise OutOfTime(
            f"matching the pattern {pattern[:100]!r} takes more than {seconds:.0f} s, the limit for text of this size"
        ) from None


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, cache_pattern=False)


@lru_cache(maxsize=1024)
def _written_out(pattern: str) -> int:
    """About how long the pattern is once each repetition is written out its least number of times."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[1]:
            groups[-1] += last * max(int(token[1]) - 1, 0)
        elif token[0] == "(":
            groups.append(0)
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)
