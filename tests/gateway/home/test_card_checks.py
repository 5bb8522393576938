import pytest

from tests.support.home_files import CLAUDE, MCP, PYTHON, TALK, loaded, refused, warnings

OTHERS = {
    "cards/broker.yaml": MCP + "visibility: internal\nexpose: [buy, 'get_*']",
    "cards/trader.yaml": PYTHON + "visibility: internal\ntools: [broker.buy, files]",
}
DESK = TALK + "members: [trader, helper]\n"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (PYTHON + "tools:\n  - files\n  - helpr", 6, 'no card named "helpr". Did you mean "helper"?'),
        (PYTHON + "tools: files__read", 4, 'Did you mean "files.read"?'),
        (PYTHON + "tools: helper.run", 4, "only an mcp card has tools"),
        (PYTHON + "tools: broker.sell", 4, 'not under "expose"'),
        (PYTHON + "tools: b*.get_*", 4, 'no card named "b*"'),
        (PYTHON + "tools: x", 4, "x -> x"),
        (PYTHON + "skills: [{id: a}, {id: a}]", 4, "two skills"),
        (PYTHON.replace("agents", "agents.py"), 3, "there is no file"),
        (PYTHON + "input_schema:\n  properties:\n    a: {type: strin}", 6, "not a valid JSON Schema"),
        (PYTHON + "input_schema: {pattern: '('}", 4, "not a valid JSON Schema"),
        (PYTHON + "output_schema:\n  items: {$ref: 'http://127.0.0.1:9/s'}", 5, "another document"),
        (PYTHON + "output_schema: {$ref: '#/$defs/a'}", 4, "not in it"),
        (PYTHON + "output_schema: {anyOf: [{$ref: '#'}]}", 4, "without end"),
        (TALK + "members: [helper, helper]", 3, "twice"),
        (TALK + "members: files", 3, "Name one of them"),
        (DESK + "stop: {judge: nobody}", 4, 'no card named "nobody"'),
        (DESK + "stop: {keyword: OK, from: trade}", 4, 'not a member of this conversation. Did you mean "trader"?'),
        (DESK + "flow: events\nsubscribe:\n  trader: start\n  helper: a\n  files: b", 8, "not a member"),
        (DESK + "gates: {tool: broker.buy, approver: files}", 4, "not a member"),
        (DESK + "gates: {tool: files.write, approver: helper}", 4, '"visibility: internal" to cards/files.yaml'),
        (DESK + "gates: {tool: broker.get_price, approver: helper}", 4, "holds nothing"),
        (DESK + "answer_from: files", 4, "not a member"),
        (DESK + "flow: pipeline\nmax_turns: 1", 5, "this pipeline takes 2 turns"),
        (DESK + "flow: panel\naggregator: helper\nstop: {consensus: true}", 6, "not used by a panel"),
        (DESK + "flow: pipeline\nwhisper: true", 5, "decides who hears what"),
        (TALK + "members: [helper, x]", 3, "x -> x"),
    ],
    ids=range(26),
)
def test_a_card_that_does_not_fit_the_others(tmp_path, text, line, words):
    [problem] = refused(tmp_path, OTHERS | {"cards/x.yaml": text})
    assert problem.startswith(f"cards/x.yaml:{line}: ")
    assert words in problem


def test_no_member_can_pass_for_the_caller(tmp_path):
    [problem] = refused(tmp_path, {"cards/caller.yaml": PYTHON, "cards/x.yaml": TALK + "members: caller"})
    assert "Rename it" in problem


def test_each_circle_is_reported(tmp_path):
    calls = {"a": "b", "b": "c", "c": "a", "d": "e", "e": "d"}
    first, second = refused(tmp_path, {f"cards/{name}.yaml": f"{PYTHON}tools: {to}" for name, to in calls.items()})
    assert "a -> b -> c -> a" in first
    assert "d -> e -> d" in second


def test_a_recursive_schema_and_a_script_beside_the_card_are_fine(tmp_path):
    schema = "input_schema: {$ref: '#/$defs/tree', $defs: {tree: {items: {$ref: '#/$defs/tree'}, maxItems: 2}}}"
    card = loaded(tmp_path, {"cards/x.yaml": PYTHON.replace("agents", "x.py") + schema, "cards/x.py": ""}).cards["x"]
    assert card.script == tmp_path / "cards/x.py"
    assert card.input_schema["$defs"]["tree"]["maxItems"] == 2


def test_a_served_member_is_a_way_round_a_gate(tmp_path):
    files = OTHERS | {"cards/x.yaml": DESK + "gates: {tool: broker, approver: helper}"}
    assert warnings(tmp_path, files) == []
    [warning] = warnings(tmp_path, files | {"cards/trader.yaml": PYTHON + "tools: broker.buy"})
    assert 'without this gate, by calling "trader"' in warning


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (
            "You judge a thesis by its numbers and say what is weak.",
            "You judge a thesis by its numbers and say what is good.",
            1,
        ),
        ("你是一名分析师，请根据数字评估这份投资报告。", "你是一名分析师，请根据数字评估这份投资计划。", 1),
        ("You write a thesis with the numbers behind it.", "You look for what a thesis leaves out.", 0),
        ("''", "''", 0),
    ],
)
def test_members_with_one_voice_are_pointed_out(tmp_path, first, second, expected):
    files = {"cards/a.yaml": f"{CLAUDE}system: {first}", "cards/b.yaml": f"{CLAUDE}system: {second}"}
    found = warnings(tmp_path, files | {"cards/x.yaml": TALK + "members: [a, b]"})
    assert ['prompts of "a" and "b"' in warning for warning in found] == [True] * expected


def test_a_secret_among_plain_variables_is_pointed_out(tmp_path):
    [warning] = warnings(tmp_path, {"cards/x.yaml": MCP + "env: {API_KEY: made-up, KEYBOARD: us}"})
    assert "pass_env" in warning
    assert "made-up" not in warning


def test_the_default_agent_must_be_served(tmp_path):
    [problem] = refused(tmp_path, OTHERS | {"isthmus.yaml": "a2a: {default_agent: trader}"})
    assert "is internal" in problem
