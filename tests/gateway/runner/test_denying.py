"""A `deny` that is saved while an agent works."""

import threading

import pytest

from tests.support.core import core, outcome, until
from tests.support.homes import claude_card, python_card, write_home
from tests.support.model_server import Use

pytestmark = pytest.mark.anyio


async def deny(gateway, path, agent):
    write_home(path, policies={"stop": {"match": {"agents": [agent]}, "deny": True}})
    await until(lambda: gateway.gateway.home.catalog.policies)


def cards(model, to, **options):
    return {
        "boss": python_card("late_caller", tools=[to], options={"to": to, **options}),
        "above": python_card("delegator", tools=["boss"], options={"to": "boss"}),
        "echo": python_card("echo"),
        "bot": claude_card(model),
        "talk": {"kind": "conversation", "description": "A talk.", "members": ["echo", "bot"]},
    }


@pytest.mark.parametrize("root", ["boss", "above"])
@pytest.mark.parametrize("options", [{}, *({"catch": way} for way in ("give up", "try again", "ask", "work"))], ids=str)
@pytest.mark.parametrize("to", ["echo", "bot", "talk"])
async def test_the_run_ends_at_its_next_child_whatever_the_agent_makes_of_the_error(tmp_path, model, root, to, options):
    async with core(tmp_path, cards(model, to, **options)) as gateway:
        view = await gateway.start(root, str(tmp_path / "go"))
        await until((tmp_path / "go.started").exists)
        await deny(gateway, tmp_path, root)
        (tmp_path / "go").touch()
        view = await gateway.settled(view)
        children = [child for child in await gateway.children(view) if child.agent == to]
    assert (outcome(view), view.text, model.requests) == (("failed", "denied"), "", [])
    assert f'may no longer use "{root}" (policies/stop.yaml' in view.note
    assert [child.state.value for child in children] == ["rejected"]
    assert not (tmp_path / "go.worked").exists()


async def test_the_run_ends_although_its_agent_swallows_being_canceled(tmp_path, model):
    async with core(tmp_path, cards(model, "echo", catch="everything")) as gateway:
        view = await gateway.start("above", str(tmp_path / "go"))
        await until((tmp_path / "go.started").exists)
        await deny(gateway, tmp_path, "boss")
        (tmp_path / "go").touch()
        view = await gateway.settled(view)
        (tmp_path / "go.over").touch()
        assert (outcome(view), len(await gateway.children(view))) == (("failed", "denied"), 2)


async def test_an_agent_in_the_middle_of_a_run_fails_those_that_depend_on_it(tmp_path, model):
    async with core(tmp_path, cards(model, "echo", catch="give up")) as gateway:
        view = await gateway.start("above", str(tmp_path / "go"))
        await until((tmp_path / "go.started").exists)
        await deny(gateway, tmp_path, "boss")
        (tmp_path / "go").touch()
        assert outcome(await gateway.settled(view)) == ("failed", "denied")


async def test_a_conversation_whose_members_call_no_model_ends_with_what_was_said(tmp_path):
    talk = {"kind": "conversation", "description": "A talk.", "members": ["waiter", "echo"]}
    waiter = python_card("late_caller", tools=["echo"], options={"to": "echo", "catch": "give up"})
    async with core(tmp_path, {"talk": talk, "waiter": waiter, "echo": python_card("echo")}) as gateway:
        view = await gateway.start("talk", str(tmp_path / "go"))
        await until((tmp_path / "go.started").exists)
        await deny(gateway, tmp_path, "talk")
        (tmp_path / "go").touch()
        view = await gateway.settled(view)
    assert outcome(view) == ("failed", "denied")
    assert "All is well." in view.text


async def test_a_model_s_tool_is_not_run(tmp_path, model):
    edited = threading.Event()
    model.script(Use(("echo", {"message": "go"}), hold=edited))
    async with core(tmp_path, {"bot": claude_card(model, tools=["echo"]), "echo": python_card("echo")}) as gateway:
        view = await gateway.start("bot")
        await until(lambda: model.requests)
        await deny(gateway, tmp_path, "bot")
        edited.set()
        view = await gateway.settled(view)
        assert [child.state.value for child in await gateway.children(view)] == ["rejected"]
    assert (outcome(view), len(model.requests)) == (("failed", "denied"), 1)
