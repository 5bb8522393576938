"""What only a live remote shows: in `isthmus check --live`, in a gateway's log, and to the console."""

import json

import pytest

from isthmus.gateway.errors import NotConnected
from tests.support.core import core, until
from tests.support.homes import isthmus, python_card, write_home
from tests.support.mcp_remote import McpRemote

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
        "clerk": json.dumps(python_card("echo"))[:-1] + ',\n"tools": ["bank.echo",\n"bank.progres"]}',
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
