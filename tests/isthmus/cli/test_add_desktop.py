import json
import sys

import pytest
from typer import Typer
from typer.testing import CliRunner

from isthmus.adding.secrecy import is_plain, is_secret
from isthmus.cli import add
from isthmus.wiring.files import load_home
from tests.support.homes import isthmus, python_card, write_home
from tests.support.mcp_remote import McpRemote

KEY = "q7Zp3Lm9Xc2Vb8Nk4Rt6"
FILES = {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem@2025.8.21", "/Users/me/My Files"]}
URL = "https://tools.invalid/mcp"


class Desktop:
    def __init__(self, folder):
        self.home, self.file = write_home(folder / "home"), folder / "claude_desktop_config.json"

    def add(self, servers=None, code=0):
        if servers is not None:
            self.file.write_text(json.dumps({"mcpServers": servers}))
        add.register(app := Typer())
        done = CliRunner().invoke(app, ["add", "desktop", "--config", str(self.file), "--home", str(self.home)])
        assert done.exit_code == code, (done.output, done.exception)
        return done.output

    @property
    def cards(self):
        return load_home(self.home).catalog.cards

    @property
    def texts(self):
        return {path.name: path.read_text(encoding="utf-8") for path in (self.home / "cards").iterdir()}


@pytest.fixture
def desktop(tmp_path):
    return Desktop(tmp_path)


def remote(*arguments, **env):
    return {"command": "npx", "args": ["-y", "mcp-remote@latest", *arguments], "env": env}


def test_a_server_becomes_a_card_with_its_plain_settings_and_the_names_of_its_secrets(desktop):
    env = {"LOG_LEVEL": "debug", "PORT": 8080, "QUIET": True, "UNSET": None, "GITHUB_PAT": "hunter2"}
    said = desktop.add({"My Files": {**FILES, "env": env}})
    card = desktop.cards["my-files"]
    assert (card.file, card.command) == ("cards/my-files.yaml", ("npx", *FILES["args"]))
    assert card.env == {"LOG_LEVEL": "debug", "PORT": "8080", "QUIET": "true"}
    assert {"PATH", "HOME", "GITHUB_PAT"} <= set(card.pass_env)
    assert 'GITHUB_PAT  "My Files": env.GITHUB_PAT' in said


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "x", "env": {"ODD": "hunter2"}},
        {"command": "x", "env": {"OPENAPI_MCP_HEADERS": '{"Authorization": "Bearer hunter2"}'}},
        {"command": "x", "env": {"DATABASE_URI": "postgresql://me:hunter2@db/x"}},
        {"command": "x", "env": {"aRatherLongAndMixedApiKey": "hunter2"}},
        {"command": "x", "args": ["--api-key", "hunter2"]},
        {"command": "x", "args": ["--accessToken=hunter2"]},
        {"command": "x", "args": [KEY]},
        {"command": "x", "args": [f"{KEY}=="]},
        {"command": "x", "args": ["postgresql://me:hunter2@db/x"]},
        {"command": "x", "args": ["Server=db;User Id=me;Password=hunter2"]},
        {"command": "x", "args": ["--config", '{"notionApiKey": "hunter2"}']},
        {"command": "x", "args": ["-p", "hunter2"], "env": {"PASSWORD": "hunter2"}},
        {"command": "env", "args": ["API_KEY=hunter2", "x"]},
        {"command": "bash", "args": ["-c", "cd /srv && x --token hunter2"]},
        {"command": "bash", "args": ["-c", "/srv/x --token hunter2"]},
        {"command": "x --password hunter2"},
        {"command": "docker", "args": ["run", "-i", "-e", "ODD=hunter2", "image"]},
        {"command": "docker", "args": ["run", "-i", "--env=DB_PASS=hunter2", "image"]},
        {"url": URL, "headers": {"Authorization": "Basic hunter2", "X-Odd": KEY}},
        remote(f"{URL}?api_key=hunter2"),
        remote(f"https://tools.invalid/s/{KEY}/sse"),
        remote(URL, "--header", "X-API-Key: hunter2", "--resource", "other"),
    ],
)
def test_a_secret_is_neither_written_nor_printed(desktop, entry):
    said = desktop.add({"one": entry})
    for secret in ("hunter2", KEY):
        assert secret not in said + desktop.texts["one.yaml"]
    assert "Set these variables" in said


@pytest.mark.parametrize(
    "word",
    [
        "@modelcontextprotocol/server-sequential-thinking",
        "awslabs.aws-documentation-mcp-server@latest",
        "ghcr.io/github/github-mcp-server:v0.5.0",
        f"mcp/time@sha256:{'a1' * 32}",
        "git+https://example.com/a/b.git@0f3a9c1d2e4b",
        "C:\\Users\\me\\OneDrive2024Backup\\keys",
        "postgresql://localhost/mydb",
        "type=bind,src=/Users/me/Desktop,dst=/projects/Desktop",
        "https://mcp.example.com/v1/sse?toolsets=issues",
        "mcp/keycloak:latest",
        "mcp-auth:latest",
    ],
)
def test_ordinary_arguments_are_not_taken_for_secrets(word):
    assert not is_secret("", word)


def test_ordinary_settings_are_not_taken_for_secrets():
    settings = {"AWS_REGION": "us-east-1", "MAX_TOKENS": "4096", "USE_AUTH": "false", "TZ": "Europe/Paris"}
    settings |= {"KEY_FILE": "/etc/key.pem", "BASE_URL": "http://localhost:8080/v1", "LEVEL": "ERROR", "EMPTY": ""}
    assert [name for name, value in settings.items() if not is_plain(name, value)] == []


def test_mcp_remote_gives_way_to_the_url_and_its_headers(desktop):
    headers = ["--header", "Authorization: Bearer ${TOKEN}", "--header", "X-Team:blue", "--header", "X-Key:${OTHER}"]
    windows = {"command": "cmd", "args": ["/c", "npx.cmd", "mcp-remote", URL, "--transport", "sse-only"]}
    kept = remote(URL, "--static-oauth-client-info", "@/etc/client.json")
    said = desktop.add({"a": remote(URL, *headers, TOKEN=KEY, OTHER=KEY), "b": windows, "c": kept})
    a, b, c = (desktop.cards[name] for name in "abc")
    assert (a.url, a.token_env, a.headers, a.headers_env) == (URL, "TOKEN", {"X-Team": "blue"}, {"X-Key": "OTHER"})
    assert b.url == URL and said.count("grant: user") == 1
    assert c.command == ("npx", *kept["args"])
    installed = isthmus(desktop.home, "install", "claude-desktop", "--config", desktop.file).stdout
    assert "--env OTHER" in installed and "X-Key" not in installed


def test_names_are_made_to_fit_and_take_no_other_cards_place(desktop):
    write_home(desktop.home, {"notes": python_card("echo")})
    before = desktop.texts["notes.yaml"]
    names = [
        "My Files",
        "my_files",
        "文件",
        "Файлы",
        "Café",
        "../up",
        "notes",
        "x" * 99,
        "",
        'a"\nkind: python',
        "task",
    ]
    desktop.add({name: {"command": "x", "args": [str(at)]} for at, name in enumerate(names)})
    assert len(desktop.cards) == len(names) + 1 and desktop.texts["notes.yaml"] == before
    assert {"my-files", "my-files-2", "cafe", "up", "notes-2"} <= set(desktop.cards)
    assert "The tools of 文件." in [card.description for card in desktop.cards.values()]
    texts = desktop.texts
    assert desktop.add().count("has a card already") == len(names) and desktop.texts == texts


def test_a_second_run_keeps_edits_and_adds_what_is_new(desktop):
    first = {**FILES, "env": {"API_KEY": "one"}}
    write_home(desktop.home, {"by-hand": {"kind": "mcp", "description": "Mine.", "url": URL}})
    desktop.add({"old": first, "By Hand": remote(URL)})
    edited = desktop.texts["old.yaml"] + "expose: [read_file]\n"
    (desktop.home / "cards/old.yaml").unlink()
    write_home(desktop.home, {"renamed": edited})
    said = desktop.add({"new": {**FILES, "env": {"API_KEY": "two"}}, "same": first, "old": first})
    assert set(desktop.cards) == {"by-hand", "renamed", "new", "same"} and desktop.texts["renamed.yaml"] == edited
    assert "NEW_API_KEY" in desktop.cards["new"].pass_env and "API_KEY" in desktop.cards["same"].pass_env
    assert "--env NEW_API_KEY --env API_KEY" in said


def test_isthmus_itself_and_bad_entries_cost_only_themselves(desktop):
    assert isthmus(desktop.home, "install", "claude-desktop", "--config", desktop.file).returncode == 0
    own = json.loads(desktop.file.read_text())["mcpServers"]["isthmus"]
    left_out = {
        "isthmus": own,
        "renamed": own,
        "by-uv": {"command": "uvx", "args": ["isthmus@latest", "mcp"]},
        "off": {**FILES, "disabled": True},
        "null": None,
        "empty": {},
        "args": {"command": "x", "args": "-y"},
        "nested": {"command": "x", "env": {"A": {"B": "hunter2"}}},
        "nul": {"command": "x", "args": ["\0"]},
        "socket": {"url": "ws://tools.invalid"},
        "keyed": {"url": f"{URL}?token=hunter2"},
        "user": {"url": "https://me:hunter2@tools.invalid/"},
    }
    said = desktop.add({**left_out, "good": {"command": "x", "args": ["/src/isthmus"]}})
    assert set(desktop.cards) == {"good"} and "hunter2" not in said
    assert all(f'Left out "{name}"' in said for name in left_out)
    desktop.add({"null": None}, code=1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_is_read_and_left_alone(desktop, encoding):
    saved = '{"mcpServers": {\r\n"Café": {"command": "old"},\r\n"Café": {"command": "x"}}}'.encode(encoding)
    desktop.file.write_bytes(saved)
    desktop.add()
    assert desktop.cards["cafe"].command == ("x",) and desktop.file.read_bytes() == saved


def test_a_file_that_cannot_be_used_says_why(desktop):
    assert "Name the file with --config" in desktop.add(code=2)
    for text, code, words in [("", 0, "no server"), ('{"mcpServers": {\n,}}', 2, "line 2"), ("[]", 2, "JSON object")]:
        desktop.file.write_text(text)
        assert words in desktop.add(code=code)


@pytest.mark.skipif(sys.platform == "win32", reason="needs sh")
def test_each_server_is_started_with_its_own_secrets_and_its_words_as_they_were(desktop, tmp_path):
    server, script = McpRemote(tmp_path / "remote").command, tmp_path / "server.py"
    script.write_text(
        "import json, os, runpy, sys\n"
        "json.dump([os.environ['API_KEY'], *sys.argv[2:]], open(sys.argv[1], 'w'))\n"
        f"sys.argv = {server[2:]!r}\nrunpy.run_path(sys.argv[0], run_name='__main__')"
    )
    odd, secret = "it's $HOME; `pwd` *", 'two "words" $x'

    def entry(name, key, *arguments):
        words = [str(script), str(tmp_path / name), *arguments]
        return {"command": sys.executable, "args": words, "env": {"API_KEY": key}}

    desktop.add({"a": entry("a", "one"), "b": entry("b", "two", odd, "--token", secret, f"--key={secret}")})
    env = {"API_KEY": "one", "B_API_KEY": "two", "B_TOKEN": secret, "B_KEY": secret}
    done = isthmus(desktop.home, "check", "--live", env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads((tmp_path / "a").read_text()) == ["one"]
    assert json.loads((tmp_path / "b").read_text()) == ["two", odd, "--token", secret, f"--key={secret}"]
