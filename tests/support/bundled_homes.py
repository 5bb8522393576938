"""Cards and homes for the tests of what a bundle packs."""

from tests.support.homes import write_home

REVIEW = {"kind": "python", "description": "Reviews.", "entry": "isthmus.review:agent"}
MODEL = {"kind": "claude", "description": "A model.", "model": "claude-sonnet-5-6"}
REMOTE = {"kind": "a2a", "description": "A remote.", "url": "https://agents.example.com"}
OWN = {"kind": "python", "description": "Our own.", "entry": "own.py:agent"}
LOCAL = {"kind": "command", "description": "Only here.", "command": ["/opt/tool"]}
AGENT = "async def agent(run):\n    return 'hi'\n"
SHAPED = "ghp_" + "a1B2" * 9


def server(*command, **keys):
    return {"kind": "mcp", "description": "Tools.", "command": list(command), **keys}


def home_of(folder, cards=(), files=(), **rest):
    home = write_home(folder / "home", {"review": REVIEW, **dict(cards)}, **rest)
    for name, content in {"cards/own.py": AGENT, **dict(files)}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return home
