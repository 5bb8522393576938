"""What goes into a bundle, and what is said of the rest."""

import json
import re
import tomllib
from importlib import metadata
from pathlib import Path
from typing import Literal

import pytest
from joserfc.jwk import KeySet

from isthmus.bundling.contents import Label, home_bundle
from isthmus.bundling.files import CannotTravel
from isthmus.bundling.home import pack_home
from isthmus.gateway.agents.card import Card
from isthmus.gateway.home.live import Home
from isthmus.gateway.home.loader import load_catalog
from isthmus.wiring.files import load_home
from isthmus.wiring.kinds import card_classes
from tests.support.bundled_homes import AGENT, LOCAL, MODEL, OWN, REMOTE, REVIEW, SHAPED, home_of, server
from tests.support.homes import write_home

KEY_SET = KeySet.generate_key_set("EC", "P-256", count=1)
KEYS, PRIVATE_KEYS = (json.dumps(KEY_SET.as_dict(private=private)) for private in (False, True))


def packed_of(home, *included):
    return pack_home(load_home(home), [home / each for each in included])


def notes_of(packed):
    return "\n".join(map(str, packed.notes))


def catalog_of(packed, folder):
    for name, content in packed.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return load_home(folder).catalog


def fields_of(home):
    return json.loads(home_bundle(Label("team"), packed_of(home))["manifest.json"])["user_config"]


@pytest.mark.parametrize(
    ("card", "files", "says"),
    [
        (OWN | {"entry": "HOME/cards/own.py:agent"}, {}, '"entry" has an absolute path'),
        (OWN | {"entry": "../../out.py:agent"}, {"../out.py": AGENT}, "../out.py is outside the home"),
        (OWN | {"interpreter": ".venv/bin/python"}, {}, "a Python of this machine"),
        (OWN | {"entry": "absent.module:agent"}, {}, 'imports "absent"'),
        (OWN | {"options": {"notes": {"file": "HOME/cards/own.py"}}}, {}, '"options.notes.file" has an absolute path'),
        (OWN | {"options": {"api_key": "correct-horse"}}, {}, '"options.api_key" seems to be a secret'),
        (OWN, {"cards/own.py": "import absent_package"}, "neither in the home nor installed"),
        (OWN, {"cards/own.py": "def ("}, "not valid Python"),
        (OWN, {"cards/own.py": "open('HOME/cards/review.yaml')"}, "has an absolute path"),
        (OWN, {"cards/own.py": "open('../../x.md')", "../x.md": ""}, "outside the home"),
        (OWN, {"cards/own.py": f"KEY = '{SHAPED}'"}, "holds a secret"),
        (OWN, {"cards/own.py": "open('a.txt')", "cards/a.txt": SHAPED.encode("utf-16")}, "a.txt holds a secret"),
        (OWN, {"cards/own.py": "KEY = 'correct-horse'", ".env": "export A_KEY='correct-horse'"}, "holds a secret"),
        (OWN, {"cards/own.py": "import os\nos.environ.get('OWN_TOKEN', 'from-the-shell')"}, "holds a secret"),
        (OWN, {"cards/own.py": "\nClient(api_key='hunter2-f3a9')"}, "own.py:2 seems to set a password or a key"),
        (OWN, {"cards/own.py": "environ['DB_PASSWORD'] = 'hunter2!'"}, "own.py:1 seems to set"),
        (OWN, {"cards/own.py": "open('a.json')", "cards/a.json": '{"db": {"password": "hunter2!"}}'}, "a.json:1 seems"),
        (OWN, {"cards/own.py": "open('a.ini')", "cards/a.ini": "[db]\nsecret_key = hunter2!"}, "a.ini:2 seems"),
        (OWN, {"cards/own.py": "open('a:b.txt')", "cards/a:b.txt": ""}, "Windows does not allow"),
        (LOCAL, {}, "absolute path"),
        (server("our-tool"), {}, '"our-tool", is not in the home'),
        (server("./tool"), {"cards/tool": b"\x7fELF"}, "compiled"),
        (server("./tool"), {"cards/tool": "#!/opt/venv/bin/python\n"}, "interpreter is this machine's"),
        (server("node", "s.js"), {"cards/s.js": "", "cards/node_modules/a.js": ""}, "node_modules"),
        (server("npx", "files", "~/notes"), {}, "absolute path"),
        (server("npx", "files", r"--root=C:\notes"), {}, "absolute path"),
        (server("sh", "-c", "exec /opt/tool"), {}, "absolute path"),
        (server("npx", "crm", "--token", "hunter2"), {}, "secret"),
        (server("npx", "crm", env={"CRM_PASSWORD": "hunter2"}), {}, '"env.CRM_PASSWORD" seems to be a secret'),
        (server("npx", "crm", env={"DB": "postgresql://me:hunter2@db/x"}), {}, "secret"),
        (server("npx", "crm", env={"DATA": "/srv/data"}), {}, '"env.DATA" has an absolute path'),
        (REMOTE | {"url": "https://example.com/a?api_key=hunter2"}, {}, '"url" seems to have a secret'),
        (REMOTE | {"headers": {"X-Api-Key": "hunter2"}}, {}, "headers_env"),
        (REMOTE | {"card_keys": "HOME/keys.json"}, {"keys.json": KEYS}, '"card_keys" has an absolute path'),
        (REMOTE | {"card_keys": "https://example.com/keys?token=hunter2"}, {}, '"card_keys" seems to have a secret'),
        (REMOTE | {"card_keys": "../keys.json"}, {"keys.json": PRIVATE_KEYS}, "keys.json holds a secret"),
        (REMOTE | {"identify_caller": True}, {}, "this gateway's key"),
        (REMOTE | {"metered": "serial"}, {}, "calls models through this gateway"),
    ],
)
def test_a_card_that_cannot_travel_is_named_with_those_that_use_it(card, files, says, tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_TOKEN", "from-the-shell")
    here = str(tmp_path / "home")
    files = {name: each.replace("HOME", here) if isinstance(each, str) else each for name, each in files.items()}
    cards = {
        "stays": json.loads(json.dumps(card).replace("HOME", here)),
        "user": MODEL | {"tools": ["stays"]},
        "talk": {"kind": "conversation", "description": "Talks.", "members": ["user", "review"]},
    }
    packed = packed_of(home_of(tmp_path, cards, files))
    stays, talk, user = map(str, packed.notes)
    assert stays.startswith("cards/stays.yaml: left out: ") and says in stays
    assert not re.search(f"hunter2|correct-horse|{SHAPED}", stays)
    assert talk == 'cards/talk.yaml: left out: it uses "user", which is left out.'
    assert user == 'cards/user.yaml: left out: it uses "stays", which is left out.'
    assert list(packed.files) == ["cards/review.yaml"]


@pytest.mark.parametrize("link", ["cards/own.py", "cards/own.yaml"])
def test_a_link_is_followed_only_within_the_home(link, tmp_path):
    home = home_of(tmp_path, {"own": OWN})
    inside = (home / link).rename(home / "moved")
    (home / link).symlink_to(inside)
    assert packed_of(home).files[link] == inside.read_bytes()
    inside.rename(tmp_path / "moved")
    inside.symlink_to(tmp_path / "moved")
    assert f"{link} is a link that leads out of the home" in notes_of(packed_of(home))


def test_a_kind_from_another_distribution_stays(tmp_path):
    class SqlCard(Card):
        kind: Literal["sql"] = "sql"

    home = home_of(tmp_path, {"sales": {"kind": "sql", "description": "Sales."}})
    packed = pack_home(Home(home, load_catalog(home, {**card_classes(), "sql": SqlCard})), [])
    assert 'cards/sales.yaml: left out: its kind, "sql", comes from another distribution' in notes_of(packed)


def test_what_an_agent_uses_goes_with_it(tmp_path):
    import certifi

    source = """
import psutil, json
from team.steps import first
try:
    import absent_but_optional
except ImportError:
    pass
PROMPT = open(f"texts/{name}.md"), Path(__file__).with_suffix(".txt"), Path(__file__).parent / "schemas"
"""
    wanted = {
        "cards/own.py": source,
        "cards/team/__init__.py": "",
        "cards/team/steps/first.py": "from ..shared import x",
        "cards/team/shared.py": "",
        "cards/texts/a.md": "",
        "cards/own.txt": "",
        "cards/schemas/deep/a.json": "",
        "prompts/system.md": "",
        "desk/__init__.py": "",
        "desk/agent.py": "from . import tools",
        "desk/tools.py": "",
        "cards/s.js": "require('./lib')",
        "cards/lib.js": "",
        "keys.json": KEYS,
        "ca.pem": Path(certifi.where()).read_text(encoding="utf-8")[:20_000].rpartition("\n\n")[0] + "\n",
    }
    cards = {
        "own": OWN | {"options": {"prompt": "prompts/system.md", "route": "/api/v1", "seed": 4}},
        "desk": OWN | {"entry": "desk.agent:agent"},
        "script": server("node", "s.js"),
        "secrets": REMOTE | {"ca_file": "../ca.pem", "card_keys": "../keys.json"},
    }
    home = home_of(tmp_path, cards, wanted | {"cards/computed.csv": "", "notes.md": ""})
    (home / "cards/schemas/deep/again").symlink_to(home / "cards/schemas")
    packed = packed_of(home)
    assert {name for name in packed.files if not name.endswith(".yaml")} == wanted.keys()
    assert "cards/computed.csv: left out, since no packed card names them" in notes_of(packed)
    assert 'only where "node" is installed' in notes_of(packed)
    assert "cards/computed.csv" in packed_of(home, "cards/computed.csv").files

    project = tomllib.loads(home_bundle(Label("team"), packed)["pyproject.toml"].decode())
    lines = "\n".join(project["tool"]["uv"]["constraint-dependencies"])
    pins = dict(re.findall(r"^([\w-]+)==([^;\s]+)", lines, re.MULTILINE))
    assert "psutil" in project["project"]["dependencies"]
    assert pins == {name: metadata.version(name) for name in pins}
    assert {"psutil", "pydantic-core", "httptools"} <= pins.keys()
    assert not {"isthmus", "editables", "pytest", "asyncpg"} & pins.keys()


def test_what_only_speaks_of_secrets_travels(tmp_path):
    source = """
token = sha256(seed).hexdigest()
TOKEN, api_key, password = "x", "y", "z"
keys = {"token": "S3_ACCESS_TOKEN", "password": "${PASSWORD_2}", "eos_token": "<|reserved_1|>", "secret": "required"}
open("tokens.txt"), open("reset_password.txt")
"""
    files = {"cards/own.py": source, "cards/tokens.txt": "", "cards/reset_password.txt": ""}
    packed = packed_of(home_of(tmp_path, {"own": OWN, "ask": MODEL | {"system": 'Flag password = "hunter22".'}}, files))
    assert (packed.notes, files.keys() - packed.files.keys()) == ([], set())


def test_an_agents_databases_and_logs_travel_only_if_included(tmp_path):
    state = {"cards/memory": b"SQLite format 3\0", "cards/data/a.db-wal": "", "cards/data/own.log.1": ""}
    files = state | {"cards/own.py": "connect('memory'), open('data')", "cards/data/a.csv": ""}
    home = home_of(tmp_path, {"own": OWN}, files)
    packed = packed_of(home)
    assert files.keys() - packed.files.keys() == state.keys()
    assert [note.file for note in packed.notes] == sorted(state) and "--include" in notes_of(packed)
    packed = packed_of(home, "cards/memory")
    assert "cards/memory" in packed.files and "cards/memory" not in notes_of(packed)


def test_whatever_waits_for_an_approver_is_warned_of(tmp_path):
    talk = {"kind": "conversation", "description": "Talks.", "members": ["review", "own"], "sign_off": True}
    packed = packed_of(home_of(tmp_path, {"own": OWN, "talk": talk}, policies={"ask": {"run": {"on_limit": "ask"}}}))
    warned = [note.file for note in packed.notes if "only at a terminal" in str(note)]
    assert warned == ["cards/talk.yaml", "policies/ask.yaml"]


def test_policies_keep_every_rule_for_the_cards_that_travel(tmp_path):
    policies = {
        "default": "run: {max_cost_usd: 0.50}  # as written\n",
        "gone": {"match": {"agents": ["loc*"]}, "run": {"max_cost_usd": 0.1}},
        "both": "match: {agents: [local, 'rev*']}\noverrides: [gone, default]\nrun: {max_cost_usd: 0.70}\n"
        "budgets: [{per: caller, period: day, max_cost_usd: 2}]\napproval: {when: always, self: no}\nmodels: ['no']\n",
        "interns": {"match": {"groups": ["interns"]}, "deny": True},
    }
    home = home_of(tmp_path, {"local": LOCAL}, policies=policies)
    (home / "policies/default.yaml").rename(tmp_path / "shared.yaml")
    (home / "policies/default.yaml").symlink_to(tmp_path / "shared.yaml")
    packed = packed_of(home)
    before = {policy.name: policy for policy in load_home(home).catalog.policies}
    after = {policy.name: policy for policy in catalog_of(packed, tmp_path / "there").policies}
    assert {name: policy.rules for name, policy in after.items()} == {
        name: before[name].rules for name in ("default", "both", "interns")
    }
    assert (after["both"].match.agents, after["both"].overrides) == (("rev*",), ("default",))
    assert packed.files["policies/default.yaml"] == policies["default"].encode()
    for note in (
        "policies/gone.yaml: left out, since every card",
        "policies/both.yaml: packed with all its rules, but no longer naming what is left out: local, gone.",
        "policies/both.yaml: warning: on a desktop an approval",
        'policies/interns.yaml: warning: on a desktop the caller is "local"',
    ):
        assert note in notes_of(packed)


def test_a_budget_per_group_is_warned_of_unless_the_desktops_user_has_a_group(tmp_path):
    home = home_of(tmp_path, policies={"teams": {"budgets": [{"per": "group", "period": "day", "max_cost_usd": 2}]}})
    assert "a budget per group does not apply there" in notes_of(packed_of(home))
    assert packed_of(write_home(home, settings={"auth": {"local_groups": ["staff"]}})).notes == []


def test_a_card_does_not_travel_without_its_screen(tmp_path):
    policy = {"match": {"agents": ["ask"]}, "guard": {"screen_with": "local"}}
    home = home_of(tmp_path, {"local": LOCAL, "ask": MODEL}, policies={"screen": policy})
    assert 'cards/ask.yaml: left out: policies/screen.yaml has it screened by "local"' in notes_of(packed_of(home))
    write_home(home, policies={"screen": {"guard": policy["guard"]}})
    with pytest.raises(CannotTravel, match="no card that a user could call"):
        packed_of(home)


def test_only_a_desktops_settings_travel(tmp_path):
    settings = """
public_url: https://agents.example.com
database: postgresql://db/isthmus
a2a: {default_agent: local}
auth: {local_groups: [staff], issuers: [{issuer: "https://id.example.com", audience: a}]}
retention_days: 30
mcp: {elicit: yes}
providers: {aws: {api: bedrock, models: ["eu.*"]}}
prices: {eu.own: {input: 0.10, output: 1}}
"""
    home = home_of(tmp_path, {"local": LOCAL, "ask": MODEL | {"model": "eu.own"}}, settings=settings)
    packed = packed_of(home)
    here, there = load_home(home).catalog.settings, catalog_of(packed, tmp_path / "there").settings
    assert {key for key, value in here if getattr(there, key) != value} == {"public_url", "database", "a2a", "auth"}
    assert (there.auth.local_groups, there.auth.issuers) == (("staff",), ())
    assert "only for a server: public_url, database, auth.issuers." in notes_of(packed)
    assert [each.title for each in packed.questions] == ["Amazon Bedrock API key", "Amazon Bedrock region"]
    assert b"anthropic[bedrock]" in home_bundle(Label("team"), packed)["pyproject.toml"]


def test_a_card_that_pays_brings_the_extra_and_one_that_is_sold_stays(tmp_path):
    pay = {"max_usd": 1, "network": "eip155:8453", "wallet_key_env": "PURSE"}
    sell = {
        "price_usd": 1,
        "network": "eip155:8453",
        "pay_to": "0x" + "1" * 40,
        "facilitator_url": "http://127.0.0.1:9",
    }
    sold = packed_of(home_of(tmp_path / "sold", {"free": REMOTE, "sold": REMOTE | {"sell": sell, "pay": pay}}))
    assert "sold" not in sold.cards and not sold.extras and 'left out: it has "sell"' in notes_of(sold)
    paying = packed_of(home_of(tmp_path / "paying", {"far": REMOTE | {"pay": pay}}))
    assert b"x402[evm]" in home_bundle(Label("team"), paying)["pyproject.toml"]
    [asked] = [each for each in paying.questions if each.variable == "PURSE"]
    assert asked.sensitive and asked.title == "Private key of the wallet that pays far"


def test_each_variable_is_asked_for_and_each_secret_is_sensitive(tmp_path):
    oauth = {"issuer": "https://id.example.com/0a1b2c3d-0000-4000-8000-0a1b2c3d4e5f", "client_id": "c"}
    cards = {
        "ask": MODEL,
        "crm": REMOTE | {"token_env": "CRM", "headers_env": {"X-Team": "TEAM"}},
        "erp": REMOTE | {"oauth": oauth | {"client_secret_env": "ERP"}},
        "git": server("npx", "git", pass_env=["GIT_TOKEN", "GIT_HOST", "DATABASE_URL", "PATH", "HOME"]),
        "local": LOCAL | {"pass_env": ["UNASKED"]},
    }
    fields = fields_of(home_of(tmp_path, cards))
    assert {name: (field["title"], field["sensitive"]) for name, field in fields.items()} == {
        "ANTHROPIC_API_KEY": ("Anthropic API key", True),
        "CRM": ("Access token for crm", True),
        "TEAM": ("X-Team for crm", True),
        "ERP": ("Client secret for erp", True),
        "GIT_TOKEN": ("Git token", True),
        "GIT_HOST": ("Git host", False),
        "DATABASE_URL": ("Database URL", True),
    }
    assert not any(field["required"] for field in fields.values())
    assert "type every $ twice" in fields["CRM"]["description"]


def test_a_key_that_every_agent_needs_is_required(tmp_path):
    talk = {"kind": "conversation", "description": "Talks.", "members": ["ask", "review"]}
    cards = {"review": REVIEW | {"visibility": "internal"}, "ask": MODEL, "talk": talk}
    assert fields_of(home_of(tmp_path, cards))["ANTHROPIC_API_KEY"]["required"]
