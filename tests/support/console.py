"""A home with one of everything that the console shows, and a visitor that uses its forms without a browser."""

import html
import re
import socket
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.support.homes import Server, claude_card, eventually, python_card, write_home

FIXTURES = Path(__file__).parents[1] / "adapters" / "console"
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)<"
KEY = "sk-ant-api03-" + "Zx9Qw3Er7Ty1Ui5Op" * 5


@contextmanager
def console_server(path, model):
    own = FIXTURES / "console_agents.py"
    # Bound but not listening, so that the remote is down and nothing else can take its port.
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        cards = {
            "echo": python_card("echo", skills=[{"id": "echo", "examples": ['-it\'s $(echo no) `x` "so"\n\\!']}]),
            "marked": python_card("filer", own, description=MARKUP, owner=MARKUP),
            "interviewer": python_card("interviewer", own),
            "waiter": python_card("waiter"),
            "failer": python_card("failer"),
            "deploy": python_card("echo", visibility="internal"),
            "release": python_card("delegator", tools=["deploy"], options={"to": "deploy"}),
            "coded": python_card("echo", input_schema={"required": ["id"], "properties": {"id": {"pattern": "^X-"}}}),
            "backstage": python_card("waiter", visibility="internal"),
            "stage": python_card("delegator", tools=["backstage"], options={"to": "backstage"}),
            "priced": python_card("echo", price_per_call_usd=0.125),
            "spender": python_card("spender", own, tools=["priced"]),
            "writer": claude_card(model),
            "critic": claude_card(model, "Find the flaws."),
            "keyless": claude_card(model, api_key_env="TEST_KEY_THAT_IS_NOT_SET"),
            "debate": {
                "kind": "conversation",
                "description": "A writer and a critic.",
                "members": ["writer", "critic"],
                "stop": [{"keyword": "APPROVED", "from": "critic"}],
            },
            "signed": {
                "kind": "conversation",
                "description": "Its result is held.",
                "members": ["writer", "critic"],
                "max_turns": 2,
                "sign_off": True,
            },
            "tools": {
                "kind": "mcp",
                "description": "Some tools.",
                "command": [sys.executable, str(FIXTURES / "console_tools.py")],
            },
            "down": {"kind": "a2a", "description": "Gone.", "url": f"http://127.0.0.1:{dead.getsockname()[1]}"},
        }
        policies = {
            "default": {"budgets": [{"per": "caller", "period": "month", "max_cost_usd": 20}]},
            "deploys": {"match": {"agents": ["deploy"]}, "approval": {"when": "always", "by": ["risk"]}},
            "spending": {"match": {"agents": ["spender"]}, "run": {"max_cost_usd": 0.25, "on_limit": "ask"}},
            "interns": {"match": {"groups": ["interns"], "agents": ["echo"]}, "deny": True},
        }
        with Server(write_home(path, cards, policies), env={"TEST_MODEL_KEY": model.key}) as server:
            yield server


def hidden(page, name):
    return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', page)[1])


def words(page):
    """What a reader would see of a page."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


class Visitor(httpx2.Client):
    """It signs in as its `with` is entered."""

    def __init__(self, url, token):
        super().__init__(base_url=url, follow_redirects=True, timeout=60, trust_env=False)
        self._token = token

    def __enter__(self):
        super().__enter__()
        form = self.get("/console", headers={"Accept": "text/html"})
        fields = {"csrf": hidden(form.text, "csrf"), "next": hidden(form.text, "next"), "token": self._token}
        self.csrf = hidden(self.post("/oauth/sign-in", data=fields).text, "csrf")
        return self

    def submit(self, path, **fields):
        return self.post(path, data={"csrf": self.csrf, **fields})

    def start(self, agent, message="Hello", **fields):
        """The path of the new run's page."""
        response = self.submit(f"/console/agents/{agent}", message=message, **fields)
        assert response.status_code == 200, words(response.text)
        return response.url.path

    def once(self, path, text):
        """The page, once it says `text`."""
        return eventually(lambda: text in words(page := self.get(path).text) and page, 60)
