"""Two companies' gateways on a local chain: one finds the other in the registry, pays it, and lodges the receipt."""

import json

import httpx2
from ruamel.yaml import YAML

from tests.support.chain.anvil import chain  # noqa: F401
from tests.support.chain.commands import WALLET, chain_settings, published_keys, run
from tests.support.chain.kubo import ipfs  # noqa: F401
from tests.support.chain.market import PRICE, market, wallet  # noqa: F401
from tests.support.chain.registry import entry, registry  # noqa: F401
from tests.support.homes import Server, eventually, isthmus, python_card, write_home
from tests.support.outside import slow_install
from tests.support.postgres import free_port

# ruff: noqa: F811
pytestmark = slow_install


def succeeded(done):
    assert done.exit_code == 0, done.output
    return done


def test_one_gateway_finds_another_pays_it_and_lodges_the_receipt(tmp_path, chain, ipfs, registry, market, wallet):
    port, nodes = free_port(), chain_settings(chain, registry=registry.address, ipfs_url=ipfs.url)
    cards = {"translator": python_card("echo", sell=market.sell())}
    seller = write_home(tmp_path / "seller", cards, settings={"public_url": f"http://127.0.0.1:{port}", "chain": nodes})
    buyer = write_home(tmp_path / "buyer", settings={"chain": nodes, "webhooks": {"allow_private": ["127.0.0.1"]}})

    with Server(seller, port=port) as selling:
        vouching = f"{selling.url}/.well-known/agent-registration.json"
        assert httpx2.get(vouching).json() == {"registrations": []}
        publish = ("registry", "publish", "translator", "--allow-private", "--home", seller)
        agent_id = succeeded(run(*publish, env={WALLET: chain.account().key.hex()})).stdout.split()[-1]
        assert entry(registry, 0)["x402Support"] is True
        assert httpx2.get(vouching).json() == {"registrations": entry(registry, 0)["registrations"]}

        env = {"PARTNER_TOKEN": selling.token("buyer"), WALLET: wallet.key}
        add = ("add", "a2a", "--registry", agent_id, "--token-env", "PARTNER_TOKEN", "--home", buyer)
        pin = ("--card-keys", f"{selling.url}/.well-known/jwks.json")
        assert "asks to be paid" in succeeded(run(*add, *pin, env=env)).stderr
        card = YAML(typ="safe").load(buyer / "cards/translator.yaml")
        write_home(buyer, {"translator": card | {"pay": market.pay()}})
        done = isthmus(buyer, "run", "translator", "Bonjour", "--json", env=env)
        assert done.returncode == 0, done.stdout + done.stderr

        write_home(seller, {"translator": python_card("echo", visibility="internal")})
        eventually(lambda: httpx2.get(vouching).json() == {"registrations": []})

    file, keys = tmp_path / "receipt.json", tmp_path / "keys.json"
    task = json.loads(done.stdout)["task_id"]
    succeeded(run("receipt", "create", task, "--out", file, "--lodge", "--home", buyer, env=env))
    keys.write_text(json.dumps(published_keys(buyer)))
    verify = ("receipt", "verify", file, "--keys", keys, "--rpc-url", chain.url, "--ipfs-url", ipfs.url)
    assert f"lodged by {wallet.address}" in succeeded(run(*verify)).stdout

    receipt = json.loads(file.read_text())
    [charge] = receipt["charges"]
    assert (receipt["state"], charge["cost_usd"], wallet.spent) == ("completed", 0.05, PRICE)
    assert receipt["tasks"][0]["transcript"]["content"]["artifacts"][0]["parts"][0]["text"] == "Bonjour"
    [transfer] = market.token.events.Transfer().get_logs(argument_filters={"from": wallet.address}, from_block=0)
    assert transfer["transactionHash"].to_0x_hex() == charge["transaction"]
    assert (transfer["args"]["to"], transfer["args"]["value"]) == (market.payee, PRICE)
    for_caller = isthmus(buyer, "receipt", "create", task, "--for-caller").stdout
    assert json.loads(for_caller)["charges"] == [charge | {"transaction": None}]

    file.write_text(json.dumps(receipt | {"charges": []}))
    assert run(*verify).exit_code == 1
