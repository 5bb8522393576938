"""A real MCP server for tests, on the SDK: over stdio or HTTP, in the "old" era (a handshake) or the "new" one.

    with McpRemote(tmp_path / "remote", transport="http", revision="old") as remote:     # stdio: the gateway starts it
        cards = {"tools": remote.card(), "echo": remote.card(expose=["echo"])}      # one tool, so text reaches it
        ...
        remote.release("a")                       # lets `work` with text "a" finish
        remote.events("canceled")                 # [{"event": "canceled", "tool": "work", "text": "a", "pid": ...}]

Events are `up` (a process began), and for each call `called` (with `arguments` and `meta`), then perhaps `canceled`.
With `token=`, HTTP wants that Bearer token. `stop()` and `start()` restart an HTTP server on the same port.
With `resumable=True`, its events have ids, so that a client tries to resume a broken stream.
`turn_away(seconds)` makes its next answer a 429, and `/moved?URL` redirects.

    echo(text)                 the text
    mirror(...)                its arguments, as structured content and as JSON text
    content(blocks, ...)       those MCP content blocks, with `structured` and `error` if given
    media()                    text, an image (PNG), audio, a text file, a binary file, a link, and data (DATA)
    progress(text)             reports "step 1" to "step 3", then gives the text
    ask(text, schema?, times?) asks the text (by default for a `name`); gives "Hello, NAME", and the replies as data
    sign_in(text, error?)      asks for LINK to be visited, by a question or (old revision) by an error the first time
    fail(text)                 `isError` with the text
    work(text)                 reports "working", waits for `release(text)`, then gives "released TEXT"
    big(size), surroundings(), grow(text), crash(), refuse(text), complain(text): see `Tools`
"""

import argparse
import asyncio
import base64
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
BINARY = bytes(range(256))
DATA = {"small": 42, "big": 2**53 + 1, "half": 0.5, "nothing": None}
LINK = "https://login.example.com/start"
NAME_FORM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
PAGE = 5


class McpRemote:
    def __init__(self, folder, transport="stdio", revision="new", token=None, resumable=False):
        self.folder, self.transport, self.revision, self.port = Path(folder), transport, revision, 0
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = [sys.executable, "-P", __file__, str(self.folder), "--revision", revision]
        self.command += ["--resumable"] if resumable else []
        self._token, self._process = token, None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def card(self, **keys):
        where = {"command": self.command} if self.transport == "stdio" else {"url": self.url}
        return {"kind": "mcp", "description": "Tools for tests.", **where, **keys}

    def release(self, text):
        _gate(self.folder, text).touch()

    def turn_away(self, seconds):
        (self.folder / "busy").write_text(str(seconds))

    def events(self, event, **fields):
        path = self.folder / "events"
        seen = [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
        return [entry for entry in seen if entry.items() >= {"event": event, **fields}.items()]

    def start(self):
        if self.transport == "http":
            before, deadline = len(self.events("up")), time.monotonic() + 90
            token = ["--token", self._token] if self._token else []
            self._process = subprocess.Popen([*self.command, "--port", str(self.port), *token])
            while len(ups := self.events("up")) == before:
                assert self._process.poll() is None and time.monotonic() < deadline, "the server did not start"
                time.sleep(0.03)
            self.port = ups[-1]["port"]
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


def _gate(folder, text):
    return folder / f"released-{text.encode().hex()[:100]}"


def _record(folder, event, **fields):
    with (folder / "events").open("a") as events:
        events.write(json.dumps({"event": event, "pid": os.getpid(), **fields}) + "\n")


def _said(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


def _schema(required=(), **types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


def _text_schema(**types):
    return _schema(["text"], text="string", **types)


class Tools:
    def __init__(self, folder, revision, bus):
        self.folder, self.revision, self.bus = folder, revision, bus
        self.descriptions, self.sent_to_sign_in = {}, set()
        self.schemas = {
            **{name: _text_schema() for name in ("echo", "progress", "fail", "work", "refuse", "complain")},
            **{name: _schema() for name in ("mirror", "media", "surroundings", "crash")},
            "content": _schema(["blocks"], blocks="array", structured="object", error="boolean"),
            "ask": _text_schema(schema="object", times="integer"),
            "sign_in": _text_schema(error="boolean"),
            "big": _schema(["size"], size="integer"),
            "grow": _text_schema(description="string"),
        }

    async def list(self, context, params):
        import mcp_types as types

        start = int(params.cursor) if params and params.cursor else 0
        tools = [
            types.Tool(name=name, description=self.descriptions.get(name, f"The {name} tool."), input_schema=schema)
            for name, schema in self.schemas.items()
        ]
        following = str(start + PAGE) if start + PAGE < len(tools) else None
        return types.ListToolsResult(tools=tools[start : start + PAGE], next_cursor=following)

    async def call(self, context, params):
        import mcp_types as types

        arguments = params.arguments or {}
        about = {"tool": params.name, "text": arguments.get("text")}
        _record(self.folder, "called", **about, arguments=arguments, meta=(context.params or {}).get("_meta"))
        try:
            result = await getattr(self, params.name, self.echo)(context, params, **arguments)
        except asyncio.CancelledError:
            _record(self.folder, "canceled", **about)
            raise
        return (types.CallToolResult if "content" in result else types.InputRequiredResult).model_validate(result)

    async def echo(self, context, params, text):
        return _said(text)

    async def mirror(self, context, params, /, **arguments):
        return _said(json.dumps(arguments), structuredContent=arguments)

    async def content(self, context, params, blocks, structured=None, error=False):
        return {"content": blocks, "structuredContent": structured, "isError": error}

    async def media(self, context, params):
        png, binary = base64.b64encode(PNG).decode(), base64.b64encode(BINARY).decode()
        blocks = [
            {"type": "text", "text": "Here they are."},
            {"type": "image", "data": png, "mimeType": "image/png"},
            {"type": "audio", "data": binary, "mimeType": "audio/wav"},
            {"type": "resource", "resource": {"uri": "test://files/notes.txt", "text": "héllo"}},
            {"type": "resource", "resource": {"uri": "test://files/all.bin", "blob": binary}},
            {"type": "resource_link", "uri": "https://files.example.com/report.pdf", "name": "report.pdf"},
        ]
        return {"content": blocks, "structuredContent": DATA}

    async def progress(self, context, params, text):
        for step in (1, 2, 3):
            await context.session.report_progress(step, 3, text if len(text) > 1000 else f"step {step}")
            await asyncio.sleep(0.02)
        return _said(text)

    async def ask(self, context, params, text, schema=NAME_FORM, times=1):
        if self.revision == "old":
            replies = [await context.session.elicit_form(text, schema, context.request_id) for _ in range(times)]
            replies = [reply.model_dump(exclude_none=True) for reply in replies]
        else:
            replies = json.loads(params.request_state or "[]")
            replies += [reply.model_dump(exclude_none=True) for reply in (params.input_responses or {}).values()]
            if len(replies) < times:
                return self._input_required({"message": text, "requestedSchema": schema}, json.dumps(replies))
        name = replies[-1].get("content", {}).get("name")
        return _said(f"Hello, {name}" if name else replies[-1]["action"], structuredContent={"replies": replies})

    async def sign_in(self, context, params, text, error=False):
        import mcp_types as types
        from mcp.shared.exceptions import UrlElicitationRequiredError

        if error:
            if text in self.sent_to_sign_in:
                return _said("accept")
            self.sent_to_sign_in.add(text)
            raise UrlElicitationRequiredError(
                [types.ElicitRequestURLParams(message=text, url=LINK, elicitation_id="1")]
            )
        if self.revision == "old":
            return _said((await context.session.elicit_url(text, LINK, "1", context.request_id)).action)
        if params.input_responses:
            return _said(params.input_responses["it"].action)
        return self._input_required({"mode": "url", "message": text, "url": LINK}, None)

    def _input_required(self, question, state):
        return {"inputRequests": {"it": {"method": "elicitation/create", "params": question}}, "requestState": state}

    async def fail(self, context, params, text):
        return _said(text, isError=True)

    async def work(self, context, params, text):
        await context.session.report_progress(0, None, "working")
        while not _gate(self.folder, text).exists():
            await asyncio.sleep(0.02)
        return _said(f"released {text}")

    async def big(self, context, params, size):
        """That many characters."""
        return _said(("lorem ipsum " * (size // 12 + 1))[:size])

    async def surroundings(self, context, params):
        """Its process, folder and environment."""
        return _said("Here.", structuredContent={"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})

    async def grow(self, context, params, text, description="A new tool."):
        """Adds an echoing tool of that name, and announces it."""
        from mcp.server.subscriptions import ToolsListChanged

        self.schemas[text], self.descriptions[text] = _text_schema(), description
        await (
            context.session.send_tool_list_changed() if self.revision == "old" else self.bus.publish(ToolsListChanged())
        )
        return _said("Grown.")

    async def crash(self, context, params):
        """Ends the process, with code 3."""
        os._exit(3)

    async def refuse(self, context, params, text):
        """A protocol error."""
        from mcp.shared.exceptions import MCPError

        raise MCPError(code=-32602, message=text)

    async def complain(self, context, params, text):
        """Writes the text to stderr."""
        print(text, file=sys.stderr, flush=True)
        return _said("Done.")


async def _serve_stdio(server, options):
    from mcp.server import NotificationOptions
    from mcp.server.runner import serve_dual_era_loop, serve_loop
    from mcp.server.stdio import stdio_server

    serve = serve_loop if options.revision == "old" else serve_dual_era_loop
    initial = server.create_initialization_options(NotificationOptions(tools_changed=True))
    async with stdio_server() as streams:
        _record(options.folder, "up")
        await serve(server, *streams, lifespan_state=None, init_options=initial)


async def _serve_http(server, options):
    import uvicorn
    from mcp.server.streamable_http import EventStore
    from starlette.responses import PlainTextResponse, RedirectResponse

    class Numbering(EventStore):
        async def store_event(self, stream_id, message):
            return str(time.monotonic_ns())

        async def replay_events_after(self, last_event_id, send_callback):
            return None

    resuming = {"event_store": Numbering(), "retry_interval": 10} if options.resumable else {}
    inner = server.streamable_http_app(max_request_body_size=64 << 20, **resuming)

    async def app(scope, receive, send):
        headers, answer = dict(scope.get("headers", ())), inner
        if scope["type"] == "http":
            if options.token and headers.get(b"authorization") != f"Bearer {options.token}".encode():
                answer = PlainTextResponse("Who are you?", 401)
            elif (busy := options.folder / "busy").exists() and scope["method"] == "POST":
                answer = PlainTextResponse("Later.", 429, {"Retry-After": busy.read_text()})
                busy.unlink()
            elif scope["path"] == "/moved":
                answer = RedirectResponse(scope["query_string"].decode(), 307)
            elif options.revision == "old" and headers.get(b"mcp-protocol-version", b"") >= b"2026":
                answer = PlainTextResponse("No such version.", 400)
        await answer(scope, receive, send)

    with socket.create_server(("127.0.0.1", options.port)) as listener:
        _record(options.folder, "up", port=listener.getsockname()[1])
        await uvicorn.Server(uvicorn.Config(app, log_level="critical", interface="asgi3")).serve([listener])


def main():
    from mcp.server import Server
    from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler

    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--revision", choices=["old", "new"])
    parser.add_argument("--port", type=int)
    parser.add_argument("--token")
    parser.add_argument("--resumable", action="store_true")
    options = parser.parse_args()
    tools = Tools(options.folder, options.revision, bus := InMemorySubscriptionBus())
    server = Server(
        "test-remote",
        version="1.2.3",
        instructions="Tools for tests.",
        on_list_tools=tools.list,
        on_call_tool=tools.call,
        on_subscriptions_listen=ListenHandler(bus),
    )
    asyncio.run((_serve_stdio if options.port is None else _serve_http)(server, options))


if __name__ == "__main__":
    main()
