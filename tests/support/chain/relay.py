"""A node's front, which passes requests on and fails where a test says."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2


class Relay:
    """`faults` maps a JSON-RPC method to a function of the call that passes it on, giving (status, body)."""

    def __init__(self, node_url):
        self.faults = faults = {}
        self._client = client = httpx2.Client()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))

                def onward():
                    return 200, client.post(node_url, json=request).json()

                fault = faults.get(request["method"])
                status, body = fault(onward) if fault else onward()
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._client.close()


def unsent(onward):
    return 503, {}


def unanswered(onward):
    onward()
    return 504, {}
