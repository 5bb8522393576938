"""An OAuth issuer on loopback that says whatever a test wants, including what no real one would."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from joserfc import jwt
from joserfc.jwk import ECKey

AUDIENCE = "https://agents.example.com"


def new_key():
    return ECKey.generate_key("P-256", auto_kid=True)


class Issuer:
    """`answers` maps a path to its JSON, or to a function of the form that gives JSON or (status, JSON)."""

    def __init__(self, tls=None):
        self.keys, self.requests, self.down = [new_key()], [], False
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                form = dict(parse_qsl(self.rfile.read(int(self.headers.get("content-length", 0))).decode()))
                issuer.requests.append((self.path, form, self.headers.get("authorization")))
                answer = (503, {}) if issuer.down else issuer.answers.get(self.path, (404, {}))
                answer = answer(form) if callable(answer) else answer
                status, body = answer if isinstance(answer, tuple) else (200, answer)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        places = {"jwks_uri": "/keys", "token_endpoint": "/token", "authorization_endpoint": "/authorize"}
        metadata = {"issuer": self.url} | {name: self.url + path for name, path in places.items()}
        self.answers = {
            "/.well-known/openid-configuration": metadata,
            "/keys": lambda _: {"keys": [{"kty": "RSA", "n": 5}, *(key.as_dict(private=False) for key in self.keys)]},
        }

    def settings(self, **keys):
        return {"issuer": self.url, "audience": AUDIENCE, "name": "corp", **keys}

    def claims(self, **changes):
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": "alice", "exp": int(time.time()) + 600, **changes}
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, key=None, algorithm="ES256", **changes):
        key = key or self.keys[-1]
        return jwt.encode({"alg": algorithm, "kid": key.kid}, self.claims(**changes), key, [algorithm])

    def asked(self, path):
        return [(form, authorization) for asked, form, authorization in self.requests if asked == path]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
