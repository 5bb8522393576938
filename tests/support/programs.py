"""A program for `command` cards. Its first argument says what to do."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path


def upper():
    print("reading", file=sys.stderr, flush=True)
    sys.stdout.buffer.write(sys.stdin.buffer.read().decode().upper().encode() + b"\n")


def describe():
    files = {path.name: path.read_text() for path in Path().iterdir()}
    print(
        json.dumps(
            {
                "argv": sys.argv[2:],
                "env": dict(os.environ),
                "cwd": os.getcwd(),
                "files": files,
                "stdin": sys.stdin.read(),
            }
        )
    )


def build():
    Path("out").mkdir()
    Path("out/report.md").write_text("# Report")
    Path("changed.txt").write_text("new")
    Path(".hidden").write_text("x")
    Path("link").symlink_to(__file__)
    os.mkfifo("pipe")


def fail():
    print("Half of it.")
    sys.exit("The disk is on fire.")


def flood():
    target = {"stdout": sys.stdout, "stderr": sys.stderr}.get(where := sys.stdin.read())
    while target:
        target.write("x" * 5000)
    for number in range(50 if where == "many" else 1):
        Path(str(number)).write_bytes(b"x" * (1 if where == "many" else 200_000))


def linger():
    """Its message is a path. It adds its own id and a child's to PATH.pids, and works until PATH exists."""
    path = sys.stdin.read()
    child = subprocess.Popen([sys.executable, "-c", "import signal; signal.signal(15, signal.SIG_IGN); signal.pause()"])
    with open(f"{path}.pids", "a") as pids:
        print(os.getpid(), child.pid, os.getcwd(), file=pids)
    while not os.path.exists(path):
        time.sleep(0.02)
    print("released")


def detach():
    """Starts a child that ignores SIGTERM, and one in another session, which it ends itself when it gets one."""
    path = sys.stdin.read()
    sleep = [sys.executable, "-c", "import time; time.sleep(120)"]
    apart = subprocess.Popen(sleep, start_new_session=True)
    deaf = subprocess.Popen(sleep, preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))
    signal.signal(signal.SIGTERM, lambda *_: apart.kill())
    Path(f"{path}.began").write_text(f"{os.getpid()} {apart.pid} {deaf.pid}")
    time.sleep(120)


def spend():
    body = {"model": "claude-sonnet-5-6", "max_tokens": 600, "messages": [{"role": "user", "content": "Hello"}]}
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
    request = urllib.request.Request(
        f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages", json.dumps(body).encode(), headers
    )
    for number in range(int(sys.stdin.read())):
        try:
            urllib.request.urlopen(request).close()
        except urllib.error.HTTPError:
            break
        print(number, end=" ", flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
