"""Every test points the user's folders at a temporary one."""

import asyncio
import json
import os
import re
import shlex
import stat
import sys
from pathlib import Path

import pytest

from isthmus.client_config import ClientConfig, Unusable, code_config, desktop_config
from tests.support.homes import Server, isthmus, python_card, write_home
from tests.support.mcp_clients import modern_request

pytestmark = pytest.mark.anyio

NAME = "claude_desktop_config.json"
DOCS = Path(__file__).parents[3] / "docs"
MODEL = {
    "kind": "claude",
    "description": "A model.",
    "model": "claude-sonnet-5-6",
    "system": "Hi.",
    "base_url": "http://127.0.0.1:9",
}


@pytest.fixture
def user(tmp_path, monkeypatch):
    folder = tmp_path / "user"
    folder.mkdir()
    for name in ("HOME", "USERPROFILE", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(name, str(folder))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(folder / name))
    return folder


@pytest.fixture
def home(tmp_path, user):
    return write_home(tmp_path / "my hôme", {"echo": python_card("echo")})


def installed(home, *arguments, **options):
    done = isthmus(home, "install", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def entry_in(path):
    return json.loads(path.read_bytes())["mcpServers"]["isthmus"]


async def called(entry):
    """As Claude Desktop starts a server: from `/`, with only the entry's own variables."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        entry["command"], *entry["args"], cwd="/", env=entry.get("env", {}), stdin=pipe, stdout=pipe
    )
    try:
        request, _ = modern_request("tools/call", {"name": "echo", "arguments": {"message": "hello"}})
        process.stdin.write(json.dumps(request).encode() + b"\n")
        return json.loads(await process.stdout.readline())["result"]["structuredContent"]["text"]
    finally:
        await process.communicate(b"")


def test_each_systems_file_is_found(tmp_path):
    assert desktop_config("darwin", {}, tmp_path) == tmp_path / "Library/Application Support/Claude" / NAME
    assert desktop_config("linux", {}, tmp_path) == tmp_path / ".config/Claude" / NAME
    assert desktop_config("linux", {"XDG_CONFIG_HOME": "/x"}, tmp_path) == Path("/x/Claude", NAME)
    assert code_config({}, tmp_path) == tmp_path / ".claude.json"
    windows = {"APPDATA": str(tmp_path / "roaming"), "LOCALAPPDATA": str(tmp_path / "local")}
    plain = tmp_path / "roaming/Claude" / NAME
    packaged = tmp_path / "local/Packages/Claude_abc/LocalCache/Roaming/Claude" / NAME
    assert desktop_config("win32", windows, tmp_path) == plain
    packaged.parent.mkdir(parents=True)
    assert desktop_config("win32", windows, tmp_path) == packaged
    plain.parent.mkdir(parents=True)
    plain.touch()
    assert desktop_config("win32", windows, tmp_path) == plain
    packaged.touch()
    assert desktop_config("win32", windows, tmp_path) == packaged


async def test_the_entry_works_twice_at_once_from_the_root_with_no_environment(home, user):
    installed(home, "claude-desktop")
    entry = entry_in(desktop_config(sys.platform, os.environ, user))
    assert entry["command"] == sys.executable
    assert await asyncio.gather(called(entry), called(entry)) == ["hello", "hello"]


async def test_an_entry_for_a_running_gateway_relays_with_the_copied_token(home, user):
    config = user / NAME
    with Server(home) as server:
        arguments = ("claude-desktop", "--config", config, "--url", server.url)
        assert "--env ISTHMUS_TOKEN" in installed(home, *arguments, env={"ISTHMUS_TOKEN": server.token()})
        assert server.token() not in config.read_text()
        said = installed(home, *arguments, "--env", "ISTHMUS_TOKEN", env={"ISTHMUS_TOKEN": server.token()})
        assert "ISTHMUS_TOKEN" not in said
        assert server.token() not in said
        assert await called(entry_in(config)) == "hello"


def test_all_else_is_kept_and_backed_up_and_a_second_run_changes_nothing(home, user):
    ours = {"command": "old", "args": [], "env": {"MINE": "1"}, "timeout": 5}
    before = {"theme": "暗", "id": 2**63, "half": "\ud83d", "mcpServers": {"other": {"command": "x"}, "isthmus": ours}}
    (config := user / NAME).write_text(json.dumps(before))
    config.chmod(0o644)
    installed(home, "claude-desktop", "--config", config)
    after = json.loads(config.read_bytes())
    entry = after["mcpServers"]["isthmus"]
    assert (entry["args"][-1], entry["env"], entry["timeout"]) == (str(home), {"MINE": "1"}, 5)
    after["mcpServers"]["isthmus"] = ours
    assert after == before
    assert stat.S_IMODE(config.stat().st_mode) == 0o644
    assert "up to date" in installed(home, "claude-desktop", "--config", config)
    assert sorted(path.name for path in user.iterdir()) == [NAME, f"{NAME}.backup-1"]
    assert (user / f"{NAME}.backup-1").read_text() == json.dumps(before)


def test_a_key_is_named_and_copied_only_when_asked_for(home, user):
    write_home(home, {"model": MODEL, "tools": {"kind": "mcp", "description": "Tools.", "command": [sys.executable]}})
    (config := user / NAME).write_text("{}")
    arguments, key = ("claude-desktop", "--config", config), {"ANTHROPIC_API_KEY": "dummy-key"}
    assert "--env ANTHROPIC_API_KEY --env PATH" in installed(home, *arguments, env=key)
    assert "env" not in entry_in(config)
    assert "dummy-key" not in installed(home, *arguments, "--env", "ANTHROPIC_API_KEY", env=key)
    assert entry_in(config)["env"] == key
    assert stat.S_IMODE(config.stat().st_mode) == 0o600
    for wrong, cause in (("UNSET_NAME", "is not set"), ("KEY=dummy-key", "takes only a name")):
        done = isthmus(home, "install", *arguments, "--env", wrong)
        assert (done.returncode, cause in done.stderr, "dummy-key" in done.stderr) == (2, True, False)


def test_a_file_that_cannot_be_parsed_is_left_untouched(home, user):
    (config := user / NAME).write_text(broken := '{\n"mcpServers": {},\n}')
    done = isthmus(home, "install", "claude-desktop", "--config", config)
    assert (done.returncode, config.read_text(), os.listdir(user)) == (2, broken, [NAME])
    assert re.search(r"not valid JSON at line [23]", done.stderr)


@pytest.mark.parametrize(
    "saved",
    [
        b"[]",
        b'{"mcpServers": []}',
        b'{"a": 1, "a": 2}',
        b'{"a": "\xe9"}',
        b'{"a": 1e999}',
        b'{"mcpServers": {"isthmus": {"env": 1}}}',
    ],
)
def test_a_file_that_would_lose_something_is_refused(tmp_path, saved):
    (tmp_path / NAME).write_bytes(saved)
    with pytest.raises(Unusable):
        ClientConfig(tmp_path / NAME)


@pytest.mark.parametrize("text", ["", " \r\n", '{"mcpServers": null}\r\n'])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_empty_and_marked_files_are_read_through_a_link_and_written_plain(tmp_path, text, encoding):
    (tmp_path / "real").write_bytes(text.encode(encoding))
    (tmp_path / NAME).symlink_to(tmp_path / "real")
    config = ClientConfig(tmp_path / NAME)
    config.entry["command"] = "x"
    config.save(private=False)
    assert (tmp_path / NAME).is_symlink()
    assert json.loads((tmp_path / "real").read_text("utf-8")) == {"mcpServers": {"isthmus": {"command": "x"}}}


def test_the_commands_in_the_manual_work(home, user):
    page = (DOCS / "claude-desktop.md").read_text(encoding="utf-8")
    commands = re.findall(r"^isthmus install (.*)$", page, re.MULTILINE)
    assert len(commands) >= 4
    for command in commands:
        installed(home, *shlex.split(command), env={"ANTHROPIC_API_KEY": "dummy-key", "ISTHMUS_TOKEN": "dummy-token"})
    assert entry_in(user / ".claude.json")["type"] == "stdio"
    assert entry_in(desktop_config(sys.platform, os.environ, user))["args"][-1] == "https://agents.example.com/mcp"


def test_the_variables_that_reach_postgresql_are_named_when_the_home_uses_it(home, tmp_path):
    arguments, env = ("claude-desktop", "--config", tmp_path / NAME), {"PGPASSWORD": "horse", "PGSSLMODE": "require"}
    assert "PGPASSWORD" not in installed(home, *arguments, env=env)
    write_home(home, settings={"database": "postgresql://me@127.0.0.1:9/isthmus"})
    assert "--env PGPASSWORD --env PGSSLMODE" in installed(home, *arguments, env=env)


def test_an_entry_that_served_another_home_says_so(home, user):
    (config := user / NAME).write_text(json.dumps({"mcpServers": {"isthmus": {"args": ["mcp", "--home", "/old"]}}}))
    assert "no longer serves /old." in isthmus(home, "install", "claude-desktop", "--config", config).stderr
