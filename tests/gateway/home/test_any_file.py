"""Whatever a file holds, the loader gives a catalog that can be used, or a `HomeError`."""

import re
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from isthmus.gateway.agents.card import load_card
from isthmus.gateway.config.problems import HomeError
from isthmus.gateway.home.explain import explain
from isthmus.gateway.home.loader import load_catalog
from isthmus.gateway.identity.callers import Caller
from isthmus.wiring.kinds import card_classes
from tests.support.home_files import A2A, CLAUDE, MCP, PYTHON, TALK, USUAL, write

SAMPLES = [
    (
        "policies/x.yaml",
        "match: {agents: ['help*', files.read], groups: [a]}\noverrides: [default]\nallow: {callers: [ci]}\n"
        "run: &r\n  max_cost_usd: 0.50\n  max_turns: 30\n  max_seconds: 9\n  on_limit: ask\n"
        "budgets:\n  - {per: caller, period: day, max_cost_usd: 20}\nrate: {concurrent_runs: 3}\nmodels: [m]\n"
        'guard: {injection: flag, prompt: "Be careful.", screen_with: helper}\napproval: {when: tainted, by: [risk]}\n',
    ),
    ("cards/x.yaml", CLAUDE + "system: |\n  Think.\ntools: [helper]\nskills: [{id: a, tags: [b]}]\nmemory: yes\n"),
    (
        "cards/x.yaml",
        PYTHON + "options: {a: [1, 2.5]}\nprice_per_call_usd: 1\ninput_schema:\n  $schema: x\n  $id: y\n"
        "  properties: {a: {$ref: '#/$defs/a'}}\n  $defs: {a: {type: string, pattern: b}}\n",
    ),
    ("cards/x.yaml", MCP + "env: {A: b}\npass_env: [HOME]\nexpose: ['get_*']\nsafe_to_repeat: [get_a]\n"),
    ("cards/x.yaml", A2A + "oauth: {issuer: 'http://localhost', client_id: a, client_secret_env: S}\n"),
    (
        "cards/x.yaml",
        TALK + "members: [helper, files.read]\nflow: events\nsubscribe: {helper: [start]}\n"
        "stop:\n  - {keyword: OK, from: helper}\n  - {consensus: true}\n  - {judge: helper}\ngates: []\n",
    ),
    (
        "isthmus.yaml",
        "public_url: https://a.example.com\ndatabase: postgresql://db/x\ncors_origins: ['*']\nlimits: {parts: 9}\n"
        "auth:\n  issuers: [{issuer: 'https://b.example.com', audience: a}]\nprices: {m: {input: 1, output: 2}}\n",
    ),
]
PIECES = st.sampled_from(
    [
        *"{}[],:-?*&!|>#%@`'\"\\\t\n .$=“\0\x85\u2028\ufeff",
        *[
            "",
            "~",
            "[]",
            "{}",
            "[~]",
            "[[a]]",
            "{a: b}",
            "{? [a]}",
            "*r",
            "&r ",
            "<<: *r",
            "<<",
            "!!str ",
            "!!set ",
            "!x!y ",
        ],
        *["0", "-0", "1e999", "1e-999", "9" * 5000, ".nan", "0,5", "٣", "yes", "''", "x", "[z-a]", "'#'", "'http://['"],
        *[
            '"\\0"',
            '"\\ud800"',
            '"\\UFFFFFFFF"',
            "---\n",
            "...\n",
            "%YAML 1.1\n---\n",
            "%YAML 1.7\n---\n",
            "|9",
            "a{99999999999}",
        ],
    ]
)


@st.composite
def edited(draw):
    file, text = draw(st.sampled_from(SAMPLES))
    words = re.findall(r"'[^']*'|\[[^][]*\]|[\w.$/]+|\s+|.", text)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(words) - 1))
        words[at : at + draw(st.integers(0, 1))] = [draw(PIECES | st.sampled_from(words) | st.text(max_size=4))]
    return file, "".join(words)


FILES = edited() | st.tuples(
    st.sampled_from(["cards/x.yaml", "policies/x.yaml", "isthmus.yaml"]), st.binary() | st.lists(PIECES).map("".join)
)


def loads_or_is_refused(file, content):
    with tempfile.TemporaryDirectory() as folder:
        try:
            catalog = load_catalog(write(Path(folder), USUAL | {file: content}), card_classes())
        except HomeError as error:
            assert any(problem.severity == "error" for problem in error.problems)
            assert all(str(problem).isprintable() and len(str(problem)) < 1000 for problem in error.problems)
            return False
    for name, card in catalog.cards.items():
        assert load_card(card.stored(), Path(folder), card_classes()) == card
        run = catalog.policy(Caller("ci", ("a",)), (name,)).run
        assert 0 <= run.cost.value < 2**63
        assert run.seconds.value > 0
        assert explain(catalog, Caller("ci", ("a",)), name)
    return True


def test_the_samples_are_sound_before_they_are_edited():
    assert all(loads_or_is_refused(*sample) for sample in SAMPLES)


@settings(max_examples=500, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(FILES)
def test_any_file_loads_or_is_refused(written):
    loads_or_is_refused(*written)
