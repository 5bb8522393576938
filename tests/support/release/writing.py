"""Writing a home with the checkout's code: tasks of every kind in every state, and then a kill."""

import asyncio
import json
import shutil
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx2

from tests.support.homes import eventually, write_home
from tests.support.oauth import Connector, sign_in
from tests.support.postgres import shared_server
from tests.support.release.dumps import dump, readdressed, replaced
from tests.support.release.stored import Home
from tests.support.release.surroundings import Surroundings
from tests.support.replicas import rows, state

BEGINNING = datetime(2026, 6, 15, 12, tzinfo=UTC).timestamp()
PUBLIC_URL = "http://localhost"


def _card(kind, **keys):
    return {"kind": kind, "description": f"A {kind} agent.", **keys}


def _claude(name, **keys):
    return _card("claude", model="claude-sonnet-5-6", system=f"You are the {name}.", max_tokens=300, **keys)


_TALK = {"members": ["opener", "note", "closer"], "max_turns": 3, "scratchpad": True}
CARDS = {
    "steps": _card("python", entry="agents.py:steps", tools=["note", "held"]),
    "note": _card("python", entry="agents.py:note"),
    "held": _card("python", entry="agents.py:held"),
    "recall": _card("python", entry="agents.py:recall"),
    "priced": _card("python", entry="agents.py:recall", price_per_call_usd=0.02),
    "assistant": _claude("assistant", tools=["note", "held"], memory=True),
    "opener": _claude("opener"),
    "closer": _claude("closer"),
    "talk": _card("conversation", **_TALK),
    "signed": _card("conversation", **_TALK, sign_off=True),
    "remote": _card("a2a", url="http://a2a.invalid"),
    "tools": _card("mcp", url="http://mcp.invalid/mcp", expose=["echo", "ask", "work"], safe_to_repeat=["work"]),
    "unsafe": _card("mcp", url="http://mcp.invalid/mcp", expose=["work"]),
}
POLICIES = {
    "default": {"budgets": [{"per": "all", "period": "month", "max_cost_usd": 10}], "approval": {"when": "never"}},
    "held": {"match": {"agents": ["held"]}, "approval": {"when": "always", "by": ["leads"]}},
    "bob": {"match": {"callers": ["bob"]}, "approval": {"when": "always", "by": ["leads"]}},
    "carol": {"match": {"callers": ["carol"]}, "run": {"max_turns": 3, "on_limit": "ask"}},
    "dave": {"match": {"callers": ["dave"]}, "budgets": [{"per": "caller", "period": "day", "max_cost_usd": 0.05}]},
}
SETTINGS = {
    "public_url": PUBLIC_URL,
    "webhooks": {"allow_private": ["127.0.0.1"]},
    "prices": {"claude-sonnet-5-6": {"input": 2, "output": 10, "cache_read": 0.1, "cache_write": 2.5}},
}
TOKENS = {
    **dict.fromkeys(("alice", "bob", "carol", "dave", "revoked"), ()),
    "admin": ("--admin",),
    "lead": ("--group", "leads", "--expires", "30d"),
    "scoped": ("--agents", "recall"),
    "expired": ("--expires", "1s"),
}
# Each task's caller and agent, and for an `mcp` card its tool. The name says where the task stops.
TASKS = {
    "python-finished": ("alice", "steps"),
    "python-question": ("alice", "steps"),
    "python-approval": ("alice", "steps"),
    "python-cut": ("alice", "steps"),
    "claude-question": ("alice", "assistant"),
    "claude-approval": ("alice", "assistant"),
    "claude-cut": ("alice", "assistant"),
    "claude-finished": ("alice", "assistant"),
    "a2a-finished": ("alice", "remote"),
    "a2a-question": ("alice", "remote"),
    "a2a-approval": ("bob", "remote"),
    "a2a-cut": ("alice", "remote"),
    "mcp-finished": ("alice", "tools", "echo"),
    "mcp-question": ("alice", "tools", "ask"),
    "mcp-approval": ("bob", "tools", "echo"),
    "mcp-cut": ("alice", "tools", "work"),
    "mcp-unsafe": ("alice", "unsafe", "work"),
    "conversation-finished": ("alice", "talk"),
    "conversation-question": ("alice", "talk"),
    "conversation-approval": ("alice", "signed"),
    "conversation-limit": ("carol", "talk"),
    "conversation-cut": ("alice", "talk"),
    "context-finished": ("alice", "recall"),
    "priced-finished": ("dave", "priced"),
}
STEP_IN_HAND = {
    "python-cut": "second",
    "claude-cut": "assistant:1",
    "a2a-cut": "send",
    "mcp-cut": "work",
    "mcp-unsafe": "work",
    "conversation-cut": "closer:0",
}


def write(target):
    files = write_home(target / "home", CARDS, POLICIES, SETTINGS)
    shutil.copy(Path(__file__).with_name("agents.py"), files / "cards")
    for store, url in (("sqlite", None), ("postgres", shared_server().create())):
        with tempfile.TemporaryDirectory() as name, Surroundings(Path(name), url, BEGINNING, writing=True) as around:
            home = Home(shutil.copytree(files, Path(name) / "home"), around, {})
            for card in home.path.glob("cards/*.yaml"):
                card.write_text(replaced(card.read_text(encoding="utf-8"), around.addresses), encoding="utf-8")
            _use(home, url)
            script = readdressed(dump(home.path, url), {now: kept for kept, now in around.addresses.items()})
        contents = json.dumps(home.contents, indent=1, ensure_ascii=False) + "\n"
        for local in (Path(name).name, str(Path(__file__).parents[3]), "127.0.0.1"):
            assert local not in script + contents, local
        (target / f"{store}.sql").write_text(script, encoding="utf-8")
        (target / f"{store}.json").write_text(contents, encoding="utf-8")


def _use(home, url):
    contents = home.contents
    contents["tokens"] = {name: home.command("token", "create", name, *more).strip() for name, more in TOKENS.items()}
    home.command("token", "revoke", "revoked")
    with home.server as server:
        contents["oauth"] = asyncio.run(_connect(server.url, contents["tokens"]["alice"]))
        contents["tasks"] = {name: _begin(home, name, *how) for name, how in TASKS.items()}
        _send_with_own_ids(home)
        _register_webhook(home)
        eventually(lambda: rows(home.path, url, "SELECT 1 FROM webhooks WHERE attempts > 0"))
        server.kill()
    contents["killed_at"] = int(time.time()) + home.around.shift
    assert not home.around.model.rejected
    [(position, digest)] = rows(home.path, url, "SELECT position, hash FROM audit_ends WHERE name = 'head'")
    contents["audit"] = {"head": f"{position}:{digest}", "records": len(rows(home.path, url, "SELECT id FROM audit"))}
    contents["spend"] = home.report("spend")


def _begin(home, name, caller, agent, tool=None):
    client = home.client(caller)
    text = json.dumps({"tool": tool, "arguments": {"text": name}}) if tool else name
    task = client.send(agent, text, wait=name not in STEP_IN_HAND)
    if name in STEP_IN_HAND:
        eventually(lambda: STEP_IN_HAND[name] in home.around.work(name))
        if name.startswith(("a2a", "mcp")):
            eventually(lambda: client.get(agent, task)["status"].get("message"))
    else:
        assert state(task) == ("completed" if name.endswith("-finished") else "input-required"), (name, task)
    return {"caller": caller, "agent": agent, "shown": client.get(agent, task)}


def _send_with_own_ids(home):
    """A task under an id that its A2A 0.1 client chose, and a message that may be sent again."""
    client, message = home.client("alice"), {"role": "user", "parts": [{"type": "text", "text": "Keep this."}]}
    assert "result" in client.post("recall", "tasks/send", {"id": "mine", "message": message}).json()
    params = {"message": {"role": "user", "messageId": "once", "parts": [{"kind": "text", "text": "Only once."}]}}
    task = client.post("recall", "message/send", params).json()["result"]
    home.contents["sent_once"] = {"params": params, "task_id": task["id"]}


def _register_webhook(home):
    client, agent, task = home.task("python-question")
    config = {"id": "stored", "url": home.around.hook.url, "token": "dummy-token"}
    config["authentication"] = {"schemes": ["Bearer"], "credentials": "dummy-credentials"}
    params = {"taskId": task["id"], "pushNotificationConfig": config}
    assert "result" in client.post(agent, "tasks/pushNotificationConfig/set", params).json()


async def _connect(url, token):
    async with httpx2.AsyncClient(base_url=url, timeout=60, trust_env=False) as browser:
        await sign_in(browser, token)
        connector = Connector(browser)
        live, spent = [await connector.connect(resource=PUBLIC_URL) for _ in range(2)]
        assert (await connector.refresh(spent)).status_code == 200
        return {"client_id": connector.id, "live": live, "spent": spent, "cookies": dict(browser.cookies)}
