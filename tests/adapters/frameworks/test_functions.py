"""An async function with an interpreter of its own, and the processes that hosted agents run in."""

import asyncio
import os
import signal

import pytest

from isthmus.adapters.frameworks import pool, worker_process
from isthmus.gateway.tasks.parts import Data, File
from tests.support import hosted_agents
from tests.support.core import ALICE, core, outcome, until
from tests.support.homes import Server, eventually, isthmus, python_card, write_home
from tests.support.processes import alive, workers_of
from tests.support.replicas import Client

pytestmark = pytest.mark.anyio


@pytest.fixture
def moody(bare_python):
    return {"moody": python_card("moody", hosted_agents.__file__, interpreter=bare_python, max_processes=2)}


async def test_it_has_the_same_run_as_inside_the_gateway(tmp_path, bare_python):
    async def tried(name, **keys):
        (tally := tmp_path / f"{name}.tally").touch()
        own = python_card("everything", hosted_agents.__file__, tools=["echo", "failer"], options={"tally": str(tally)})
        cards = {"bot": own | keys, "echo": python_card("echo"), "failer": python_card("failer")}
        async with core(tmp_path / name, cards) as gateway:
            for _ in range(2):
                asked = await gateway.run("bot", "Hi", Data({"n": 1}), File("a.txt", b"text"), context_id="same")
                view = await gateway.reply(await gateway.reply(asked, "Ada"), "Yes")
            children = sorted(child.agent for child in await gateway.children(view))
        shown = [(each.name, each.parts) for each in view.artifacts]
        return outcome(view), shown, asked.task.status.message.parts, view.task.usage, children, tally.read_text()

    inside, outside = await tried("inside"), await tried("outside", interpreter=bare_python)
    assert outside == inside
    assert (inside[0], inside[4:]) == (("completed", "done"), (["echo", "echo", "failer"], "xx"))
    assert inside[1][0][1][1].data["steps"][1:4] == ["Ada", "Yes", ["left", "right", "caught"]]


@pytest.mark.parametrize(
    ("message", "stop_reason", "says"),
    [
        ("fail", "error", "Not today."),
        ("raise", "error", "failed unexpectedly"),
        ("overspend", "cost_cap", 'paying for "a yacht"'),
        ("unwritable", "error", "cannot be stored as JSON"),
        ("exit-always", "error", "exited with code 3"),
    ],
)
async def test_it_fails_as_it_would_inside(tmp_path, moody, caplog, message, stop_reason, says):
    async with core(tmp_path, moody) as gateway:
        view = await gateway.run("moody", message)
        assert (await gateway.run("moody")).text.isdigit()
    assert (outcome(view), says in view.note) == (("failed", stop_reason), True)
    assert ("a private detail" in caplog.text, "private" in view.note) == (message == "raise", False)


async def test_a_process_is_kept_warm_bounded_and_stopped_when_idle(tmp_path, moody, monkeypatch):
    async with core(tmp_path, moody) as gateway:
        first, second = [(await gateway.run("moody")).text for _ in range(2)]
        assert first == second != str(os.getpid())
        monkeypatch.setattr(pool, "IDLE_SECONDS", 1)
        assert len({view.text for view in await asyncio.gather(*(gateway.run("moody") for _ in range(20)))}) == 2
        await until(lambda: not workers_of())


async def test_waiting_tasks_hold_no_process(tmp_path, moody):
    async with core(tmp_path, moody) as gateway:
        views = await asyncio.gather(*(gateway.run("moody", "ask") for _ in range(30)))
        assert len(workers_of()) <= 2
    async with core(tmp_path) as gateway:
        assert not workers_of()
        assert all(
            view.text.isdigit() for view in await asyncio.gather(*(gateway.reply(each, "Yes") for each in views))
        )


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
async def test_an_idle_process_that_is_unfit_is_replaced_unnoticed(tmp_path, moody, monkeypatch, harm):
    monkeypatch.setattr(worker_process, "PING_SECONDS", 1)
    async with core(tmp_path, moody) as gateway:
        os.kill(first := int((await gateway.run("moody")).text), harm)
        assert int((await gateway.run("moody")).text) != first
        await until(lambda: not alive(first))


async def test_after_a_crash_the_function_starts_again_in_a_new_process(tmp_path, moody):
    async with core(tmp_path, moody) as gateway:
        assert outcome(await gateway.run("moody", f"exit {tmp_path / 'once'}")) == ("completed", "done")


@pytest.mark.parametrize("verb", ["wait", "block"])
async def test_a_cancel_reaches_the_function_and_ends_its_process(tmp_path, moody, verb):
    async with core(tmp_path, moody) as gateway:
        view = await gateway.start("moody", f"{verb} {(mark := tmp_path / 'pid')}")
        pid = await until(lambda: mark.exists() and mark.read_text())
        await gateway.tasks.cancel(ALICE, view.task.id)
        await until(lambda: not alive(pid))
    assert (tmp_path / "pid.unwound").exists() == (verb == "wait")


def test_a_process_dies_with_the_gateway(tmp_path, moody):
    with Server(write_home(tmp_path, moody)) as server:
        Client(server.url, server.headers()).send("moody", f"block {(mark := tmp_path / 'pid')}")
        pid = eventually(lambda: mark.exists() and mark.read_text())
        os.kill(int(pid), signal.SIGSTOP)
        server.kill()
        eventually(lambda: not alive(pid))


async def test_an_edit_to_any_of_its_files_is_in_the_next_task(tmp_path, bare_python):
    home = write_home(tmp_path, {"bot": python_card("agent", "bot.py", interpreter=bare_python)})
    (home / "cards/bot.py").write_text("from words import WORD\n\nasync def agent(run):\n    return WORD\n")
    async with core(home) as gateway:
        for word in ("one", "two", "six"):
            (home / "cards/words.py").write_text(f"WORD = {word!r}\n")
            assert (await gateway.run("bot")).text == word


async def test_without_an_interpreter_a_function_stays_in_the_gateway(tmp_path):
    home = write_home(tmp_path, {name: python_card(name, "bot.py", env={"A": "b"}) for name in ("plain", "alias")})
    (home / "cards/bot.py").write_text(
        "import os\n\nasync def plain(run):\n    return str(os.getpid())\n\nalias = plain\n"
    )
    async with core(home) as gateway:
        assert [(await gateway.run(name)).text for name in ("plain", "alias")] == [str(os.getpid())] * 2
        [warning] = gateway.gateway.catalog.warnings
    assert '"env" has no effect on an async function' in warning.message


BROKEN = {
    "import absent_module": "ModuleNotFoundError: No module named 'absent_module'",
    "def agent(:": "SyntaxError",
    "agent = 42": "is of the type int",
    "async def other(run): ...": 'has nothing named "agent". It has: other.',
    "import os; os._exit(7)": "exited with code 7",
}


@pytest.mark.parametrize(("source", "cause"), BROKEN.items())
def test_add_and_check_give_the_cause_of_what_cannot_be_loaded(tmp_path, bare_python, source, cause):
    home = write_home(tmp_path / "home")
    (file := tmp_path / "shop.py").write_text(source)
    added = isthmus(home, "add", "python", f"{file}:agent", "--interpreter", bare_python)
    assert (added.returncode, cause in added.stderr, list((home / "cards").iterdir())) == (2, True, [])
    write_home(home, {"shop": python_card("agent", file, interpreter=bare_python)})
    checked = isthmus(home, "check", "--live")
    assert (checked.returncode, "cards/shop.yaml: " in checked.stdout, cause in checked.stdout) == (2, True, True)


def test_check_gives_the_cause_for_a_function_inside_the_gateway_too(tmp_path):
    home = write_home(
        tmp_path, {"shop": python_card("agent", "shop.py"), "lost": python_card("echo", interpreter="./absent")}
    )
    (home / "cards/shop.py").write_text("import absent_module")
    assert isthmus(home, "check").returncode == 0
    said = isthmus(home, "check", "--live").stdout
    assert "cards/shop.yaml: ModuleNotFoundError: No module named 'absent_module'" in said
    assert 'cards/lost.yaml: No program "./absent"' in said


def test_add_finds_the_projects_environment(tmp_path, bare_python):
    home, project = write_home(tmp_path / "home"), tmp_path / "project"
    (project / "order_desk").mkdir(parents=True)
    (project / ".venv").symlink_to(os.path.dirname(os.path.dirname(bare_python)))
    source = 'import sys\n\nasync def run_it(run):\n    """Says where: it runs."""\n    return sys.prefix + NOTE\n'
    source += 'NOTE = open("note.txt").read()\n'
    (project / "note.txt").write_text("!")
    (project / "order_desk/agent.py").write_text(source)
    added = isthmus(home, "add", "python", f"{project}/order_desk/agent.py:run_it")
    assert "an async function" in added.stdout, added.stderr
    assert (home / "cards/order-desk.yaml").read_text().splitlines() == [
        "kind: python",
        'description: "Says where: it runs."',
        'entry: "../../project/order_desk/agent.py:run_it"',
        'interpreter: "../../project/.venv/bin/python"',
    ]
    assert isthmus(home, "run", "order-desk", "Hi").stdout.strip() == f"{project}/.venv!"


async def test_what_a_function_gives_up_on_is_stopped(tmp_path, bare_python):
    bot = python_card("impatient", hosted_agents.__file__, interpreter=bare_python, tools=["waiter"])
    async with core(tmp_path, {"bot": bot, "waiter": python_card("waiter")}) as gateway:
        view = await gateway.run("bot", str(tmp_path / "go"))
        assert (view.note, [child.state for child in await gateway.children(view)]) == ("What now?", ["canceled"])
