import os
import subprocess
import sys
from pathlib import Path

import pytest

from isthmus.gateway.home.loader import load_catalog
from isthmus.home import find_home, write_starters
from isthmus.wiring.kinds import card_classes

ROOT = Path(__file__).parents[2]


def test_the_option_comes_before_the_variable_and_that_before_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "cards").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ISTHMUS_HOME", "named")
    assert find_home(Path("given")) == Path.cwd() / "given"
    assert find_home(None) == Path.cwd() / "named"
    monkeypatch.setenv("ISTHMUS_HOME", "")
    assert find_home(None) == Path.cwd()


def test_the_starters_make_a_home_with_no_problems(tmp_path):
    outcome = write_starters(tmp_path / "new" / "home")
    assert all(written and path.is_file() for path, written in outcome)
    catalog = load_catalog(tmp_path / "new" / "home", card_classes())
    assert (catalog.warnings, "code-review" in catalog.cards) == ((), True)
    assert sorted(os.listdir(tmp_path / "new" / "home")) == ["cards", "isthmus.yaml", "policies", "tests"]


def test_starters_never_overwrite(tmp_path):
    write_starters(tmp_path)
    (tmp_path / "isthmus.yaml").write_text("# mine")
    (tmp_path / "policies/default.yaml").unlink()
    assert [path for path, written in write_starters(tmp_path) if written] == [tmp_path / "policies/default.yaml"]
    assert (tmp_path / "isthmus.yaml").read_text() == "# mine"


@pytest.mark.skipif(os.name == "nt", reason="the per-user folder cannot be moved by a variable")
def test_processes_that_start_together_each_see_a_whole_home(tmp_path):
    program = (
        "from isthmus.wiring.files import load_home\nfrom isthmus.home import find_home\n"
        "print(flush=True)\ninput()\ncatalog = load_home(find_home(None)).catalog\n"
        "print(len(catalog.cards), len(catalog.policies), catalog.settings.a2a.default_agent)"
    )
    env = {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=env, **pipes) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    starters = load_catalog(ROOT, card_classes())
    whole = f"{len(starters.cards)} {len(starters.policies)} code-review\n"
    assert [process.communicate()[0] for process in processes] == [whole] * 4
