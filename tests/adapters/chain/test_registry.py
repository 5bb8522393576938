"""Publishing cards in an ERC-8004 registry on a local chain, and adding remotes by their ids."""

import base64
import json
from urllib.parse import quote

import pytest

from isthmus.wiring.files import load_home
from tests.support.chain.anvil import NETWORK, chain  # noqa: F401
from tests.support.chain.commands import WALLET, audited, chain_settings, run
from tests.support.chain.kubo import ipfs  # noqa: F401
from tests.support.chain.registry import entry, registry  # noqa: F401
from tests.support.chain.relay import Relay, unanswered, unsent
from tests.support.homes import python_card, write_home
from tests.support.issuer import Issuer
from tests.support.outside import slow_install

# ruff: noqa: F811
pytestmark = slow_install

VOUCHING = "/.well-known/agent-registration.json"
CARDS = {
    "echo": python_card("echo", visibility="public"),
    "quiet": python_card("echo", description="Prices the merger."),
    "inner": python_card("echo", visibility="internal"),
}


@pytest.fixture
def wallet(chain, monkeypatch):
    account = chain.account()
    monkeypatch.setenv(WALLET, account.key.to_0x_hex())
    account.sent = lambda: chain.web3.eth.get_transaction_count(account.address)
    return account


@pytest.fixture
def home(tmp_path, chain, registry):
    """Writes the home's settings, and returns its path."""

    def write(public_url="https://agents.example.com", allow_private=("127.0.0.1",), **keys):
        settings = {"chain": chain_settings(chain, **{"registry": registry.address, **keys})}
        settings |= {"webhooks": {"allow_private": allow_private}} | ({"public_url": public_url} if public_url else {})
        return write_home(tmp_path, CARDS, settings=settings)

    return write


def publish(home, card, *options):
    return run("registry", "publish", card, "--json", "--home", home, *options)


def id_of(done):
    assert done.exit_code == 0, done.output
    return int(json.loads(done.stdout)["id"].rpartition(":")[2])


def test_publishing_again_updates_the_same_id(home, registry, wallet):
    agent_id = id_of(publish(home(), "echo"))
    file = entry(registry, agent_id)
    assert file["registrations"] == [{"agentId": agent_id, "agentRegistry": f"{NETWORK}:{registry.address}"}]
    assert (file["name"], file["description"], file["x402Support"]) == ("echo", "The echo agent.", False)
    assert [(each["name"], each["endpoint"]) for each in file["services"]] == [
        ("A2A", "https://agents.example.com/a2a/echo/.well-known/agent-card.json"),
        ("MCP", "https://agents.example.com/mcp"),
    ]
    assert (id_of(publish(home(), "echo")), wallet.sent()) == (agent_id, 2)
    for base in ("https://moved.example.com", "https://agents.example.com"):
        assert id_of(publish(home(base), "echo")) == agent_id
        assert entry(registry, agent_id)["services"][1]["endpoint"] == f"{base}/mcp"
    assert (registry.functions.totalSupply().call(), wallet.sent()) == (agent_id + 1, 4)
    records = audited(home(), "registered")
    assert [record["detail"]["changed"] for record in records] == [True, False, True, True]
    assert (records[0]["agent"], records[0]["detail"]["id"]) == ("echo", f"{NETWORK}:{registry.address}:{agent_id}")


def test_an_id_can_move_to_another_card_and_a_private_card_keeps_its_description(home, registry, wallet):
    agent_id = id_of(publish(home(), "echo"))
    assert id_of(publish(home(), "quiet", "--id", agent_id)) == agent_id
    assert entry(registry, agent_id)["name"] == "quiet"
    assert "merger" not in json.dumps(entry(registry, agent_id))
    assert id_of(publish(home(), "echo")) == agent_id + 1
    assert id_of(publish(home(), "echo", "--new")) == agent_id + 2


@pytest.mark.parametrize("fault", [unsent, unanswered])
@pytest.mark.parametrize("good_sends", [0, 1], ids=["minting", "describing"])
def test_an_interrupted_publication_mints_once(home, chain, registry, wallet, fault, good_sends):
    before, sends = registry.functions.totalSupply().call(), iter([lambda onward: onward()] * good_sends + [fault])
    with Relay(chain.url) as relay:
        relay.faults["eth_sendRawTransaction"] = lambda onward: next(sends)(onward)
        assert publish(home(rpc_url=relay.url), "echo").exit_code == 1
    assert id_of(publish(home(), "echo")) == before
    assert (entry(registry, before)["name"], wallet.sent()) == ("echo", 2)


@pytest.mark.parametrize(
    ("card", "keys", "said"),
    [
        ("inner", {}, "is internal"),
        ("ehco", {}, 'Did you mean "echo"?'),
        ("echo", {"public_url": None}, 'Set "public_url"'),
        ("echo", {"registry": None}, "No registry is named"),
        ("echo", {"registry": "0x" + "12" * 20}, "no ERC-8004 identity registry"),
        ("echo", {"network": "eip155:5"}, f"is on {NETWORK}, not on eip155:5"),
        *(
            ("echo", {"public_url": url}, "--allow-private")
            for url in ("https://127.0.0.1", "https://[::1]", "https://localhost.", "http://agents.example.com")
        ),
    ],
)
def test_what_should_not_be_published_costs_nothing(home, wallet, card, keys, said):
    done = publish(home(**keys), card)
    assert (done.exit_code, said in done.stderr, wallet.sent()) == (2, True, 0), done.output


def test_another_wallets_id_is_not_updated(home, chain, registry, wallet):
    done = publish(home(), "echo", "--id", registered(chain, registry, ""))
    assert (done.exit_code, "belongs to" in done.stderr, wallet.sent()) == (2, True, 0)


def registered(chain, registry, uri):
    chain.mined(registry.functions.register(uri).transact())
    return registry.functions.totalSupply().call() - 1


def inline(file):
    return "data:application/json;base64," + base64.b64encode(json.dumps(file).encode()).decode()


def naming(endpoint, **keys):
    return {"services": ["odd", {"name": "web"}, {"name": "A2A", "endpoint": endpoint}], **keys}


@pytest.fixture
def site(registry):
    """Another company's server, which vouches for the next id to be minted."""
    with Issuer() as server:
        ours = {"agentId": registry.functions.totalSupply().call(), "agentRegistry": f"{NETWORK}:{registry.address}"}
        server.card_url = f"{server.url}/.well-known/agent-card.json"
        server.file = naming(server.card_url, name="ignored", description="Ignored too.")
        server.answers = {
            VOUCHING: {"registrations": [ours | {"agentRegistry": ours["agentRegistry"].lower()}]},
            "/.well-known/agent-card.json": {"name": "Peer", "description": "Helps.", "url": server.url},
            "/file.json": server.file,
            "/large.json": server.file | {"image": "x" * 300_000},
        }
        yield server


def add(home, agent_id):
    return run("add", "a2a", "--registry", agent_id, "--home", home)


@pytest.mark.parametrize("place", ["base64", "percent", "ipfs", "http", "older draft"])
def test_a_remote_is_added_wherever_its_file_is(home, chain, ipfs, registry, site, place):
    uri = {
        "base64": inline(site.file),
        "percent": "data:application/json," + quote(json.dumps(site.file)),
        "ipfs": ipfs.add(json.dumps(site.file).encode()),
        "http": f"{site.url}/file.json",
        "older draft": inline({"endpoints": site.file["services"]}),
    }[place]
    path = home(ipfs_url=ipfs.url, registry=None, wallet_key_env=None)
    done = add(path, f"{NETWORK}:{registry.address}:{registered(chain, registry, uri)}")
    assert done.exit_code == 0, done.output
    card = load_home(path).catalog.cards["peer"]
    assert (card.url, card.card_url, card.description) == (site.url, site.card_url, "Helps.")


FAULTY = {
    "no registration file yet": lambda site: "",
    "not at an https:, ipfs: or data: URI": lambda site: "ftp://127.0.0.1/file.json",
    "is not a JSON object": lambda site: inline([]),
    "is not base64": lambda site: "data:application/json;base64,A",
    "not a CID and a plain path": lambda site: f"ipfs://{'b' * 59}/../../ipns/name",
    "sent more than 262,144 bytes": lambda site: f"{site.url}/large.json",
    "answered with HTTP 404": lambda site: f"{site.url}/missing.json",
    "names no A2A endpoint": lambda site: inline({"services": [{"name": "MCP", "endpoint": site.url}]}),
    "not active": lambda site: inline(site.file | {"active": False}),
    "not a valid http or https URL": lambda site: inline(naming("peer.eth")),
    "hidden characters": lambda site: inline(naming(f"{site.url}/\x1b[2J")),
    "a user name or a password": lambda site: inline(naming(site.url.replace("//", "//a:b@"))),
    "is not https": lambda site: inline(naming(site.url.replace("127.0.0.1", "localhost"))),
}


@pytest.mark.parametrize("said", FAULTY)
def test_a_faulty_entry_adds_nothing(home, chain, ipfs, registry, site, said):
    path = home(ipfs_url=ipfs.url)
    done = add(path, registered(chain, registry, FAULTY[said](site)))
    assert (done.exit_code, said in done.stderr) == (2, True), done.output
    assert load_home(path).catalog.cards.keys() == CARDS.keys()


@pytest.mark.parametrize("host", ["http://127.0.0.1", "https://localhost"])
@pytest.mark.parametrize("place", ["file", "endpoint"])
def test_an_entry_cannot_lead_to_a_private_address(home, chain, registry, site, place, host):
    url = site.url.replace("http://127.0.0.1", host)
    uri = f"{url}/file.json" if place == "file" else inline(naming(url))
    done = add(home(allow_private=()), registered(chain, registry, uri))
    assert (done.exit_code, "is not a public address" in done.stderr, site.requests) == (2, True, [])


def test_a_domain_vouches_only_for_its_own_id(home, chain, registry, site):
    own, other = (registered(chain, registry, inline(site.file)) for _ in range(2))
    assert "does not vouch for it: the id is not in" in add(home(), other).stderr
    site.answers[VOUCHING]["registrations"][0]["agentRegistry"] = f"eip155:5:{registry.address}"
    assert "does not vouch" in add(home(), own).stderr
    del site.answers[VOUCHING]
    assert "does not vouch" in add(home(), own).stderr
    assert load_home(home()).catalog.cards.keys() == CARDS.keys()


@pytest.mark.parametrize(
    ("given", "said"),
    [("9999", "has no agent 9999"), ("seven", "takes an agent's number"), (f"eip155:5:0x{'12' * 20}:1", "on eip155:5")],
)
def test_an_id_that_names_nothing_is_refused(home, given, said):
    done = add(home(), given)
    assert (done.exit_code, said in done.stderr) == (2, True), done.output


def test_a_uri_that_is_not_text_is_refused(home, chain, registry):
    call = registry.encode_abi("register(string)", ["AAAA"]).replace("41414141", "ff" * 4)
    chain.mined(chain.web3.eth.send_transaction({"to": registry.address, "data": call}))
    done = add(home(), registry.functions.totalSupply().call() - 1)
    assert (done.exit_code, "is not text" in done.stderr) == (2, True), done.output
