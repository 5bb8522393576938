from pathlib import Path

import pytest

from tests.support.homes import Server, claude_card, python_card, write_home
from tests.support.mcp_clients import gateway_cards
from tests.support.model_server import ModelServer
from tests.support.protected_remote import ProtectedRemote

MEMBERS = Path(__file__).parents[3] / "support" / "members.py"


def team(*members, **keys):
    return {"kind": "conversation", "description": "A team.", "members": members, "max_turns": 6, **keys}


@pytest.fixture(scope="package")
def model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="package")
def remote():
    with ProtectedRemote() as running:
        yield running


@pytest.fixture(scope="package")
def cards(model_server):
    models = {name: claude_card(model_server, f"You are the {name}.") for name in ("analyst", "reviewer")}
    return {
        **gateway_cards(),
        **models,
        "judge": claude_card(model_server, "Judge.", visibility="internal"),
        "booker": python_card("booker", file=Path(__file__).with_name("form_agent.py")),
        "guarded": python_card("echo"),
        **{name: python_card("fixed", file=MEMBERS, options={"says": name * 20_000}) for name in ("tide", "flow")},
        "windy": team("tide", "flow", max_turns=4),
        "interview": team("analyst", "asker"),
        "review": team("analyst", "reviewer", stop=[{"keyword": "APPROVED", "from": "reviewer"}]),
        "signed": team("analyst", "reviewer", max_turns=2, sign_off=True),
        "judged": team("analyst", "reviewer", stop=[{"judge": "judge"}]),
    }


@pytest.fixture(scope="package")
def server(tmp_path_factory, model_server, remote, cards):
    """Its calls wait for longer than any test, so a view that shows anything has found its task by itself."""
    notes = {"notes": remote.card(), "notebook": team("notes.read", "echo")}
    policies = {"guarded": {"match": {"agents": ["guarded"]}, "approval": {"when": "always", "by": ["risk"]}}}
    home = write_home(tmp_path_factory.mktemp("home"), cards | notes, policies, {"mcp": {"wait_seconds": 170}})
    with Server(home, env={"TEST_MODEL_KEY": model_server.key}) as running:
        yield running
    assert "Traceback" not in running.log
