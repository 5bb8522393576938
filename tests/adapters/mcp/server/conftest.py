import sys
from pathlib import Path

import pytest

from tests.support.homes import Server, python_card, write_home
from tests.support.mcp_clients import MCP_AGENTS, WAYS, connected, gateway_cards

REMOTE = Path(__file__).with_name("remote_server.py")


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """A gateway with the default settings, whose calls wait for longer than any test."""
    cards = gateway_cards() | {
        "guarded": python_card("echo"),
        "rationed": python_card("echo"),
        "hidden": python_card("echo", visibility="internal"),
        "typed": python_card("echo", input_schema={"properties": {"n": {"type": "integer"}}, "required": ["n"]}),
    }
    policies = {
        "guarded": {"match": {"agents": ["guarded"]}, "approval": {"when": "always", "by": ["risk"]}},
        "rationed": {"match": {"agents": ["rationed"]}, "rate": {"requests_per_minute": 1}},
    }
    with Server(write_home(tmp_path_factory.mktemp("home"), cards, policies)) as running:
        yield running
    assert "Traceback" not in running.log


@pytest.fixture(scope="package")
def hasty(tmp_path_factory):
    """A gateway whose calls return early, and which elicits."""
    cards = gateway_cards() | {
        "guarded": python_card("echo"),
        "team": {
            "kind": "conversation",
            "description": "A team.",
            "members": ["forger", "slow-member"],
            "flow": "round_robin",
            "max_turns": 2,
        },
        "remote": {"kind": "mcp", "description": "A server.", "command": [sys.executable, str(REMOTE)]},
    }
    policies = {"guarded": {"match": {"agents": ["guarded"]}, "approval": {"when": "always"}}}
    settings = {"mcp": {"wait_seconds": 2, "elicit": True, "elicit_seconds": 4}}
    home = tmp_path_factory.mktemp("hasty")
    cards["forger"] = python_card("forger", file=MCP_AGENTS, visibility="internal")
    cards["slow-member"] = python_card("slow_member", file=MCP_AGENTS, options={"gate": str(home / "gate")})
    with Server(write_home(home, cards, policies, settings)) as running:
        yield running
    assert "Traceback" not in running.log


@pytest.fixture(scope="module", params=WAYS, ids="-".join)
def way(request):
    return request.param


@pytest.fixture(scope="module")
async def client(server, way):
    async with connected(server, *way) as connection:
        yield connection
