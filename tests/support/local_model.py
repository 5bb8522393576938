"""A real model behind llama.cpp's server, which speaks Anthropic's API and OpenAI's, for tests that opt in.

Set ISTHMUS_TEST_LLAMA_SERVER to the `llama-server` program and ISTHMUS_TEST_GGUF to a chat model's file. Then
`with local_model() as url:` serves it on loopback, under any model name and any key. Without them the test is skipped.
"""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager

import httpx2
import pytest

_START_SECONDS = 120


@contextmanager
def local_model():
    program, weights = os.environ.get("ISTHMUS_TEST_LLAMA_SERVER"), os.environ.get("ISTHMUS_TEST_GGUF")
    if not (program and weights):
        pytest.skip("set ISTHMUS_TEST_LLAMA_SERVER and ISTHMUS_TEST_GGUF to run against a real model")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    # One thread, since llama.cpp's threads spin while they wait for each other and crawl on a busy machine.
    options = f"--host 127.0.0.1 --port {port} --ctx-size 8192 --parallel 1 --threads 1 --temp 0 --metrics".split()
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen([program, "--model", weights, *options], stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _ready(url):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"llama-server did not start:\n{log.read()[-2000:].decode(errors='replace')}")
                time.sleep(0.1)
            yield url
        finally:
            process.kill()


def tokens_so_far(url):
    """The server's own count of the prompt tokens that it has read (not those in its cache), and of its output."""
    lines = httpx2.get(f"{url}/metrics", trust_env=False).text.splitlines()
    counters = dict(line.split() for line in lines if not line.startswith("#"))
    return int(counters["llamacpp:prompt_tokens_total"]), int(counters["llamacpp:tokens_predicted_total"])


def _ready(url):
    try:
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False
