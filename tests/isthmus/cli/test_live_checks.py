"""What only a live remote or provider shows: in `isthmus check --live`, in a gateway's log, and to the console."""

import json

import pytest

from isthmus.gateway.errors import NotConnected
from isthmus.gateway.home.argument_names import names_instead
from tests.support.core import core, until
from tests.support.homes import claude_card, isthmus, python_card, write_home
from tests.support.mcp_remote import McpRemote
from tests.support.postgres import free_port

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    with McpRemote(tmp_path_factory.mktemp("bank"), "http") as remote:
        yield remote


def holding(*agents):
    return "approval: {when: always}\nmatch:\n  agents:\n" + "".join(f"    - '{agent}'\n" for agent in agents)


def test_check_names_each_tool_that_its_server_lacks(tmp_path, bank):
    cards = {
        "bank": bank.card(),
        "narrow": f"kind: mcp\ndescription: Few.\nurl: {bank.url}\nexpose: [echo, mirorr]\nsafe_to_repeat: [ecko]\n",
        "clerk": json.dumps(python_card("echo"))[:-1]
        + ',\n"tools": ["bank.echo",\n"bank.progres", "bank.mir*", "bank.wrk*"]}',
    }
    policies = {
        "slips": holding("bank.ecoh", "bank.zz*", "*.wrok", "narrow.w*"),
        "sound": holding("bank", "bank.echo", "bank.*", "b*", "*.work", "clerk"),
    }
    home = write_home(tmp_path, cards, policies)
    assert isthmus(home, "check").returncode == 0
    done = isthmus(home, "check", "--live")
    moot = "so this policy does not apply to it."
    assert (done.returncode, done.stderr) == (2, "")
    assert done.stdout.splitlines() == [
        'cards/clerk.yaml:3: "bank.progres" is not a tool of the server of "bank". Did you mean "bank.progress"?',
        'cards/clerk.yaml:3: "bank.wrk*" fits no tool of the server of "bank". Did you mean "bank.work"?',
        'cards/narrow.yaml:4: "narrow.mirorr" is not a tool of the server of "narrow". Did you mean "mirror"?',
        'cards/narrow.yaml:5: "narrow.ecko" is not a tool of the server of "narrow". Did you mean "echo"?',
        f'policies/slips.yaml:4: "bank.ecoh" is not a tool of the server of "bank", {moot} Did you mean "bank.echo"?',
        f'policies/slips.yaml:5: "bank.zz*" fits no tool of the server of "bank", {moot} '
        'It has "ask", "big", "complain", "content", "crash", "echo", "fail", "grow" and more.',
        f'policies/slips.yaml:6: "*.wrok" fits no tool of the server of "bank" or "narrow", {moot} '
        'Did you mean "bank.work"?',
        f'policies/slips.yaml:7: "narrow.w*" fits only tools that are not under "expose" in cards/narrow.yaml, {moot}',
    ]


async def test_a_gateway_logs_a_missing_tool_once_and_follows_the_server_and_the_files(tmp_path, caplog):
    def logged(word):
        return [record.message for record in caplog.records if f'"bank.{word}" is not' in record.message]

    with McpRemote(tmp_path / "bank") as bank:
        async with core(tmp_path / "home", {"bank": bank.card()}, {"pay": holding("bank.pay")}) as gateway:
            remotes, card = gateway.gateway.remotes, gateway.gateway.catalog.cards["bank"]
            assert await remotes.problems() == []
            await gateway.run("bank.echo")
            await until(lambda: logged("pay"))
            assert [(each.file, each.line) for each in await remotes.problems(card)] == [("policies/pay.yaml", 4)]
            write_home(tmp_path / "home", policies={"more": holding("bank.ecoh")})
            await until(lambda: logged("ecoh"))
            await gateway.run("bank.grow", "pay")
            assert await remotes.failure(card, None) is None
            assert [each.file for each in await remotes.problems()] == ["policies/more.yaml"]
    assert len(logged("pay")) == len(logged("ecoh")) == 1


@pytest.mark.parametrize("revision", ["old", "new"])
async def test_a_server_that_has_gone_is_down_until_it_is_back(tmp_path, revision):
    with McpRemote(tmp_path / "bank", "http", revision) as bank:
        async with core(tmp_path / "home", {"bank": bank.card()}) as gateway:
            remotes, card = gateway.gateway.remotes, gateway.gateway.catalog.cards["bank"]
            assert await remotes.failure(card, None) is None
            bank.stop()
            failure = await remotes.failure(card, None)
            assert not isinstance(failure, NotConnected)
            assert f"Could not connect to 127.0.0.1:{bank.port}" in str(failure)
            bank.start()
            assert await remotes.failure(card, None) is None
            # A restart loses the session, and that is not an outage.
            bank.stop()
            bank.start()
            assert await remotes.failure(card, None) is None


def test_check_warns_of_an_argument_that_no_matched_tool_has(tmp_path, bank):
    def testing(agent, *names):
        tests = "".join(f"    {name}: {{gt: 1}}\n" for name in names)
        return f"approval: {{when: always}}\nmatch:\n  agents: ['{agent}']\n  arguments:\n{tests}"

    policies = {
        "one": testing("bank.big", "size", "szie", "times"),
        "all": testing("bank", "times", "structured.anything"),
        "free": testing("*", "whatever"),
    }
    home = write_home(tmp_path, {"bank": bank.card(), "echo": python_card("echo")}, policies)
    done = isthmus(home, "check", "--live")
    warning = "warning: nothing that this policy matches has an argument"
    assert done.returncode == 0
    assert done.stdout.splitlines()[:-1] == [
        f'policies/one.yaml:6: {warning} "szie". Did you mean "size"?',
        f'policies/one.yaml:7: {warning} "times".',
    ]


@pytest.mark.parametrize(
    ("argument", "instead"),
    [
        *((name, None) for name in ("to.iban", "to.parent.parent.iban", "lines.price", "labels.x", r"a\.b", "a.b")),
        ("to.ibn", ["to.iban", "to.parent"]),
        ("lines.cost", ["lines.price"]),
        ("to.iban.country", []),
        ("To", ["to", "lines", "labels", "a.b"]),
    ],
)
def test_an_argument_is_found_through_references_choices_and_lists(argument, instead):
    payee = {"type": "object", "properties": {"iban": {"type": "string"}, "parent": {"$ref": "#/$defs/Payee"}}}
    properties = {
        "to": {"anyOf": [{"$ref": "#/$defs/Payee"}, {"type": "null"}]},
        "lines": {"type": "array", "items": {"type": "object", "properties": {"price": {"type": "number"}}}},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
        "a.b": {"type": "string"},
    }
    assert names_instead({"type": "object", "properties": properties, "$defs": {"Payee": payee}}, argument) == instead


def test_check_reaches_each_provider_and_spends_nothing(tmp_path, model):
    away = f"http://127.0.0.1:{free_port()}"
    chat = {"kind": "model", "model": "gpt-4o-mini", "base_url": model.openai_url}
    sound = {"a": claude_card(model), "b": claude_card(model), "c": claude_card(model, **chat)}
    prices = {name: {"input": 1, "output": 1} for name in ("claude-nosuch", "gpt-4o-minni")}
    home = write_home(tmp_path, sound, settings={"prices": prices})
    done = isthmus(home, "check", "--live")
    assert (done.returncode, done.stdout.count("\n"), len(model.counts)) == (0, 1, 1), done.stdout

    faults = {
        "d": ({"api_key_env": "WRONG"}, "did not accept the API key"),
        "e": ({"base_url": away}, "could not be reached"),
        "f": ({"model": "claude-nosuch"}, "cannot be used. The model's API answered HTTP 404"),
        "g": (chat | {"api_key_env": "WRONG"}, "did not accept the API key"),
        "h": (chat | {"base_url": away}, "Could not connect"),
        "i": (chat | {"model": "gpt-4o-minni"}, 'warning: the provider of "gpt-4o-minni" may not serve it.'),
        "j": ({"api_key_env": "UNSET"}, "warning: its provider was not tried: it needs an API key. Set UNSET"),
    }
    write_home(home, {name: claude_card(model, **keys) for name, (keys, _) in faults.items()})
    done = isthmus(home, "check", "--live", env={"WRONG": "not-the-right-key"})
    model.rejected.clear()
    said = {line.partition(".yaml:4: ")[0]: line for line in done.stdout.splitlines()}
    assert done.returncode == 2 and len(said) == len(faults), done.stdout
    for name, (_, words) in faults.items():
        assert words in said[f"cards/{name}"]
    assert (model.requests, model.bill) == ([], 0) and "not-the-right-key" not in done.stdout + done.stderr
