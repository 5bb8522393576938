"""Homes written for the loader's tests. Nothing in them is ever run."""

import pytest

from isthmus.gateway.config.problems import HomeError
from isthmus.gateway.home.loader import load_catalog
from isthmus.wiring.kinds import card_classes

PYTHON = "kind: python\ndescription: Helps.\nentry: agents:helper\n"
CLAUDE = "kind: claude\ndescription: Thinks.\nmodel: claude-sonnet-5-6\n"
CLAUDE += "base_url: http://127.0.0.1:9\napi_key_env: DUMMY_KEY\n"
MCP = "kind: mcp\ndescription: Files.\ncommand: [server]\n"
A2A = "kind: a2a\ndescription: Remote.\nurl: http://127.0.0.1:9\n"
TALK = "kind: conversation\ndescription: Talks.\n"
USUAL = {"cards/helper.yaml": PYTHON, "cards/files.yaml": MCP, "policies/default.yaml": "run:\n  max_cost_usd: 0.50\n"}


def write(home, files):
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return home


def loaded(home, files):
    return load_catalog(write(home, USUAL | files), card_classes())


def warnings(home, files):
    return [str(problem) for problem in loaded(home, files).warnings]


def refused(home, files):
    with pytest.raises(HomeError) as raised:
        loaded(home, files)
    return [str(problem) for problem in raised.value.problems]
