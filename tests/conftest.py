import gc
import os
import signal

import pytest

from isthmus.adapters.chain.extra import keep_recursion_limit
from tests.support.model_server import ModelServer
from tests.support.postgres import database, postgres_url, store  # noqa: F401

# The tests of the chain import its libraries while they are collected.
keep_recursion_limit()
# No test may reach a real model, or the developer's own home or database, through the environment.
_PRIVATE = ("ANTHROPIC_", "OPENAI_", "AWS_", "GOOGLE_", "CLOUD_ML_", "AZURE_", "ISTHMUS_", "OTEL_")
for name in [name for name in os.environ if name.startswith(_PRIVATE)]:
    if not name.startswith("ISTHMUS_TEST_"):
        del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Without this, importing the A2A SDK warns about its own tracing.
os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"
# A shell's background job starts with Ctrl-C ignored, and would pass that on to the commands that tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def model(model_server, monkeypatch):
    """The module's model server, with nothing scripted or billed. This process has its key."""
    model_server.reset()
    monkeypatch.setenv("TEST_MODEL_KEY", model_server.key)
    yield model_server
    rejected = list(model_server.rejected)
    model_server.reset()
    assert not rejected


def pytest_collection_finish():
    """A full collection over all that the tests import would stop an in-process gateway for most of a second."""
    gc.freeze()
