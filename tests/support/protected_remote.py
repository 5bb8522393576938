"""An MCP server behind OAuth, both built on the MCP SDK. Each person who signs in has notes of their own.

Refresh tokens are good once, and a second use ends the whole grant, as at many real servers.
"""

import asyncio
import logging
import secrets
import socket
import threading
import time
from collections import Counter, defaultdict
from urllib.parse import parse_qsl, urlencode

import httpx2
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse

from tests.support.homes import eventually


class Provider:
    def __init__(self, url):
        self.url = url
        self.clients, self.pending, self.codes, self.access, self.refresh, self.spent = {}, {}, {}, {}, {}, {}
        self.lifetime, self.refresh_seconds, self.refreshes = 3600, 0, Counter()

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        self.pending[ticket := secrets.token_hex(8)] = client, params
        return f"{self.url}/login?ticket={ticket}"

    async def login(self, request):
        if request.method == "GET":
            return HTMLResponse(
                '<form method="post"><label>User <input name="user"></label><button>Log in</button></form>'
            )
        client, params = self.pending.pop(request.query_params["ticket"])
        user = dict(parse_qsl((await request.body()).decode()))["user"]
        terms = params.model_dump(
            include={"code_challenge", "redirect_uri", "redirect_uri_provided_explicitly", "resource"}
        )
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            code=code,
            scopes=params.scopes or [],
            expires_at=time.time() + 60,
            client_id=client.client_id,
            subject=user,
            **terms,
        )
        return RedirectResponse(f"{params.redirect_uri}?{urlencode({'code': code, 'state': params.state})}", 303)

    async def load_authorization_code(self, client, code):
        return self.codes.get(code)

    async def exchange_authorization_code(self, client, code):
        return self._issue(self.codes.pop(code.code))

    async def load_refresh_token(self, client, token):
        if token in self.spent:
            self.revoke(self.spent[token])
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        self.refreshes[token.subject] += 1
        self.spent[self.refresh.pop(token.token).token] = token.subject
        await asyncio.sleep(self.refresh_seconds)
        return self._issue(token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.revoke(token.subject)

    def revoke(self, user):
        for tokens in (self.access, self.refresh):
            for token in [token for token, held in tokens.items() if held.subject == user]:
                del tokens[token]

    def _issue(self, grant):
        terms = grant.model_dump(include={"client_id", "scopes", "resource", "subject"})
        access, refresh = secrets.token_hex(12), secrets.token_hex(12)
        self.access[access] = AccessToken(token=access, **terms)
        self.refresh[refresh] = RefreshToken(token=refresh, **terms)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)


class ProtectedRemote:
    def __init__(self, transport="http", protected=True, path=None):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        path = path or ("/mcp" if transport == "http" else "/sse")
        self.url, self.provider = self.origin + path, Provider(self.origin)
        self.notes, self.headers, self.calls = defaultdict(list), [], Counter()
        self._keys = {"oauth": {"grant": "user"}} if protected else {}
        self.instead = {}
        """For a path, the response that is given in the server's place."""
        server = self._server_with_tools(protected)
        self._app = (
            server.streamable_http_app(streamable_http_path=path)
            if transport == "http"
            else server.sse_app(sse_path=path)
        )

    def card(self, **keys):
        return {"kind": "mcp", "description": "Notes.", "url": self.url, **self._keys, **keys}

    def log_in(self, authorization_url, user):
        """What a browser would do there. Returns the URL that it is sent back to."""
        with httpx2.Client(trust_env=False) as browser:
            page = browser.get(authorization_url)
            assert page.is_redirect, page.text
            return browser.post(page.headers["location"], data={"user": user}).headers["location"]

    def _server_with_tools(self, protected):
        auth = AuthSettings(
            issuer_url=self.origin,
            resource_server_url=self.url,
            required_scopes=["read"],
            validate_token_resource=True,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        root = logging.getLogger()
        handlers, level = root.handlers[:], root.level
        server = _Personal("notes", **({"auth": auth, "auth_server_provider": self.provider} if protected else {}))
        root.handlers, root.level = handlers, level
        server.custom_route("/login", ["GET", "POST"])(self.provider.login)

        @server.tool()
        def read() -> str:
            self.calls["read"] += 1
            return f"Notes of {_user()}: {', '.join(self.notes[_user()]) or 'none'}"

        @server.tool()
        def write(text: str) -> str:
            self.calls["write"] += 1
            self.notes[_user()].append(text)
            return "Written."

        @server.tool()
        def own_token() -> str:
            return f"You sent {get_access_token().token}."

        @server.tool()
        def only_for_ann() -> str:
            return "Hello."

        return server

    async def _tap(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        unread = [{"type": "http.request", "body": await request.body()}]
        self.headers.append(request.headers)

        async def replay():
            return unread.pop() if unread else await receive()

        app = self.instead.get(scope["path"], self._app)
        token = self.provider.access.get(request.headers.get("authorization", "").removeprefix("Bearer "))
        if token and b'"name":"write"' in unread[0]["body"] and "write" not in token.scopes:
            app = JSONResponse({}, 403, {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="write"'})
        return await app(scope, replay, send)

    def __enter__(self):
        options = {"log_config": None, "ws": "none", "timeout_graceful_shutdown": 0.1, "access_log": False}
        self._server = uvicorn.Server(uvicorn.Config(self._tap, interface="asgi3", **options))
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()


class _Personal(MCPServer):
    async def list_tools(self, *arguments, **options):
        tools = await super().list_tools(*arguments, **options)
        return [tool for tool in tools if tool.name != "only_for_ann" or _user() == "ann"]


def _user():
    token = get_access_token()
    return token.subject if token else "anybody"
