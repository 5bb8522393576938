from pathlib import Path

import httpx2
import pytest

from tests.support.a2a_dialects import DIALECTS, Dialect
from tests.support.homes import Server, python_card, write_home
from tests.support.webhook_receiver import Receiver

OWN = Path(__file__).with_name("serving_agents.py")
CARDS = {
    **{name: python_card(name) for name in ("asker", "counter", "streamer", "waiter", "failer", "crasher", "recaller")},
    **{name: python_card(name, file=OWN) for name in ("halves", "flood")},
    "echo": python_card("echo", visibility="public", owner="desk", skills=[{"id": "repeat", "examples": ["Hi"]}]),
    "code-review": {"kind": "python", "description": "Reviews.", "entry": "isthmus.review:agent"},
    "greeter": python_card("asker", visibility="public"),
    "hidden": python_card("echo", visibility="internal"),
    "limited": python_card("echo"),
    "priced": python_card("echo", price_per_call_usd=0.01),
    "typed": python_card("echo", input_schema={"type": "object", "required": ["ticker"]}),
}
POLICIES = {"limited": {"match": {"agents": ["limited"]}, "rate": {"requests_per_minute": 1}}}
SETTINGS = {
    "a2a": {"default_agent": "echo"},
    "webhooks": {"allow_private": ["127.0.0.1"]},
    "limits": {"body_bytes": 100_000},
}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(write_home(tmp_path_factory.mktemp("a2a"), CARDS, POLICIES, SETTINGS)) as server:
        yield server
    assert "A request failed" not in server.log


def client(server, caller):
    with httpx2.Client(base_url=server.url, headers=server.headers(caller) if caller else {}, timeout=60) as http:
        yield http


@pytest.fixture(scope="session")
def alice(server):
    yield from client(server, "alice")


@pytest.fixture(scope="session")
def bob(server):
    yield from client(server, "bob")


@pytest.fixture(scope="session")
def nobody(server):
    yield from client(server, None)


@pytest.fixture(params=DIALECTS)
def speak(request, alice):
    """Gives a client of one agent, or of the root. The test runs once in each dialect."""
    return lambda agent=None, http=alice: Dialect(request.param, http, agent)


@pytest.fixture(scope="session")
def receiver():
    with Receiver() as receiver:
        yield receiver
