"""Every way in, crossed with every kind of agent, for everything that a task can do."""

import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests.bridge.far_ends import Model, Obedient, Tools
from tests.bridge.ways import PATIENCE, WAYS, Attachment, opened, settled
from tests.support.homes import Server, claude_card, eventually, python_card, write_home
from tests.support.mcp_remote import PNG, McpRemote
from tests.support.orders import QUESTION
from tests.support.remotes import remotes

REMOTES = ["v0-1", "plain", "v0-2", "v0-3", "v1-0", "v1-0-rest", "v1-0-polled"]
TEXT = 'Grüße, 世界 🌍 "quoted" \\ <b>&amp;'


def answer(way, far, gate):
    seen = way.run(*far.answer())
    assert (seen.state, seen.text.count("Forty-two.")) == ("completed", 1), seen


def progress(way, far, gate):
    agent, message = far.report(gate)
    task = way.start(agent, message, far.progress)
    far.release(gate)
    assert settled(way, agent, task).state == "completed"


def question(way, far, gate):
    agent, message = far.ask()
    asked = way.run(agent, message)
    assert asked.state == "input-required" and QUESTION in asked.text, asked
    seen = way.reply(agent, asked.id, "Ada")
    assert (seen.id, seen.state) == (asked.id, "completed") and "Hello, Ada" in seen.text, seen


def failure(way, far, gate):
    seen = way.run(*far.fail())
    assert seen.state in ("failed", "rejected") and far.failure in seen.text, seen


def cancel(way, far, gate):
    agent, message = far.work(gate)
    task = way.start(agent, message)
    eventually(lambda: far.started(gate), PATIENCE)
    assert way.cancel(agent, task).state == way.canceled
    eventually(lambda: far.canceled(gate), PATIENCE)


def long_work(way, far, gate):
    """An MCP call has come back at `mcp.wait_seconds`, or an A2A client has hung up, and the work goes on."""
    agent, message = far.work(gate)
    task = way.start(agent, message)
    eventually(lambda: far.started(gate), PATIENCE)
    assert way.look(agent, task).state == "working"
    far.release(gate)
    seen = settled(way, agent, task)
    assert seen.state == "completed" and "released" in seen.text.lower(), seen


def text(way, far, gate):
    seen = way.run(*far.echo(TEXT))
    assert seen.state == "completed" and TEXT in seen.text, seen


def image(way, far, gate):
    _file(way, far, Attachment("dot.png", "image/png", PNG + gate.name.encode()))


def file(way, far, gate):
    content = b"%PDF-1.4\n" + bytes(range(256)) + gate.name.encode() + b"\n%%EOF"
    _file(way, far, Attachment("a.pdf", "application/pdf", content))


def _file(way, far, attachment):
    seen = way.run(*far.echo("Here.", attachment))
    assert seen.state == "completed" and far.carried(seen, attachment), seen


def data(way, far, gate):
    sent = {"list": [0.5, None, True], "n": 42, "word": "é"}
    seen = way.run(*far.echo("Here.", sent))
    assert seen.state == "completed" and sent in seen.data, seen


def integers(way, far, gate):
    sent = {"big": 2**53 + 1, "small": 42}
    seen = way.run(*far.echo("Here.", sent))
    assert seen.state == "completed" and repr(sent) in map(repr, seen.data), seen


BEHAVIOURS = [answer, progress, question, failure, cancel, long_work, text, image, file, data, integers]
CANNOT_APPLY = {
    ("plain", cancel): "The plain dialect has no way to cancel.",
    ("v0-3", integers): "The A2A SDK that serves this remote turns every number into a float.",
    ("v1-0*", integers): "The A2A SDK that serves this remote turns every number into a float.",
}


@pytest.fixture(scope="module")
def bridge(tmp_path_factory, model_server):
    folder = tmp_path_factory.mktemp("bridge")
    with ExitStack() as stack:
        agents = stack.enter_context(remotes())
        servers = {
            "mcp-stdio": stack.enter_context(McpRemote(folder / "stdio", "stdio", "new")),
            "mcp-http-old": stack.enter_context(McpRemote(folder / "http", "http", "old")),
        }
        conversation = {"kind": "conversation", "description": "Two in a row.", "flow": "pipeline"}
        cards = {
            "python": python_card("agent", Path(__file__).with_name("obedient.py")),
            "claude": claude_card(model_server, tools=["python"]),
            "claude-data": claude_card(model_server, output_schema={"type": "object"}),
            "conversation": conversation | {"members": ["python", "v0-2"]},
            **{name: agents[name].card() for name in REMOTES},
            **{name: server.card() for name, server in servers.items()},
        }
        far_ends = [
            *map(Obedient, ["python", "conversation", *REMOTES]),
            Model("claude", model_server),
            *(Tools(name, server) for name, server in servers.items()),
        ]
        home = write_home(folder / "home", cards, settings={"mcp": {"wait_seconds": 0.5}})
        env = {"TEST_MODEL_KEY": model_server.key, "PYTHONPATH": str(Path(__file__).parents[2])}
        yield stack.enter_context(Server(home, env=env)), far_ends


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", WAYS)
def test_nothing_is_lost_on_the_way(bridge, name, tmp_path):
    server, far_ends = bridge
    with opened(server, name) as way, ThreadPoolExecutor(24) as pool:
        eventually(lambda: all(way.offers(far.answer()[0]) for far in far_ends), PATIENCE)
        cells = {
            f"{far.name}, {behaviour.__name__}": pool.submit(behaviour, way, far, tmp_path / uuid.uuid4().hex[:12])
            for behaviour in BEHAVIOURS
            for far in far_ends
            if not any(fnmatch(far.name, kinds) and behaviour is excused for kinds, excused in CANNOT_APPLY)
        }
    failures = [
        f"{cell}:\n{''.join(traceback.format_exception(error, limit=-2))}"
        for cell, done in cells.items()
        if (error := done.exception())
    ]
    if failures:
        pytest.fail(f"{len(failures)} of {len(cells)} cells failed.\n\n" + "\n".join(failures), pytrace=False)
    assert "Traceback" not in server.log
