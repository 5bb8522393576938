"""The benchmarks still run. What they measure is not judged here."""

import importlib

import pytest

from benchmarks import contenders, endpoint, load, peers
from benchmarks.contenders import LIGHT, STREAMED, STREAMING


@pytest.mark.parametrize(
    "name",
    [
        "caching",
        "crashes",
        "endpoint",
        "gate",
        "growth",
        "hosting",
        "layers",
        "neighbours",
        "peers",
        "scale",
        "screening",
        "search",
        "size",
        "workers",
    ],
)
def test_each_command_loads(name):
    assert callable(importlib.import_module(f"benchmarks.{name}").main)


def test_the_comparison_calls_every_way_in_and_checks_the_replies(capsys, monkeypatch):
    monkeypatch.setattr(load, "PUT_OFF_SECONDS", 0)
    monkeypatch.setattr(contenders, "_is_indexed", lambda *_: True)
    peers.main(["--only", "sqlite", "--rounds", "1", "--seconds", "0.3"])
    rows = [line.split(" | ")[1:3] for line in capsys.readouterr().out.splitlines() if line.count("|") == 8]
    ways = (STREAMING, STREAMED, LIGHT, "MCP 2026-07-28", "MCP 2025-11-25")
    assert rows[2:] == [[way, n] for way in ways for n in ("1", "32")]


def test_the_model_endpoint_is_called_on_each_api_at_another_replica(capsys):
    endpoint.main(["--only", "sqlite-other", "--rounds", "1", "--callers", "2", "--gap", "0.001", "--long", "400"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    apis = ("messages", "chat", "responses")
    assert [row[1] for row in rows if row[0] == "sqlite-other"] == [*apis]
    assert [row[0] for row in rows if row[0] in apis] == [*apis]
