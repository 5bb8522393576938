import socket

import httpx2
import pytest

from tests.support.a2a_dialects import Dialect, Refused, content, result, rpc
from tests.support.homes import Server, eventually, python_card, write_home

NAMES = pytest.mark.parametrize("name", [".well-known/agent-card.json", ".well-known/agent.json"])
CARD = ".well-known/agent-card.json"


def urls(card):
    return {card["url"], *(interface["url"] for interface in card["supportedInterfaces"])}


@NAMES
def test_a_public_card_needs_no_token_and_names_its_own_path(server, nobody, name):
    card = result(nobody.get(f"/a2a/echo/{name}"))
    assert urls(card) == {f"{server.url}/a2a/echo/", f"{server.url}/a2a/echo/rest"}
    assert (card["name"], card["provider"]["organization"]) == ("echo", "desk")
    [skill] = card["skills"]
    assert (skill["id"], skill["tags"], skill["examples"]) == ("repeat", ["repeat"], ["Hi"])


@NAMES
def test_without_a_token_private_internal_and_absent_are_the_same(nobody, alice, name):
    responses = [nobody.get(f"/a2a/{agent}/{name}") for agent in ("asker", "hidden", "absent")]
    [(status, _, challenge)] = {(each.status_code, each.text, each.headers["WWW-Authenticate"]) for each in responses}
    assert (status, challenge[:6]) == (401, "Bearer")
    statuses = [alice.get(f"/a2a/{agent}/{name}").status_code for agent in ("asker", "hidden", "absent")]
    assert statuses == [200, 404, 404]


def test_a_scoped_token_sees_its_own_agents_and_public_cards(server, nobody):
    headers = server.headers("carol", "--agents", "asker")
    statuses = [nobody.get(f"/a2a/{name}/{CARD}", headers=headers).status_code for name in ("asker", "echo", "counter")]
    assert statuses == [200, 200, 404]
    extended = result(nobody.get("/rest/extendedAgentCard", headers=headers))
    assert [skill["id"] for skill in extended["skills"]] == ["asker"]
    assert nobody.get("/a2a/echo/rest/extendedAgentCard", headers=headers).status_code == 404


def test_a_card_without_skills_has_one_that_gives_its_schema(alice):
    [skill] = result(alice.get(f"/a2a/typed/{CARD}"))["skills"]
    assert skill["description"].startswith("The echo agent.")
    assert '"required":["ticker"]' in skill["description"]


def test_only_a_client_that_names_the_current_version_gets_a_pure_card_and_caches_keep_them_apart(nobody, alice):
    merged, pure = (nobody.get(f"/a2a/echo/{CARD}", headers=each) for each in ({}, {"A2A-Version": "1.0"}))
    assert ("url" in merged.json(), "url" in pure.json()) == (True, False)
    assert "A2A-Version" in merged.headers["Vary"]
    again = [
        nobody.get(f"/a2a/echo/{CARD}", headers={"If-None-Match": each.headers["ETag"]}) for each in (merged, pure)
    ]
    assert [each.status_code for each in again] == [304, 200]
    assert alice.get(f"/a2a/asker/{CARD}").headers["Cache-Control"].startswith("private")


@NAMES
def test_the_root_card_has_a_skill_for_each_public_card(server, nobody, name):
    card = result(nobody.get(f"/{name}"))
    assert urls(card) == {f"{server.url}/", f"{server.url}/rest"}
    assert [skill["id"] for skill in card["skills"]] == ["echo", "greeter"]


def test_the_extended_card_in_each_version(alice, nobody):
    old = result(alice.get("/a2a/asker/agent/authenticatedExtendedCard"))
    assert rpc(alice, "/a2a/asker/", "agent/getAuthenticatedExtendedCard") == old
    assert rpc(alice, "/a2a/asker/", "GetExtendedAgentCard") == result(alice.get("/a2a/asker/rest/extendedAgentCard"))
    assert (old["name"], nobody.get("/a2a/echo/rest/extendedAgentCard").status_code) == ("asker", 401)


@pytest.fixture(scope="module")
def proxied(tmp_path_factory, server):
    """It has a public URL with a path, no default agent, and remotes, one of which never answers."""
    with socket.create_server(("127.0.0.1", 0)) as mute:
        remote = {"kind": "a2a", "description": "Mute.", "url": f"http://127.0.0.1:{mute.getsockname()[1]}/"}
        cards = {
            "asker": python_card("asker"),
            "mute": remote,
            "model": {"kind": "claude", "description": "Uncalled.", "model": "claude-sonnet-5-6"}
            | {"base_url": server.url, "api_key_env": "TEST_MODEL_KEY"},
            "far": {"kind": "a2a", "description": "Far.", "url": f"{server.url}/a2a/echo/"},
            "tools": {"kind": "mcp", "description": "Tools.", "url": f"{server.url}/mcp", "token_env": "FAR_TOKEN"},
        }
        home = write_home(tmp_path_factory.mktemp("proxied"), cards, settings={"public_url": "https://a.example/ai/"})
        near = Server(home, env={"FAR_TOKEN": server.token(), "TEST_MODEL_KEY": "dummy"})
        with near, httpx2.Client(base_url=near.url, headers=near.headers(), timeout=60) as http:
            yield http


def test_behind_a_proxy_a_card_names_the_public_url(proxied):
    expected = {"https://a.example/ai/a2a/asker/", "https://a.example/ai/a2a/asker/rest"}
    assert urls(result(proxied.get(f"/a2a/asker/{CARD}"))) == expected


def test_a_remotes_skills_and_tools_are_its_cards_skills(proxied):
    def skills(agent):
        return {skill["id"]: skill["description"] for skill in result(proxied.get(f"/a2a/{agent}/{CARD}"))["skills"]}

    eventually(lambda: list(skills("far")) == ["repeat"], 60)
    description = eventually(lambda: skills("tools").get("counter"), 60)
    assert '{"tool": "counter", "arguments"' in description
    assert '"max_cost_usd"' in description


def test_a_cards_modes_say_which_files_go_in_and_come_out(proxied):
    def beyond_text_and_data(agent):
        card = result(proxied.get(f"/a2a/{agent}/{CARD}"))
        modes = card["defaultInputModes"], card["defaultOutputModes"]
        assert all(each[:2] == ["text/plain", "application/json"] for each in modes)
        return [" ".join(each[2:]) for each in modes]

    assert beyond_text_and_data("asker") == beyond_text_and_data("far") == ["*/*", "*/*"]
    assert beyond_text_and_data("tools") == ["", "*/*"]
    assert beyond_text_and_data("model") == ["text/* application/pdf image/png image/jpeg image/gif image/webp", ""]


def test_a_remote_that_hangs_still_has_a_card(proxied):
    assert [skill["description"] for skill in result(proxied.get(f"/a2a/mute/{CARD}"))["skills"]] == ["Mute."]


@pytest.mark.parametrize("dialect", ["0.1", "1.0"])
def test_without_a_default_agent_the_root_asks_for_a_skill_unless_it_is_a_reply(proxied, dialect):
    root = Dialect(dialect, proxied)
    with pytest.raises(Refused, match='"skill"'):
        root.send("Hi", task="new" if root.old else None)
    task = root.send("Hi", task="new" if root.old else None, metadata={"skill": "asker"})["id"]
    assert content(root.send("Ada", task=task)) == ["Hello, Ada."]
