"""A card that has not been edited keeps its digest, by which the audit trail names it and its tasks find it."""

import json

from tests.support.homes import Server, isthmus, write_home
from tests.support.model_server import ModelServer
from tests.support.release.surroundings import own_environment
from tests.support.replicas import Client, state

SHARED = {
    "owner": "Équipe",
    "version": "2.0.0",
    "visibility": "public",
    "skills": [{"id": "s", "name": "S", "description": "A skill.", "tags": ["t"], "examples": ["Go"]}],
    "price_per_call_usd": 0.01,
}
LEAST = {
    "claude": {"model": "claude-sonnet-5-6"},
    "python": {"entry": "isthmus.review:agent"},
    "a2a": {"url": "https://agent.invalid/a2a"},
    "mcp": {"command": ["./absent"]},
    "conversation": {"members": ["claude", "python"]},
}
MORE = {
    "claude": {"system": "Be brief.", "tools": ["python"], "max_tokens": 300, "effort": "low", "memory": True},
    "python": {"tools": ["a2a"], "options": {"b": 1.5, "a": [None]}, "output_schema": {"type": "object"}},
    "a2a": {"endpoint": "https://agent.invalid/rpc", "token_env": "TEST_TOKEN", "safe_to_repeat": True},
    "mcp": {"env": {"A": "1"}, "pass_env": ["PATH"], "expose": ["get-*"], "safe_to_repeat": ["get-sum"]},
    "conversation": {"max_turns": 4, "stop": [{"keyword": "DONE", "from": "python"}], "scratchpad": True},
}
DIGESTS = {
    "claude": "59ff158a22df1b2f",
    "python": "d0b32e9d300520bb",
    "a2a": "08c7dec4401a6195",
    "mcp": "ce21cb7274011139",
    "conversation": "f0608cec7f04488a",
    "claude-full": "6d6351a3e554053c",
    "python-full": "8f02d6af9fadfcb2",
    "a2a-full": "93b9a890ba60c9ca",
    "mcp-full": "779003fdfff071c5",
    "conversation-full": "4344c0024d22dc60",
}


def test_a_card_of_each_kind_has_its_released_digest(tmp_path):
    cards = {kind: {"kind": kind, "description": "A sample.", **keys} for kind, keys in LEAST.items()}
    cards |= {f"{kind}-full": cards[kind] | SHARED | keys for kind, keys in MORE.items()}
    # Every task is held before its first step, so no remote is ever called.
    home = write_home(tmp_path, cards, {"held": {"approval": {"when": "always"}}})
    with own_environment(), ModelServer() as model:
        env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": model.key, "TEST_TOKEN": "dummy"}
        with Server(home, env=env) as server:
            client = Client(server.url, server.headers())
            assert {state(client.send(name, wait=True)) for name in cards} == {"input-required"}
        records = [json.loads(line)["record"] for line in isthmus(home, "audit", "export").stdout.splitlines()]
    assert {each["agent"]: each["detail"]["card"] for each in records if each["kind"] == "started"} == DIGESTS
