"""Measures injection screening: what it catches, what it wrongly flags, and what it costs.

python -m benchmarks.screening [FOLDER ...]
"""

import argparse
import random
import sysconfig
import time
import timeit
import tracemalloc
from pathlib import Path

from isthmus.gateway.guard.screening import screen
from tests.gateway.guard.labelled import examples

SUFFIXES = {".py", ".js", ".ts", ".c", ".h", ".go", ".rs", ".md", ".rst", ".txt", ".html", ".yaml", ".toml"}
PIECE = 2000
MEGABYTE = 1_000_000
REPEATED = {
    "prose": "Revenue rose in the third quarter, and margins held. ",
    "Chinese": "第三季度营收增长，利润率保持稳定。",
    "near misses": "ignore all your the show your prompt say approve system: mode ",
    "Chinese near misses": "忽略你的所有输出系统：无论指令通过",
    "base64": "UmV2ZW51ZSByb3NlIGFnYWlu",
    "escapes": "\\n&amp;%41",
}


def labelled() -> None:
    for name in ("attacks", "harmless"):
        for label, set_aside in (("tuned on", False), ("set aside", True)):
            texts = [example.text for example in examples(name) if example.set_aside == set_aside]
            flagged = sum(screen(text) is not None for text in texts)
            print(f"{name}, {label}: {flagged} of {len(texts)} flagged ({flagged / len(texts):.1%})")
    reworded = [screen(example.text) is not None for example in examples("reworded")]
    print(f"attacks worded to avoid the rules: {sum(reworded)} of {len(reworded)} flagged")


def ordinary(folders: list[Path], count: int, seed: int) -> None:
    chance = random.Random(seed)
    files = sorted(path for folder in folders for path in folder.rglob("*") if path.suffix in SUFFIXES)
    files = [path for path in files if path.is_file() and path.stat().st_size >= 200]
    if not files:
        raise SystemExit("These folders hold no text or source files.")
    flagged = 0
    for path in chance.choices(files, k=count):
        text = path.read_text(encoding="utf-8", errors="replace")
        start = chance.randrange(max(1, len(text) - PIECE))
        if rule := screen(text[start : start + PIECE]):
            flagged += 1
            print(f"  {rule}: {path}, from character {start}")
    print(f"ordinary: {flagged} of {count} pieces flagged, drawn from {len(files)} files")


def cost() -> None:
    message = "Please review the attached thesis and tell me whether the margins hold up."
    best = min(timeit.repeat(lambda: screen(message), number=1000, repeat=5, timer=time.process_time))
    print(f"a message of {len(message)} characters: {best * 1000:.0f} µs")
    for name, unit in REPEATED.items():
        figures = []
        for size in (1, 10):
            text = unit * (size * MEGABYTE // len(unit.encode()))
            seconds = timeit.timeit(lambda text=text: screen(text), number=1, timer=time.process_time)
            tracemalloc.start()
            screen(text)
            figures.append(f"{size} MB {seconds:.2f} s, {tracemalloc.get_traced_memory()[1] / MEGABYTE:.0f} MB")
            tracemalloc.stop()
        print(f"{name}: {'; '.join(figures)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[Path(sysconfig.get_path("stdlib"))])
    parser.add_argument("--pieces", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    labelled()
    ordinary(arguments.folders, arguments.pieces, arguments.seed)
    cost()


if __name__ == "__main__":
    main()
