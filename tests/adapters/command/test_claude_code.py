"""The real Claude Code as a `command` card, against the tests' model server."""

import platform
import sys

import pytest

from isthmus.gateway.money import from_usd
from isthmus.gateway.tasks.parts import File
from tests.support.core import core, outcome
from tests.support.metered import cap, provider_variables
from tests.support.model_server import Say, Use, words
from tests.support.outside import node_folder, slow_install

pytestmark = [pytest.mark.anyio, slow_install]

QUIET = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1"}


@pytest.fixture
def cards(model, monkeypatch):
    # The program itself is in a package for each platform.
    package = (
        f"@anthropic-ai/claude-code-{sys.platform}-{'arm64' if platform.machine() in ('arm64', 'aarch64') else 'x64'}"
    )
    program = node_folder(f"{package}@2.1.358") / "node_modules" / package / "claude"
    model.alternating = False
    for name, value in provider_variables(model).items():
        monkeypatch.setenv(name, value)
    command = [str(program), "-p", "--permission-mode", "acceptEdits"]
    return {"fixer": {"kind": "command", "description": "Fixes things.", "command": command, "env": QUIET}}


async def test_it_reads_the_callers_file_and_leaves_one_of_its_own(tmp_path, model, cards):
    model.script(Use(("Bash", {"command": "cp notes.txt copy.txt"})), Say("It is copied."))
    async with core(tmp_path, cards) as gateway:
        view = await gateway.run("fixer", "Copy my notes.", File("notes.txt", b"Buy milk."))
    assert (outcome(view), view.text) == (("completed", "done"), "It is copied.")
    assert {file.name: file.content for file in view.files} == {"copy.txt": b"Buy milk."}
    assert view.task.usage.cost == model.bill > 0


async def test_it_stops_at_the_cap(tmp_path, model, cards):
    model.respond = lambda request: Use(("Bash", {"command": f"echo {len(model.requests)}"}), text=words(1500))
    async with core(tmp_path, cards, cap(0.5)) as gateway:
        view = await gateway.run("fixer", "Go on for ever.")
    assert outcome(view) == ("failed", "cost_cap")
    assert from_usd(0.25) < view.task.usage.cost == model.bill <= from_usd(0.5)
    assert len(model.requests) > 3
