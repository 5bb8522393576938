"""Rotating and withdrawing signing keys, as replicas and a partner who pins them see it."""

import json

import httpx2
import pytest

from isthmus.adapters.a2a.client import discovery
from isthmus.gateway.errors import Stopped
from isthmus.gateway.identity.signatures import Signature
from isthmus.gateway.receipts import document
from isthmus.wiring.core import assembled
from isthmus.wiring.files import load_home
from tests.support.homes import Server, eventually, isthmus, python_card, write_home
from tests.support.replicas import Client

CARDS = {"echo": python_card("echo", visibility="public")}
ADMIN = ("root", "--admin")


def published(server):
    return httpx2.get(f"{server.url}/.well-known/jwks.json").json()["keys"]


def card(server):
    return httpx2.get(f"{server.url}/a2a/echo/.well-known/agent-card.json")


def signer(server):
    return Signature(**card(server).json()["signatures"][0]).header["kid"]


def operate(server, action, who=ADMIN, **body):
    return httpx2.post(f"{server.url}/operations/keys/{action}", headers=server.headers(*who), json=body)


def test_replicas_share_keys_and_an_old_receipt_outlasts_all_but_withdrawal(tmp_path, store):
    home = write_home(tmp_path, CARDS, settings={"public_url": "http://127.0.0.1:1"})
    env = {"ISTHMUS_SECRET_KEY": "a" * 32} | ({"ISTHMUS_DATABASE": store} if store else {})
    with Server(home, env=env) as one, Server(home, env=env) as two:
        assert card(one).headers["etag"] == card(two).headers["etag"]
        first = signer(one)
        task = Client(one.url, one.headers()).send("echo", wait=True)["id"]
        receipt = httpx2.get(f"{two.url}/operations/tasks/{task}/receipt", headers=one.headers()).json()
        assert operate(one, "rotate", ["alice"]).status_code == 403
        second = json.loads(isthmus(home, "keys", "rotate", "--json", env=env).stdout)["current"]
        eventually(lambda: signer(one) == signer(two) == second)
        assert [key["kid"] for key in published(two)] == [second, first]
        assert not any("d" in key for key in published(two))

    env["ISTHMUS_SECRET_KEY"] = "b" * 32
    with Server(home, env=env) as later:
        third = signer(later)
        assert third not in (first, second) and document.verify(receipt, published(later)) == first
        again = httpx2.get(f"{later.url}/operations/tasks/{task}/receipt", headers=one.headers()).json()
        assert again["tasks"] == receipt["tasks"]
        withdrawn = isthmus(home, "keys", "withdraw", first, env=env)
        assert (withdrawn.returncode, withdrawn.stderr) == (0, "")
        with pytest.raises(document.Unverified, match="withdrawn"):
            document.verify(receipt, published(later))
        done = operate(later, "withdraw", which=third).json()
        assert done["same_secret"] and signer(later) == done["current"] != third
        assert 'no key "-x-y"' in isthmus(home, "keys", "withdraw", "-x-y", env=env).stderr
        listed = httpx2.get(f"{later.url}/operations/keys", headers=later.headers(*ADMIN)).json()["keys"]
        assert [key["status"] for key in listed] == ["current", "withdrawn", "retired", "withdrawn"]
        trail = httpx2.get(f"{later.url}/operations/audit", headers=later.headers(*ADMIN)).text
        assert (trail.count('"key_rotated"'), trail.count('"key_withdrawn"')) == (1, 2)


@pytest.fixture(scope="module")
def partner(tmp_path_factory):
    with Server(write_home(tmp_path_factory.mktemp("partner"), CARDS)) as running:
        yield running


def test_a_remote_is_added_and_called_only_if_the_pinned_keys_signed_its_card(partner, tmp_path):
    home, keys, env = write_home(tmp_path), tmp_path / "keys.json", {"PARTNER": partner.token()}
    add = ("add", "a2a", f"{partner.url}/a2a/echo", "--token-env", "PARTNER", "--card-keys", keys)
    wrong = json.dumps({"keys": [key | {"kid": "another"} for key in published(partner)]})
    keys.write_text(wrong)
    refused = isthmus(home, *add, env=env)
    assert refused.returncode and "not signed with any of them" in refused.stderr
    assert not (home / "cards/echo.yaml").exists()
    keys.write_text(json.dumps({"keys": published(partner)}), encoding="utf-16")
    assert isthmus(home, *add, env=env).returncode == 0
    assert "Hello" in isthmus(home, "run", "echo", "Hello", env=env).stdout
    keys.write_text(wrong)
    stopped = isthmus(home, "run", "echo", "Never sent", env=env)
    assert stopped.returncode and "card_keys" in stopped.stderr
    assert len(httpx2.get(f"{partner.url}/operations/tasks", headers=partner.headers()).json()["tasks"]) == 1
    keys.write_text("{}")
    assert "lists no public key" in isthmus(home, "check", env=env).stdout


@pytest.mark.anyio
async def test_a_url_follows_a_rotation_and_a_file_does_not(partner, tmp_path, monkeypatch):
    remote = {"kind": "a2a", "description": "A partner.", "url": f"{partner.url}/a2a/echo"}
    nowhere = {"card_url": f"{partner.url}/healthz", "endpoint": remote["url"]}
    cards = {
        "by-url": remote | {"card_keys": partner.url},
        "by-file": remote | {"card_keys": "../keys.json"},
        "cardless": remote | nowhere | {"card_keys": partner.url},
    }
    (tmp_path / "keys.json").write_text(json.dumps({"keys": published(partner)}))
    monkeypatch.setattr(discovery, "FRESH_SECONDS", 0)
    async with assembled(load_home(write_home(tmp_path, cards)), works=False, resident=False) as parts:
        kind, loaded = parts.gateway.kinds["a2a"], parts.gateway.catalog.cards
        found = {name: (await kind._remote(loaded[name], None))[1] for name in cards}
        assert (await found["by-url"].known()).name == (await found["by-file"].known()).name == "echo"
        with pytest.raises(Stopped, match="no Agent Card to check"):
            await found["cardless"].known()
        assert operate(partner, "rotate").is_success
        assert (await found["by-url"].card(0)).name == "echo"
        with pytest.raises(Stopped, match="not signed with any"):
            await found["by-file"].card(0)
        # Unlike after an outage, the card that was once good is not used again.
        with pytest.raises(Stopped, match="not signed with any"):
            await found["by-file"].known()


def test_a_replica_with_the_old_secret_still_says_that_its_key_is_withdrawn(tmp_path):
    home = write_home(tmp_path, CARDS)
    with Server(home, env={"ISTHMUS_SECRET_KEY": "a" * 32}) as stale:
        leaked = signer(stale)
        done = isthmus(home, "keys", "withdraw", leaked, "--json", env={"ISTHMUS_SECRET_KEY": "b" * 32})
        eventually(lambda: httpx2.get(f"{stale.url}/operations/keys", headers=stale.headers(*ADMIN)).status_code == 503)
        assert [key["kid"] for key in published(stale)] == [json.loads(done.stdout)["current"]]
