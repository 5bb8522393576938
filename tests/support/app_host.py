"""A chat that shows MCP Apps: the extension's published host code in Chromium, joined to a real MCP client.

chat = await Chat.open(browser, client, "team")
calling = await chat.call(message="Begin.")
await expect(chat.view.get_by_role("article")).to_have_count(2)
"""

import asyncio
import json
import subprocess
from collections import defaultdict
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from mcp.client.extension import advertise

from tests.support.browser import PATIENCE
from tests.support.mcp_clients import connected
from tests.support.outside import node_environment, node_folder

APPS = {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}
PACKAGES = ("@modelcontextprotocol/ext-apps@2.2.0", "@modelcontextprotocol/client@2.6.0", "zod@4.6.7", "esbuild@0.28.2")
DEFAULT_CSP = (
    "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; media-src 'self' data:; connect-src 'none'"
)
CAPABILITIES = {
    **{name: {} for name in ("serverTools", "serverResources", "openLinks", "downloadFile")},
    **{name: {"text": {}} for name in ("updateModelContext", "message")},
    "viewState": {"maxBytes": 1000},
}
PAGE = '<body style="margin:0"><iframe sandbox="allow-scripts" style="display:block;width:100%;border:0"></iframe>'


def with_apps(server, *way, **options):
    """`connected`, as a client that declares the extension."""
    return connected(server, *way, extensions=[advertise(*each) for each in APPS.items()], **options)


def hasty(server):
    """For a client over HTTP whose calls, and polls, hardly wait."""
    return SimpleNamespace(url=server.url, headers=lambda *who: server.headers(*who) | {"Isthmus-Wait-Seconds": "0.2"})


async def view_call(client, tool, /, **arguments):
    result = await client.call_tool(f"task_view_{tool}", arguments)
    assert not result.is_error, result.content[0].text
    return json.loads(result.content[0].text)


def wire(result):
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


@cache
def host_script():
    folder = node_folder(*PACKAGES)
    source = Path(__file__).with_name("app_host.js").read_bytes()
    command = [folder / "node_modules/.bin/esbuild", "--bundle", "--minify", "--log-level=error"]
    return subprocess.check_output(command, input=source, cwd=folder, env=node_environment()).decode()


class Chat:
    """One view in a page of its own. Both are served from memory, and any other request is a complaint."""

    def __init__(self, page, client, tool):
        self.page, self.client, self.tool = page, client, tool
        self.view = page.frame_locator("iframe")
        self.calls, self.complaints = [], []
        self.told = defaultdict(list)
        """What the view asked of the host, by kind: `context`, `message`, `link`, `download` and `state`."""
        self.lose = lambda params: False
        """Says whether to lose the answer to a call, which the gateway has had."""
        self.passing = asyncio.Event()
        """While it is clear, the answers to polls are held up."""
        self.passing.set()
        self._open = set()

    @classmethod
    async def open(cls, browser, client, tool, capabilities=CAPABILITIES, width=720, **context):
        [listed] = [each for each in (await client.list_tools()).tools if each.name == tool]
        [resource] = (await client.read_resource(listed.meta["ui"]["resourceUri"])).contents
        page = await browser.new_page(viewport={"width": width, "height": 700})
        chat = cls(page, client, tool)
        page.set_default_timeout(PATIENCE)
        page.on("console", lambda message: message.type == "error" and chat.complaints.append(message.text))
        page.on("pageerror", lambda error: chat.complaints.append(str(error)))

        async def serve(route):
            if route.request.url == "https://view.test/":
                headers = {"Content-Security-Policy": DEFAULT_CSP}
                return await route.fulfill(body=resource.text, content_type="text/html", headers=headers)
            if route.request.url != "https://host.test/":
                chat.complaints.append(route.request.url)
            return await route.fulfill(body=PAGE, content_type="text/html")

        await page.route("**/*", serve)
        await page.expose_function("mcp", chat._pass_on)
        await page.expose_function("note", lambda kind, params: chat.told[kind].append(params))
        await page.goto("https://host.test/")
        await page.add_script_tag(content=host_script())
        context = {"theme": "light", "viewState": None, "toolInfo": {"tool": wire(listed)}, **context}
        await page.evaluate("given => mount(...given)", [capabilities, context])
        return chat

    async def _pass_on(self, method, params):
        self.calls.append(params)
        if method == "resources/read":
            return wire(await self.client.read_resource(params["uri"]))
        calling = asyncio.create_task(self.client.call_tool(params["name"], params["arguments"]))
        self._open.add(calling)
        await asyncio.wait([calling])
        if calling.cancelled():
            return {"content": []}
        if params["name"] == "task_view_poll":
            await self.passing.wait()
        if self.lose(params):
            raise ConnectionError("The answer was lost.")
        return wire(calling.result())

    def made(self, tool):
        return [each["arguments"] for each in self.calls if each.get("name") == tool]

    async def host(self, method, params):
        await self.page.evaluate("([method, params]) => bridge[method](params)", [method, params])

    async def call(self, **arguments):
        """Calls the tool as the model would, and returns at once with the asyncio task that gives its result."""

        async def finish():
            result = wire(await self.client.call_tool(self.tool, arguments))
            await self.host("sendToolResult", result)
            return result

        await self.host("sendToolInput", {"arguments": arguments})
        calling = asyncio.create_task(finish())
        self._open.add(calling)
        return calling

    async def replay(self, result, **arguments):
        """What a host does when a chat is reopened."""
        await self.host("sendToolInput", {"arguments": arguments})
        await self.host("sendToolResult", result)

    async def close(self):
        await self.host("teardownResource", {})
        for each in self._open:
            each.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)
        self.passing.set()
        await self.page.close()
        assert not self.complaints
