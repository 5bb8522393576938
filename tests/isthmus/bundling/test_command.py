"""`isthmus bundle`, and the file that it writes."""

import os
import re
import sys

import pytest

from isthmus.bundling.archive import write_archive
from isthmus.bundling.contents import Label, title_of
from isthmus.home import write_starters
from tests.support.bundled_homes import AGENT, MODEL, OWN, REMOTE, SHAPED, home_of
from tests.support.bundles import bundled, contents
from tests.support.homes import isthmus
from tests.test_docs import ROOT, blocks, home_with_files_of, shell


def test_no_secret_state_or_trace_of_this_machine_is_in_the_archive(tmp_path):
    secrets = {"ANTHROPIC_API_KEY": "the-vendors-key", "CRM_TOKEN": "the-remotes-token", "OWN_SECRET": "the-agents-own"}
    private = [".env", "cards/.env", ".git/config", ".venv/pyvenv.cfg", "cards/__pycache__/own.pyc"]
    private += ["cards/data/" + name for name in (".env", "a.key", "credentials.json", "e/pyvenv.cfg", "e/lib.py")]
    private += ["cards/data/" + name for name in ("api_key.txt", "gmail-token.json", "client_secret_1.json", "a.log")]
    source = f"import os\nos.getenv('OWN_SECRET')\nFILES = ['data', '.env', '../.isthmus', '.', '..']\n{AGENT}"
    files = dict.fromkeys(private, "TOKEN=a-private-value") | {"cards/own.py": source, "cards/data/a.txt": "public"}
    cards = {"ask": MODEL | {"base_url": "http://127.0.0.1:9"}, "crm": REMOTE | {"token_env": "CRM_TOKEN"}, "own": OWN}
    home = home_of(tmp_path, cards, files)
    assert isthmus(home, "run", "review", "let remembered_by_the_store = 1;").returncode == 0
    assert isthmus(home, "backup", home / "cards/data/backup").returncode == 0
    (home / "cards/data/state").symlink_to(home / ".isthmus")
    index = {"UV_INDEX_URL": "https://mirror.example.com/simple", "PIP_INDEX_URL": "https://mirror.example.com/simple"}
    bundled(home, tmp_path / "team.mcpb", env=secrets | index)

    files = contents(tmp_path / "team.mcpb")
    assert {name.removeprefix("home/cards/") for name in files if name.startswith("home/")} == {
        *("review.yaml", "ask.yaml", "crm.yaml", "own.yaml", "own.py", "data/a.txt")
    }
    assert [name for name in files if re.search(r"(^|/)\.|__pycache__|\.lock$", name)] == []
    whole = b"".join(files.values())
    key = (home / ".isthmus/secret.key").read_text().strip()
    traces = [*secrets.values(), key, "a-private-value", "remembered_by_the_store", "mirror.example"]
    traces += [str(tmp_path), str(ROOT / "isthmus" / "bundling"), sys.executable]
    assert [each for each in traces if each.encode() in whole] == []
    assert b"://" not in files["pyproject.toml"]


def test_the_same_input_gives_the_same_bytes(tmp_path):
    for place, seed in (("one", "1"), ("two", "2")):
        write_starters(tmp_path / place)
        os.utime(tmp_path / place / "cards/analyst.yaml", (0, int(seed) * 10**9))
        bundled(tmp_path / place, tmp_path / place / "team.mcpb", env={"PYTHONHASHSEED": seed, "TZ": f"UTC+{seed}"})
    assert (tmp_path / "one/team.mcpb").read_bytes() == (tmp_path / "two/team.mcpb").read_bytes()


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    (tmp_path / "team.mcpb").write_text("old")
    with pytest.raises(UnicodeError):
        write_archive(tmp_path / "team.mcpb", {"a": b"written", "z\ud800": b""})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"team.mcpb": "old"}


def test_versions_of_a_bundle_share_a_name_and_others_do_not():
    def name(stem):
        return Label(title_of(stem)).name

    assert {name(stem) for stem in ("team", "Team", "team-v2", "team_1.4.0", "team 2027-01-31")} == {"isthmus-team"}
    others = ["team-1", "team-2", "team 2", "チーム", "팀", "../team", "a" * 40, "a" * 41, "1.2"]
    assert len({"isthmus-team", *map(name, others)}) == len(others) + 1
    assert all(re.fullmatch("[a-z0-9-]{,48}", name(stem)) for stem in others)


@pytest.mark.parametrize(
    ("arguments", "policy", "says"),
    [
        (["team.zip"], "", "must end in .mcpb"),
        (["team.mcpb", "--version", "1"], "", "three numbers"),
        (["team.mcpb", "--url", "https://me:pw@example.com"], "", "no password"),
        (["team.mcpb", "--include", "absent"], "", "there is no absent"),
        (["absent/team.mcpb"], "", "was not written"),
        (["team.mcpb"], f"# {SHAPED}", "policies/p.yaml holds a secret"),
        (["team.mcpb"], "nonsense: 1", "policies/p.yaml:2"),
    ],
)
def test_a_refusal_says_why_and_writes_nothing(arguments, policy, says, tmp_path):
    home = home_of(tmp_path, policies={"p": f"run: {{max_seconds: 5}}\n{policy}"})
    done = isthmus(home, "bundle", tmp_path / arguments[0], *arguments[1:])
    assert (done.returncode, says in done.stderr) == (2, True), done.stderr
    assert os.listdir(tmp_path) == ["home"]


def test_the_manuals_commands_run(tmp_path):
    page = ROOT / "docs/bundles.md"
    said = shell("".join(blocks(page, "sh")), home_with_files_of(page, tmp_path))
    assert re.sub(r"\d+", "N", blocks(page, "text")[0]) in re.sub(r"\d+", "N", said)
