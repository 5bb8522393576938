import codecs
import os
from decimal import Decimal

import pytest

from isthmus.gateway.config.problems import HomeError
from isthmus.gateway.home.document import MAX_BYTES
from isthmus.gateway.home.loader import load_catalog
from isthmus.gateway.identity.callers import Caller
from isthmus.wiring.kinds import card_classes
from tests.support.home_files import A2A, CLAUDE, MCP, PYTHON, TALK, USUAL, loaded, refused, warnings, write

POLICY = (
    "match:\n  groups: [实习生]\nrun:\n  max_cost_usd: 0.10\nguard:\n  injection: flag\n  secrets: off\ndeny: false\n"
)
SAVED = {
    "plain": POLICY,
    "bom": codecs.BOM_UTF8 + POLICY.encode(),
    "crlf": POLICY.replace("\n", "\r\n"),
    "cr": POLICY.replace("\n", "\r"),
    "utf-16": POLICY.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + POLICY.encode("utf-16-be"),
    "utf-16 unmarked": POLICY.encode("utf-16-le"),
    "utf-32": POLICY.encode("utf-32"),
    "markers": f"---\n{POLICY}...\n---\n",
    "capitals": POLICY.replace("flag", "Flag").replace("off", "OFF").replace("false", "No"),
    "full width": POLICY.replace("flag", "ｆｌａｇ"),
    "no for off": POLICY.replace("off", "no"),
    "false for off": POLICY.replace("off", "false"),
    "quoted number": POLICY.replace("0.10", '"0.10"'),
    "lone name": POLICY.replace("[实习生]", "实习生"),
    "merge": POLICY.replace("max_cost_usd: 0.10", "<<: {max_cost_usd: 9}\n  max_cost_usd: .1"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_policy_means_the_same_however_it_was_saved(tmp_path, way):
    effective = loaded(tmp_path, {"policies/x.YML": SAVED[way]}).policy(Caller("a", ("实习生",)), ("helper",))
    assert effective.run.cost.value == 100_000_000
    assert str(effective.run.cost.source) == f"policies/x.YML:{5 if way in ('markers', 'merge') else 4}"
    assert (effective.guard.injection.value, effective.guard.secrets.value, effective.denied) == ("flag", "off", None)


def test_a_name_matches_however_its_accents_are_stored(tmp_path):
    catalog = loaded(tmp_path, {"policies/x.yaml": "match: {groups: e\u0301quipe}\ndeny: true"})
    assert catalog.policy(Caller("a", ("\xe9quipe",)), ("helper",)).denied


def test_a_key_decides_what_an_unquoted_word_means(tmp_path):
    options = 'options: {a: 1, b: 1.5, c: off, d: true, e: "2", f: null, g: 2026-01-02, 3: ["\\ud83d\\ude00"]}\n'
    cards = loaded(
        tmp_path,
        {
            "cards/a.yaml": PYTHON + "version: 1.10\nprice_per_call_usd: 0.000000001\n" + options,
            "cards/b.yaml": MCP + "env: {PORT: 080, DEBUG: true}\n",
        },
    ).cards
    assert (cards["a"].version, cards["a"].price_per_call_usd) == ("1.10", Decimal("0.000000001"))
    assert cards["a"].options == {
        "a": 1,
        "b": 1.5,
        "c": "off",
        "d": True,
        "e": "2",
        "f": None,
        "g": "2026-01-02",
        "3": ["😀"],
    }
    assert cards["b"].env == {"PORT": "080", "DEBUG": "true"}
    # Encoders refuse subclasses of str.
    assert {type(text) for text in (cards["a"].version, cards["a"].options["c"], cards["b"].env["PORT"])} == {str}


LAUGHS = "a: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))
BAD_POLICIES = [
    ("run:\n  max_cost: 1", 2, 'unknown key "max_cost" under "run". Did you mean "max_cost_usd"?'),
    ("deny: true\nmax_turns: 1", 2, 'It belongs under "run"'),
    ("deny: true\nfile: other.yaml", 2, 'unknown key "file"'),
    ("deny: true\n\ndeny: false", 3, 'duplicate key "deny", first written on line 1'),
    ("run:\n  max_cost_usd: $0.50", 2, "Write 0.50, not $0.50"),
    ("run:\n  max_cost_usd: 0,50", 2, "Write 0.50, not 0,50"),
    ("run: {max_cost_usd: 0,50}", 1, "Write 0.50, not 0,50"),
    ("run: {max_total_tokens: 1,200,000, max_turns: 3}", 1, "Write 1200000, not 1,200,000"),
    ("run: {max_total_tokens: 200.000}", 1, "Did you mean 200000?"),
    ("run: {max_turns: 2.5}", 1, "whole number"),
    ("run: {max_turns: 0}", 1, "at least 1"),
    ("run: {max_cost_usd: -1}", 1, "cannot be negative"),
    ("run: {max_cost_usd: 1e30}", 1, "at most 1,000,000,000"),
    *((f"run:\n  max_cost_usd: {word}", 2, "plain number") for word in (".nan", ".inf", "NaN", "off", "true", "''")),
    *((f"run:\n  max_cost_usd: {word}", 2, "has no value") for word in ("", "~", "null", "# later")),
    ("deny: true\nbudgets:", 2, "has no value"),
    ("deny: true\nmatch:\n  groups: []", 3, "empty list"),
    ("deny: true\nmatch:\n  groups: a, b", 3, "as [a, b]"),
    ("deny: true\nmatch:\n  groups:\n    -a", 3, "as [a, b]"),
    ("deny: true\nmatch: {groups: [“a”]}", 2, "curly quotes"),
    ("deny: true\nmatch: {groups: [a\u200bb]}", 2, "U+200B"),
    ("deny: true\nmatch: {groups: [ｒｉｓｋ]}", 2, "full-width"),
    ("deny: true\nbudgets: {per: all, period: day, max_cost_usd: 1, note: }", 2, 'unknown key "note"'),
    ("deny: true\nmatch: {agents: [*]}", 2, "in quotes"),
    ("deny: true\nmatch: {agents: *-review}", 2, "in quotes"),
    ("guard: {injection: “block”}", 1, "curly quotes"),
    ("guard: {injection: on}", 1, 'must be "block", "flag" or "off"'),
    ("run:\n\tmax_turns: 1", 2, "tab"),
    ("run：\n  max_turns: 1", 1, "full-width colon"),
    ("run: {max_turns:1}", 1, "space after the colon"),
    ("run: {max_turns: 1\n\n", 1, "not closed"),
    ("run:\n  max_turns: 1\n max_seconds: 2", 3, "indented"),
    ('guard:\n  prompt: "C:\\Users"', 2, "single quotes"),
    ('guard:\n  prompt: "\\ud800"', 2, "not a character"),
    ("guard:\n  prompt: !!python/name:os.getcwd", 2, "tags are not supported"),
    ("deny: true\n# caf\xe9\n".encode("cp1252"), 2, "Save the file as UTF-8"),
    ("deny: true\n\x1a", 2, "control character"),
    ("deny: true\n---\ndeny: false", 3, "second document"),
    ("- deny", 1, "keys and values"),
    ("approval: always", 1, "approval: {when: always}"),
    ("", 1, "empty"),
    ("# run: {max_turns: 1}\n", 1, "empty"),
    ("match: {groups: a}\nrun: {}", 1, "sets nothing"),
    ("allow: {}", 1, "names nobody"),
    ("allow: {groups: a}\ndeny: true", 2, "shuts out everyone"),
    ("budgets:\n  - {per: all, period: day, max_cost_usd: 1}\n  - {per: all, period: day}", 3, "is missing"),
    ("a: " + "[" * 5000, 1, "limit of 40 levels"),
    (LAUGHS, 13, "aliases expanded"),
    ("a: &a [*a]", 1, "no earlier anchor"),
]


@pytest.mark.parametrize(("text", "line", "words"), BAD_POLICIES, ids=range(len(BAD_POLICIES)))
def test_a_bad_policy_gets_one_message_with_its_line_and_cause(tmp_path, text, line, words):
    [problem] = refused(tmp_path, {"policies/x.yaml": text})
    assert problem.startswith(f"policies/x.yaml:{line}: ")
    assert words in problem


BAD_CARDS = [
    ("description: x", 1, '"kind" is missing'),
    ("description: x\nkind: claud", 2, 'Did you mean "claude"?'),
    (PYTHON.replace("description", "descripton"), 2, 'Did you mean "description"?'),
    (PYTHON + "members: [a]", 4, "kind conversation"),
    (PYTHON + "directory: /", 4, "unknown key"),
    (PYTHON + "name: My Card", 4, 'Try "my-card"'),
    (PYTHON + "name: task_wait", 4, "its own tools"),
    (PYTHON + "name: a__b", 4, 'no "__"'),
    (PYTHON + "options: {a: .nan}", 4, "JSON cannot carry"),
    (PYTHON.replace("agents:helper", "agents.helper"), 3, "module:function"),
    (CLAUDE + "effort: huge", 6, '"xhigh" or "max"'),
    (MCP + "url: http://127.0.0.1:9", 3, 'cannot be used with "url"'),
    (MCP + "token_env: T", 4, 'cannot be used with "command"'),
    (MCP.replace("[server]", "npx server"), 3, "must be a list"),
    ("kind: mcp\ndescription: x", 1, 'Give it or "command"'),
    (A2A + "oauth: {client_id: a, client_secret_env: S}", 4, 'Give it or "issuer"'),
    (A2A + "token_env: T\noauth: {issuer: 'http://localhost', client_id: a, client_secret_env: S}", 5, "Keep one"),
    (A2A + "card_url: localhost/card", 4, "https://"),
    (TALK + "members: helper\nflow: panel", 4, 'needs the key "aggregator"'),
    (TALK + "members: helper\nmanager: helper", 4, "flow: selector"),
    (TALK + "members: helper\nflow: events\nsubscribe: {helper: news}", 5, '"start"'),
    (TALK + "members: helper\nstop:\n  - {keyword: OK}", 5, '"from" under "stop" is missing'),
    (TALK + "members: helper\nstop:\n  - {judge: helper, keyword: OK}", 5, "entry of its own"),
]


@pytest.mark.parametrize(("text", "line", "words"), BAD_CARDS, ids=range(len(BAD_CARDS)))
def test_a_bad_card_gets_one_message_with_its_line_and_cause(tmp_path, text, line, words):
    [problem] = refused(tmp_path, {"cards/x.yaml": text, "cards/user.yaml": PYTHON + "tools: [helper]"})
    assert problem.startswith(f"cards/x.yaml:{line}: ")
    assert words in problem


ISSUER = "{issuer: 'https://login.example.com/%s', audience: a%s}"
BAD_SETTINGS = [
    ("wait_seconds: 3", 'It belongs under "mcp"'),
    ("limits: {parts: 0}", "at least 1"),
    ("prices: {m: {inpt: 1, output: 2}}", 'under "prices.m". Did you mean "input"?'),
    ("database: mysql://db/isthmus", "postgresql://"),
    ("cors_origins: https://app.example.com/page", "no path"),
    (f"auth: {{issuers: [{ISSUER % ('a', '')}, {ISSUER % ('b', '')}]}}", 'two issuers named "login.example.com"'),
    (f"auth: {{issuers: [{ISSUER % ('a', ', name: a:b')}]}}", 'cannot have a ":"'),
    ("a2a: {default_agent: helpr}", 'Did you mean "helper"?'),
]


@pytest.mark.parametrize(("text", "words"), BAD_SETTINGS, ids=range(len(BAD_SETTINGS)))
def test_bad_settings_name_the_cause(tmp_path, text, words):
    [problem] = refused(tmp_path, {"isthmus.yaml": f"# Settings\n{text}"})
    assert problem.startswith("isthmus.yaml:2: ")
    assert words in problem


def test_settings_are_optional_and_fill_in_their_defaults(tmp_path):
    assert loaded(tmp_path, {"isthmus.yml": "# nothing yet\n"}).settings.limits.body_bytes == 16 * 2**20
    text = "public_url: https://a.example.com/\ndatabase: postgresql://me@db:5432/x\n"
    text += f"auth: {{issuers: {ISSUER % ('', '')}}}"
    settings = loaded(tmp_path, {"isthmus.yml": text}).settings
    assert (settings.public_url, settings.database) == ("https://a.example.com", "postgresql://me@db:5432/x")
    assert settings.auth.issuers[0].name == "login.example.com"


SECRET = "made_up_Value0123456789abcdef"


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("cards/x.yaml", A2A + f"token_env: {SECRET}", "name of an environment variable"),
        ("cards/x.yaml", A2A + f"token: {SECRET}", '"token_env"'),
        ("cards/x.yaml", A2A + f'token_env: "{SECRET}', "never closed"),
        ("cards/x.yaml", A2A + f"endpoint: http://me:{SECRET}@localhost", "password"),
        ("cards/x.yaml", MCP + f"pass_env: [KEY={SECRET}]", "name of an environment variable"),
        ("isthmus.yaml", f"database: postgresql://me:{SECRET}@db/x", "PGPASSWORD"),
        ("isthmus.yaml", f"database: postgresql://me@corp:{SECRET}@db/x", "PGPASSWORD"),
        ("isthmus.yaml", f"database: postgresql://db/x?password={SECRET}", "ISTHMUS_DATABASE"),
    ],
)
def test_a_pasted_secret_is_refused_and_not_repeated(tmp_path, file, text, words):
    [problem] = refused(tmp_path, {file: text})
    assert words in problem
    assert SECRET not in problem


def test_every_problem_is_reported_once_and_in_order(tmp_path):
    files = {
        "cards/a.yaml": PYTHON + "owner:\ntools: [helper]\ncolour: red",
        "cards/b.yaml": PYTHON + "tools: [a, nobody]",
        "policies/p.yaml": "run:\n  max_turns: -1\n  max_seconds: 0",
        "policies/q.yaml": "match: {agents: a}\noverrides: p\ndeny: true",
    }
    places = [problem.partition(": ")[0] for problem in refused(tmp_path, files)]
    assert places == ["cards/a.yaml:4", "cards/a.yaml:6", "cards/b.yaml:4", "policies/p.yaml:2", "policies/p.yaml:3"]


def test_what_a_card_lacks_in_the_settings_is_reported_at_its_key(tmp_path):
    with pytest.raises(HomeError, match=r'^cards/x\.yaml:3: "unheard-of" has no price'):
        load_catalog(
            write(tmp_path, USUAL | {"cards/x.yaml": "kind: claude\ndescription: x\nmodel: unheard-of"}), card_classes()
        )


def test_backups_and_a_cards_own_files_are_passed_over(tmp_path):
    names = [".x.yaml", "._x.yaml", ".x.yaml.swp", "x.yaml~", "#x.yaml#", "x.yaml.bak", "x.yaml.orig", "README.md"]
    files = {f"{folder}/{name}": "{" for folder in ("cards", "policies") for name in names}
    assert warnings(tmp_path, files | {"cards/agent.py": "", "cards/data.json": "", "cards/..data/x.yaml": "{"}) == []


@pytest.mark.parametrize(
    "file",
    ["policies/x.yaml.txt", "policies/x", "policies/team/x.yaml", "cards/x.ymal", "cards/a/b/x.yml", "isthmus.yam"],
)
def test_a_file_that_was_meant_to_be_read_is_pointed_out(tmp_path, file):
    [warning] = warnings(tmp_path, {file: "deny: true"})
    assert warning.startswith(f"{file}: warning: this is not read")


def test_a_misspelled_folder_is_pointed_out(tmp_path):
    [warning] = load_catalog(
        write(tmp_path, {"cards/a.yaml": PYTHON, "policy/x.yaml": "deny: true"}), card_classes()
    ).warnings
    assert str(warning) == 'policy: warning: this is not read. Did you mean "policies"?'


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"cards/helper.yml": PYTHON}, 'cards/helper.yaml is also named "helper"'),
        ({"cards/x.yaml": PYTHON + "name: helper"}, 'cards/helper.yaml is also named "helper"'),
        ({"policies/default.yml": "deny: true"}, 'policies/default.yaml is also named "default"'),
        ({"isthmus.yaml": "", "isthmus.yml": ""}, "Keep one"),
        ({"policies/x.yaml": "#" * (MAX_BYTES + 1)}, "limit of 1 MiB"),
    ],
    ids=range(5),
)
def test_files_that_cannot_be_used(tmp_path, files, words):
    [problem] = refused(tmp_path, files)
    assert words in problem


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_a_policy_that_cannot_be_read_is_an_error_and_not_an_absence(tmp_path):
    write(tmp_path, USUAL)
    (tmp_path / "policies/gone.yaml").symlink_to("nowhere")
    os.mkfifo(tmp_path / "policies/pipe.yaml")
    gone, pipe = refused(tmp_path, {})
    assert gone.startswith("policies/gone.yaml: this file cannot be read")
    assert pipe == "policies/pipe.yaml: this is not an ordinary file."


def test_a_missing_home_says_how_to_make_one(tmp_path):
    with pytest.raises(HomeError, match="isthmus init"):
        load_catalog(tmp_path / "nowhere", card_classes())
