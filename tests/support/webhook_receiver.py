"""A loopback server that takes push notifications. Each path has its own script and its own record."""

import json
import threading
import time
import uuid
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Post = namedtuple("Post", "headers body status at raw")


class Hook:
    def __init__(self, url, script):
        self.url, self.script = url, list(script)
        """The coming answers, as a status, a status and headers, or an event to wait for. Then it is `otherwise`."""
        self.otherwise = 200
        self.posts = []
        self.arrivals = 0


class Receiver(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.hooks = {}

    def hook(self, *script):
        path = f"/{uuid.uuid4()}"
        self.hooks[path] = Hook(f"http://127.0.0.1:{self.server_port}{path}", script)
        return self.hooks[path]

    def handle_error(self, request, client_address):
        """A gateway that is stopped hangs up in mid-request."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, raw = self.server.hooks[self.path], self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(raw)
        hook.arrivals += 1
        answer = hook.script.pop(0) if hook.script else hook.otherwise
        if isinstance(answer, threading.Event):
            answer = 200 if answer.wait(60) else 500
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        hook.posts.append(Post(self.headers, body, status, time.time(), raw))
        self.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
