"""docs/tutorial.md, followed from its own blocks. The MCP SDK's client is Claude Desktop, and the model is scripted."""

import html
import json
import os
import re
import subprocess
import sys
from collections import deque
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.support.console import Visitor, words
from tests.support.homes import Server
from tests.support.mcp_clients import soon

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"
DRAFT = "From 1 March the library is open on Sundays, 10:00 to 16:00."

pytestmark = pytest.mark.anyio


class Reader:
    """Takes the page's blocks in order, in one terminal that keeps its folder and its key from step to step."""

    def __init__(self, folder, model):
        found = re.findall(r"^```(\w+)\n(.*?)^```$|^> ([^\n]*)", PAGE.read_text(encoding="utf-8"), re.S | re.M)
        self.blocks = deque((language or "chat", text or chat) for language, text, chat in found)
        self.folder, self._key, self._state = folder, model.key, folder / "terminal"
        self.env = {name: str(folder / "user") for name in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")}
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env["ANTHROPIC_BASE_URL"] = model.url

    def take(self, language):
        found, text = self.blocks.popleft()
        assert found == language, text
        return text.strip()

    def types(self, options=""):
        commands = self.take("sh").replace("YOUR_KEY", self._key)
        script = f'{commands} {options}\nprintf "%s\\n%s" "$PWD" "$ANTHROPIC_API_KEY" > "{self._state}"'
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.folder,
            env=self.env,
            input="",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout
        folder, key = self._state.read_text().split("\n")
        self.folder = Path(folder)
        self.env |= {"ANTHROPIC_API_KEY": key} if key else {}
        return done.stdout

    def saves(self):
        text = self.take("yaml")
        (self.folder / text.splitlines()[0].removeprefix("# ")).write_text(f"{text}\n", encoding="utf-8")

    def asks(self):
        """The tool and arguments that Claude would make of the next chat message."""
        tool, message = re.fullmatch(r"Use (\S+) for this: (.*)", self.take("chat")).groups()
        return tool, {"message": message}

    def sees(self, output):
        """The next block is in `output`, however it is spaced. Its `...` is any text."""
        shown = self.take("text")
        pattern = ".*".join(re.escape(" ".join(piece.split())) for piece in shown.split("..."))
        assert re.search(pattern, " ".join(output.split())), f"The page shows:\n{shown}\n\nIt was:\n{output}"


def text_of(result):
    return "\n".join(block.text for block in result.content)


def follow(browser, page, label):
    """The page that the first link with that label leads to."""
    links = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', page.text, re.S)
    return browser.get(html.unescape(next(href for href, text in links if words(text).startswith(label))))


def press(browser, page, label):
    """Sends the form that has that button, as a browser would."""
    for action, form in re.findall(r'<form [^>]*?action="([^"]*)"[^>]*>(.*?)</form>', page.text, re.S):
        if button := re.search(rf'<button [^>]*?name="(\w+)" value="(\w+)">{label}</button>', form):
            fields = [*re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', form), button.groups()]
            return browser.post(html.unescape(action), data={name: html.unescape(value) for name, value in fields})
    pytest.fail(f"There is no {label} button in: {words(page.text)}")


async def finished(desktop, result):
    while result.structured_content["state"] == "working":
        result = await desktop.call_tool("task_wait", {"task_id": result.structured_content["task_id"]})
    return result


def set_up(reader):
    """Steps 1 to 6. Returns the entry that Claude Desktop would start."""
    assert reader.take("sh") == "uv tool install ."  # The tests' own environment has the command already.
    reader.sees(reader.types())
    reader.sees(reader.types())
    for _ in ("writer", "editor", "announce"):
        reader.saves()
    reader.sees(reader.types())
    reader.saves()
    reader.sees(reader.types())
    # The one option that the page lacks keeps the team's calls on the model server.
    reader.sees(reader.types("--env ANTHROPIC_BASE_URL"))
    [config] = Path(reader.env["HOME"]).rglob("claude_desktop_config.json")
    return json.loads(config.read_text(encoding="utf-8"))["mcpServers"]["isthmus"]


async def test_the_tutorial_goes_as_it_says(tmp_path, model):
    reader = Reader(tmp_path, model)
    entry = set_up(reader)
    assert entry["env"] == {"ANTHROPIC_API_KEY": model.key, "ANTHROPIC_BASE_URL": model.url}
    model.script(DRAFT, "It is clear, and invents nothing.\nAPPROVED")

    with (tmp_path / "desktop.log").open("w+") as log:
        async with Client(stdio_client(StdioServerParameters(**entry, cwd="/"), errlog=log)) as desktop:
            tools = {tool.name for tool in (await desktop.list_tools()).tools}
            assert tools & {"announce", "writer", "editor"} == {"announce"}
            held = await desktop.call_tool(*reader.asks())
            reader.sees(text_of(held))
            assert model.requests == []

            assert reader.take("sh") == "isthmus serve"  # It is given a free port, since 8700 may be in use.
            with Server(reader.folder, env=reader.env) as server:
                token = await soon(lambda: re.search(r"only once:\s+(\S+)\n", server.log))
                reader.sees(server.log.replace(server.url, "http://127.0.0.1:8700"))
                with Visitor(server.url, token[1]) as browser:
                    requests = follow(browser, browser.get("/console"), "Approvals")
                    reader.sees(words(requests.text))
                    decided = press(browser, requests, "Approve")
                    reader.sees(words(decided.text))

                    reader.take("chat")
                    waited = await desktop.call_tool("task_wait", {"task_id": held.structured_content["task_id"]})
                    done = await finished(desktop, waited)
                    reader.sees(text_of(done))
                    assert DRAFT in text_of(done)
                    assert done.structured_content["cost_usd"] == pytest.approx(model.bill / 1e9, abs=1e-6)
                    reader.sees(words(follow(browser, follow(browser, decided, "Runs"), "announce").text))

            # The console has stopped, so the process that Desktop started is now on its own.
            reader.saves()
            await soon(lambda: "Reloaded 15 cards and 2 policies." in Path(log.name).read_text())
            reader.sees(text_of(await finished(desktop, await desktop.call_tool(*reader.asks()))))

    assert (len(model.requests), list(reader.blocks)) == (2, [])
