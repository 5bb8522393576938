"""An MCP server written by hand, which says whatever a test tells it to, valid or not. It speaks stdio or HTTP.

    server = Careless(tmp_path, pages={None: {"tools": [...]}}, style="pretty")
    with server.over("http") as card: ...

`pages` has the result of `tools/list` for each cursor. The tool `say` answers with its argument `raw` as the text of
the result, or with `whole` as the text of the message, in which ID stands for the id. `hang` blocks the whole program,
`stall` only this call and later ones, and `ignore` this one alone. `crash` exits.
Any other tool gives its arguments as data.
`style` is how messages are written: see STYLES. `on_probe` is "refuse", "refuse without id", "exit" or "answer".
"""

import json
import os
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue


def _with(text, **changes):
    return json.dumps({**json.loads(text), **changes})


STYLES = {
    "clean": lambda text: f"{text}\n",
    "bom": lambda text: f"\ufeff{text}\n",
    "crlf": lambda text: f"{text}\r\n",
    "logs": lambda text: f'Ready {{\n{{"level": 30, "id": 1}}\n{{"cut": "of\n{text}\ndone\n',
    "prefix": lambda text: f'\x1b[32m[INFO]\x1b[0m {{a}} {{"b" sending... {text} ok\n',
    "pretty": lambda text: json.dumps(json.loads(text), indent=2) + "\n",
    "no newline": lambda text: text,
    "batch": lambda text: f"[{text}]\n",
    "twice": lambda text: f"{text}{text}\n",
    "string ids": lambda text: _with(text, id=str(json.loads(text)["id"])) + "\n",
    "null error": lambda text: _with(text, error=json.loads(text).get("error"), jsonrpc=2) + "\n",
}
PLAIN_TOOLS = [
    {"name": name, "inputSchema": {"type": "object"}} for name in ("say", "mirror", "hang", "stall", "ignore", "crash")
]


class Careless:
    def __init__(self, folder, pages=None, style="clean", on_probe="refuse"):
        self.folder, self.style, self.on_probe = Path(folder), style, on_probe
        self.pages = dict(pages or {None: {"tools": PLAIN_TOOLS}})
        self.stalled = False

    @contextmanager
    def over(self, transport):
        """Gives a card. `transport` is "stdio", "sse" for HTTP+SSE, or the media type of the answers over HTTP."""
        card = {"kind": "mcp", "description": "A careless server."}
        if transport == "stdio":
            setup = json.dumps([str(self.folder), list(self.pages.items()), self.style, self.on_probe])
            yield {**card, "command": [sys.executable, "-I", "-S", __file__, setup.encode().hex()]}
            return
        with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as http:
            http.careless, http.media_type, http.events = self, transport, Queue()
            threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield {**card, "url": f"http://127.0.0.1:{http.server_port}/{'sse' if transport == 'sse' else 'mcp'}"}
            finally:
                http.events.put(None)
                http.shutdown()

    def requests(self, method):
        path = self.folder / "requests"
        seen = [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
        return [request for request in seen if request.get("method") == method]

    def answer(self, request):
        with (self.folder / "requests").open("a") as requests:
            requests.write(json.dumps({**request, "pid": os.getpid()}) + "\n")
        if "id" not in request or "method" not in request:
            return ""
        params = request.get("params", {})
        reply = {"jsonrpc": "2.0", "id": request["id"]}
        match request["method"], self.on_probe:
            case "server/discover", "exit":
                sys.exit(1)
            case "server/discover", "refuse without id":
                reply |= {"id": None, "error": "What is that?"}
            case "server/discover", "answer":
                cached = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
                reply["result"] = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **cached}
            case "initialize", _:
                reply["result"] = {"protocolVersion": "2025-06-18", "capabilities": {"tools": True}, "serverInfo": None}
            case "tools/list", _ if params.get("cursor") in self.pages:
                reply["result"] = self.pages[params.get("cursor")]
            case "tools/call", _:
                return self._call(reply, params["name"], params["arguments"])
            case _:
                reply["error"] = {"code": -32601, "message": "No such thing."}
        return STYLES[self.style](json.dumps(reply))

    def _call(self, reply, tool, arguments):
        if tool == "crash":
            os._exit(3)
        if tool == "hang":
            time.sleep(600)
        self.stalled |= tool == "stall"
        if self.stalled or tool == "ignore":
            return ""
        if tool == "say":
            whole = arguments.get("whole") or f'{{"jsonrpc": "2.0", "id": ID, "result": {arguments["raw"]}}}'
            return whole.replace("ID", str(reply["id"])) + "\n"
        return STYLES[self.style](json.dumps({**reply, "result": {"content": [], "structuredContent": arguments}}))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
        for event in iter(self.server.events.get, None):
            self.wfile.write(event.encode())

    def do_POST(self):
        text = self.server.careless.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if text and self.server.media_type == "sse":
            self.server.events.put(f"data: {text}\n\n")
            text = ""
        self.send_response(200 if text else 202)
        self.send_header("Content-Type", self.server.media_type)
        self.end_headers()
        if text and self.server.media_type == "text/event-stream":
            text = f"data: keep-alive\r\n\r\nevent: message\r\ndata: {text}" + "\n" * text.endswith("\n")
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = Careless(*json.loads(bytes.fromhex(sys.argv[1])))
    for line in sys.stdin:
        sys.stdout.buffer.write(server.answer(json.loads(line)).encode())
        sys.stdout.buffer.flush()
