"""A home's bundle, unpacked and started as its manifest says, by a user who does not have Isthmus."""

import asyncio
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client

from isthmus.bundling.launcher.installation import Installation, data_folder
from isthmus.bundling.launcher.start import with_answers
from isthmus.bundling.packages import project_file
from isthmus.home import write_starters
from tests.support.bundles import as_the_manifest_says, bundled, contents, desktop_environment, output_of, unpacked
from tests.support.homes import claude_card, write_home
from tests.support.mcp_clients import call, settled, soon
from tests.support.outside import lacking, slow_install, wanted

pytestmark = [pytest.mark.anyio, slow_install]

ROOT = Path(__file__).parents[3]
CODE = "function add(a, b) { console.log(a); return a + b; }"
GREETER = """
import os
from pathlib import Path

from wording import shout

async def agent(run):
    here = Path(__file__).parent
    (here / "visits.log").write_text("one")
    return shout((here / "prompts" / "hello.md").read_text()) + os.getenv("SIGNATURE", " (unsigned)")
"""


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    return tmp_path_factory.mktemp("a usér")


@pytest.fixture
def home(tmp_path, model):
    home = tmp_path / "home"
    write_starters(home)
    cards = {
        "ask": claude_card(model),
        "greeter": {"kind": "python", "description": "Greets.", "entry": "greeter.py:agent"},
        "counter": {"kind": "command", "description": "Counts.", "command": ["python", "count.py"]},
    }
    write_home(home, cards)
    (home / "cards/greeter.py").write_text(GREETER)
    (home / "cards/wording.py").write_text("shout = str.upper\n")
    (home / "cards/count.py").write_text("import sys\nprint(len(sys.stdin.read().split()))\n")
    (home / "cards/prompts").mkdir()
    (home / "cards/prompts/hello.md").write_text("hello")
    return home


def installed(home, name, *options):
    """As an application does it: whatever was in the extension's folder is gone."""
    file, folder = home.parent / f"{name}.mcpb", home.parent / "Claude Extensions" / "team"
    bundled(home, file, *options)
    shutil.rmtree(folder, ignore_errors=True)
    return unpacked(file, folder)


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


async def answer(client, tool, message):
    return await settled(client, await call(client, tool, message=message))


async def tools_of(client):
    return {tool.name for tool in (await client.list_tools()).tools}


def command_in(parameters, *arguments):
    return output_of(parameters.command, *parameters.args, *arguments, env=parameters.env)


async def test_it_serves_its_agents_and_an_update_keeps_tasks_and_spending(home, user, model):
    write_home(home, policies={"old": {"match": {"agents": ["counter"]}, "run": {"max_seconds": 300}}})
    folder = installed(home, "team-1.0")
    before = files_in(folder)
    parameters = as_the_manifest_says(folder, user, {"TEST_MODEL_KEY": model.key})

    async def review():
        async with Client(parameters, mode="legacy") as client:
            assert {"code-review", "thesis-review", "greeter", "task_wait"} <= await tools_of(client)
            assert "95/100" in (await answer(client, "code-review", CODE))["text"]

    async def use_the_rest():
        async with Client(parameters, mode="auto") as client:
            assert (await answer(client, "greeter", "hi"))["text"] == "HELLO (unsigned)"
            assert (await answer(client, "counter", "one two three"))["text"].strip() == "3"
            return await answer(client, "ask", "hi")

    model.script("Paid for.")
    # The application starts a server twice at once.
    _, paid = await asyncio.gather(review(), use_the_rest())
    assert paid["cost_usd"] > 0
    assert files_in(folder) == before

    budget = {"per": "caller", "period": "month", "max_cost_usd": 1}
    write_home(home, policies={"budget": {"budgets": [budget]}})
    for name in ("cards/counter.yaml", "policies/old.yaml"):
        (home / name).unlink()
    (home / "cards/prompts/hello.md").write_text("hello again")
    parameters = as_the_manifest_says(installed(home, "team-1.1"), user, {"SIGNATURE": " from Ada"})
    [standing] = json.loads(command_in(parameters, "spend", "--json"))["budgets"]
    assert standing["spent_usd"] == paid["cost_usd"]
    async with Client(parameters) as client:
        assert "counter" not in await tools_of(client)
        assert (await call(client, "task_wait", task_id=paid["task_id"]))["text"] == "Paid for."
        assert (await answer(client, "greeter", "hi"))["text"] == "HELLO AGAIN from Ada"
    assert (data_folder(sys.platform, {}, user) / "isthmus-team/home/cards/visits.log").read_text() == "one"


async def test_a_first_start_that_outlasts_the_handshake_brings_its_tools_later(home, user):
    """The lock makes it slow, so it can share the packages of the test above."""
    folder = installed(home, "team")
    config = json.loads((folder / "bundle.json").read_bytes())
    (folder / "bundle.json").write_text(json.dumps(config | {"patience_seconds": 0}))
    own = data_folder(sys.platform, {}, user) / config["name"]
    own.mkdir(parents=True, exist_ok=True)
    parameters, heard = as_the_manifest_says(folder, user), []

    async def hear(message):
        heard.append(getattr(message, "method", None))

    with closing(sqlite3.connect(own / "lock")) as installing:
        installing.execute("BEGIN EXCLUSIVE")
        gave_up = subprocess.run([parameters.command, *parameters.args], env=parameters.env, input=b"", timeout=60)
        assert gave_up.returncode == 0
        async with Client(parameters, message_handler=hear) as client:
            assert await tools_of(client) == set()
            installing.rollback()
            await soon(lambda: "notifications/tools/list_changed" in heard)
            assert "code-review" in await tools_of(client)
            assert "95/100" in (await answer(client, "code-review", CODE))["text"]


def test_a_first_start_needs_no_network_once_the_application_has_run_uv_sync(home, user, tmp_path):
    folder = installed(home, "offline")
    parameters = as_the_manifest_says(folder, user, UV_OFFLINE="1", UV_CACHE_DIR=str(tmp_path / "empty"))
    failed = subprocess.run(["uv", *parameters.args], env=parameters.env, input="", capture_output=True, text=True)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "could not be installed" in failed.stderr

    output_of("uv", "sync", cwd=folder, env=desktop_environment(user))
    assert 'name = "isthmus"' not in (folder / "uv.lock").read_text()
    assert "95/100" in command_in(as_the_manifest_says(folder, user, UV_OFFLINE="1"), "run", "code-review", CODE)
    assert (data_folder(sys.platform, {}, user) / "isthmus-offline/home/.isthmus/secret.key").exists()


def test_an_installed_wheel_packs_the_same_program_as_the_checkout(home, tmp_path):
    if not wanted():
        lacking("a package index, to build a wheel with")
    output_of(sys.executable, "-m", "uv", "pip", "install", "--no-deps", "--target", tmp_path / "site", ROOT)
    bundled(home, tmp_path / "checkout.mcpb")
    # An editable install's import hook would come before any path, so the site's start-up files are not run.
    paths = [str(tmp_path / "site"), *(path for path in sys.path if path.endswith("site-packages"))]
    program = f"import sys; sys.path += {paths}; from isthmus.cli import main; main()"
    output_of(sys.executable, "-I", "-S", "-c", program, "bundle", tmp_path / "wheel.mcpb", "--home", home)
    wheel, checkout = contents(tmp_path / "wheel.mcpb"), contents(tmp_path / "checkout.mcpb")
    assert wheel.keys() == checkout.keys()
    pins = [each["pyproject.toml"].partition(b"constraint-dependencies")[2] for each in (wheel, checkout)]
    assert pins[0] == pins[1] != b""
    assert b"extra" not in wheel["pyproject.toml"]


@pytest.mark.parametrize("platform", ["aarch64-apple-darwin", "x86_64-apple-darwin", "x86_64-pc-windows-msvc"])
def test_its_packages_need_no_compiler_on_a_desktop(platform, tmp_path):
    if not wanted():
        lacking("a package index, to resolve from")
    (tmp_path / "pyproject.toml").write_bytes(project_file((), ()))
    options = ["--python", sys.executable, "--python-platform", platform, "--only-binary", ":all:"]
    assert "apsw==" in output_of(sys.executable, "-m", "uv", "pip", "compile", *options, "pyproject.toml", cwd=tmp_path)


@pytest.mark.parametrize(
    ("platform", "environment", "parent"),
    [
        ("darwin", {"XDG_DATA_HOME": "/xdg"}, "/me/Library/Application Support"),
        ("win32", {"LOCALAPPDATA": "/local"}, "/local"),
        ("win32", {}, "/me/AppData/Local"),
        ("linux", {"XDG_DATA_HOME": "/xdg"}, "/xdg"),
        ("linux", {}, "/me/.local/share"),
    ],
)
def test_where_state_is_kept(platform, environment, parent):
    assert data_folder(platform, environment, Path("/me")) == Path(parent, "isthmus-bundles")


def test_an_update_keeps_what_agents_wrote_and_restores_the_rules(tmp_path, monkeypatch):
    monkeypatch.setattr(Installation, "_install", lambda self: self._runtime.mkdir(parents=True, exist_ok=True))
    home = tmp_path / "own/home"

    def write(folder, files):
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)

    def install(version, files):
        write(tmp_path / version / "home", files)
        Installation(tmp_path / version, home.parent, version, "runtime").prepare()

    written = ["memory.json", "dropped.json", "prompt.md", "policy.yaml", "dropped.yaml"]
    install("1", dict.fromkeys([*written, "dropped.py"], "first"))
    write(home, dict.fromkeys(written, "written here"))
    install("2", {"memory.json": "first", "prompt.md": "second", "policy.yaml": "first"})
    assert {path.name: path.read_text() for path in home.iterdir()} == {
        "memory.json": "written here",
        "dropped.json": "written here",
        "prompt.md": "second",
        "policy.yaml": "first",
    }


def test_an_empty_field_sets_nothing_and_another_gateways_database_is_not_inherited():
    given = {
        "ISTHMUS_ANSWER_UNSET": "${user_config.UNSET}",
        "ISTHMUS_ANSWER_ON_WINDOWS": "${user_config.on_windows}",
        "ISTHMUS_ANSWER_BLANK": " ",
        "ISTHMUS_ANSWER_KEY": "a$b${c}",
        "ISTHMUS_DATABASE": "postgresql:///company",
        "LANG": "C",
    }
    assert with_answers(given) == {"KEY": "a$b${c}", "LANG": "C"}
