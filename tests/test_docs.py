"""The manual's examples. Pages whose commands need a remote, a browser or a database have tests of their own."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from isthmus.gateway.guard.marking import mark
from isthmus.home import write_starters
from isthmus.wiring.files import load_home
from tests.support.frameworks import OFFLINE, interpreter, model_variables
from tests.support.homes import Server
from tests.support.outside import slow_install

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def home_with_files_of(page, home):
    write_starters(home)
    for text in blocks(page, "yaml", "python"):
        if named := re.match(r"# ((?:cards|policies|tests)/\S+\.(?:yaml|py)|isthmus\.yaml)", text):
            (home / named[1]).write_text(text, encoding="utf-8")
        else:
            assert text not in blocks(page, "yaml"), f"A YAML block must start with its file's name:\n{text}"
    return home


def shell(script, folder, **variables):
    user = {name: str(folder / "user") for name in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")}
    env = {**os.environ, **user, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    env |= variables
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@each_page
def test_a_pages_files_make_a_sound_home(page, tmp_path):
    (tmp_path / "shop").mkdir()  # The reader's own project, beside the home.
    (tmp_path / "shop/shop.py").touch()
    (tmp_path / "shop/.venv").symlink_to(sys.prefix)
    assert load_home(home_with_files_of(page, tmp_path / "home")).catalog.warnings == ()


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:gateway|adapters|isthmus|tests|scripts)/[\w./]+)`", page.read_text(encoding="utf-8"))
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_architecture_names_every_folder():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    folders = [file.parent for top in ("gateway", "adapters") for file in (ROOT / top).glob("*/__init__.py")]
    assert [folder for folder in folders if f"`{folder.relative_to(ROOT).as_posix()}`" not in page] == []


def test_text_is_marked_as_the_guards_page_shows():
    assert blocks(ROOT / "docs/guards.md", "text") == [mark("Review this function.", "caller") + "\n"]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("commands", '"score": 95'),
        ("observability", "The chain holds: 2 records."),
        ("policies", "policies/interns.yaml:3"),
        ("python-agents", "100/100"),
        ("python-agents", '"shipped": true'),
    ],
)
def test_a_pages_commands_run(name, says, tmp_path):
    page = ROOT / "docs" / f"{name}.md"
    assert says in shell("".join(blocks(page, "sh")), home_with_files_of(page, tmp_path))


def test_the_backup_that_the_manual_shows_holds_the_tasks(tmp_path):
    page = ROOT / "docs/storage.md"
    _, _, backup, _ = blocks(page, "sh")
    shell(f"isthmus run code-review 'let x = 1;'\n{backup}", home_with_files_of(page, tmp_path))
    with closing(apsw.Connection(str(tmp_path / backup.split()[-1]))) as copy:
        assert copy.execute("SELECT state FROM tasks").fetchall() == [("completed",)]


def test_the_search_and_the_erasure_that_the_manual_shows_run(tmp_path):
    page = ROOT / "docs/storage.md"
    search, forget, *_ = blocks(page, "sh")
    search = re.sub(r" --since \S+", "", search)
    shell("isthmus run code-review 'let invoice = 2024-0042;'", home_with_files_of(page, tmp_path))
    assert "code-review" in shell(search, tmp_path)
    assert "code-review" not in shell(forget.replace("alice", "local") + search, tmp_path)


def test_the_readmes_commands_run(tmp_path):
    _, start, review, install, call, edit = blocks(PAGES[0], "sh")
    make_home = start.partition("isthmus add")[0]  # The next test runs the rest, which needs the framework.
    assert "90/100" in shell(make_home + review, tmp_path)
    home = tmp_path / "my-agents"
    shell(install, home, ANTHROPIC_API_KEY="dummy")
    [config] = (home / "user").rglob("claude_desktop_config.json")
    assert str(home) in json.loads(config.read_text())["mcpServers"]["isthmus"]["args"]
    with Server(home) as server:
        for _ in range(2):
            task = json.loads(shell(call.replace("http://127.0.0.1:8700", server.url), home))["result"]["task"]
            assert task["status"]["state"] == "TASK_STATE_COMPLETED"
            assert task["artifacts"][0]["parts"][0]["text"].startswith("# Code review: 95/100")
    assert "policies/frugal.yaml:3" in shell(edit, home_with_files_of(PAGES[0], home))


@slow_install
def test_the_readmes_agent_answers_under_the_cap(tmp_path, model):
    [source], start = blocks(PAGES[0], "python"), blocks(PAGES[0], "sh")[1]
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/shop.py").write_text(source, encoding="utf-8")
    (tmp_path / "shop/.venv").symlink_to(interpreter("pydantic-ai").parents[1])
    model.script("Send it back within 30 days.")
    offline = start.replace("shop.py:agent", f"shop.py:agent --pass-env {','.join(OFFLINE)}")
    assert "Send it back within 30 days." in shell(offline, tmp_path, **OFFLINE, **model_variables(model))
    home = tmp_path / "my-agents"
    assert json.loads(shell("isthmus spend --json", home))["total"]["cost_usd"] == pytest.approx(model.bill / 1e9)
    assert re.search(r"run.max_cost_usd +\$0.50", shell("isthmus explain shop", home))


def test_the_upgrade_pages_backup_and_check_run(tmp_path):
    page = (ROOT / "docs/upgrading.md").read_text(encoding="utf-8")
    backup, _, check, _ = re.findall(r"```sh\n +(.*)\n", page)
    write_starters(tmp_path)
    assert "is fine" in shell(f"isthmus token create me\n{backup}\n{check}", tmp_path)
    assert (tmp_path / backup.split()[-1]).exists()
