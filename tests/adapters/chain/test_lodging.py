"""Lodging receipts on a local chain and an offline IPFS node, and checking them there."""

import json
import socket
import sys
from datetime import datetime
from types import SimpleNamespace

import pytest
from eth_account import Account
from joserfc.jwk import ECKey

from isthmus.adapters.chain import endpoint
from isthmus.gateway.receipts import document
from tests.support.chain.anvil import NETWORK, chain  # noqa: F401
from tests.support.chain.commands import WALLET, audited, chain_settings, published_keys, run
from tests.support.chain.kubo import ipfs  # noqa: F401
from tests.support.chain.relay import Relay, unanswered, unsent
from tests.support.homes import isthmus, python_card, write_home
from tests.support.outside import slow_install

pytestmark = slow_install

WORDS = "the merger closes on Friday"
NODE_KEY = "k3yOfTheNodesProvider"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = write_home(tmp_path_factory.mktemp("home"), {"adviser": python_card("echo")})
    done = isthmus(home, "run", "adviser", WORDS, "--json")
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(home=home, task=json.loads(done.stdout)["task_id"])


class Operator:
    """Somebody with a finished run, a new wallet, and a file to write its receipt to."""

    def __init__(self, finished, node, ipfs_node, folder):
        self.home, self.task, self.chain, self.ipfs = finished.home, finished.task, node, ipfs_node
        self.wallet, self.out, self.keys = node.account(), folder / "receipt.json", folder / "keys.json"

    def lodge(self, *options, env=(), **keys):
        settings = chain_settings(self.chain, **{"ipfs_url": self.ipfs.url, **keys})
        write_home(self.home, settings={"chain": settings})
        env = {WALLET: self.wallet.key.to_0x_hex(), **dict(env)}
        done = run("receipt", "create", self.task, "--out", self.out, "--lodge", "--home", self.home, *options, env=env)
        assert self.wallet.key.hex()[:60] not in done.output
        return done

    def verify(self, *options, file=None):
        if not self.keys.exists():
            self.keys.write_text(json.dumps(published_keys(self.home)))
        return run("receipt", "verify", file or self.out, "--keys", self.keys, *options)

    @property
    def receipt(self):
        return document.read(self.out.read_bytes())

    @property
    def paid(self):
        return self.chain.web3.eth.get_transaction_count(self.wallet.address, "pending")


@pytest.fixture
def operator(finished, chain, ipfs, tmp_path):  # noqa: F811
    return Operator(finished, chain, ipfs, tmp_path)


@pytest.fixture
def closed_url():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


def test_only_a_salted_hash_leaves_the_gateway(operator):
    eth = operator.chain.web3.eth
    blocks, height = operator.ipfs.blocks(), eth.block_number
    assert operator.lodge().exit_code == 0
    digest = document.salted_hash(operator.receipt)
    numbers = range(height + 1, eth.block_number + 1)
    on_chain = [bytes(each["input"]) for number in numbers for each in eth.get_block(number, True)["transactions"]]
    assert on_chain == [b"isthmus-lodging-1" + bytes.fromhex(digest)]
    on_ipfs = operator.ipfs.blocks() - blocks
    cid = operator.receipt["lodging"]["ipfs"].removeprefix("ipfs://").encode()
    # kubo makes a block of its own, which lists the file.
    files = [json.loads(block) for block in on_ipfs if cid not in block]
    assert files == [{"format": "isthmus-lodging-1", "salted_hash": digest}]
    private = (WORDS, "adviser", operator.task, operator.receipt["salt"])
    assert not [text for text in private for block in on_ipfs if text.encode() in block]
    assert WORDS in operator.out.read_text()


def test_verify_says_who_and_when_and_only_what_it_checked(operator):
    operator.lodge()
    unchecked = operator.verify()
    assert (unchecked.exit_code, "was not checked" in unchecked.stdout) == (0, True)
    assert json.loads(operator.verify("--json").stdout)["lodging"] == {"claimed": True, "chain": None, "ipfs": None}
    nodes = ("--rpc-url", operator.chain.url, "--ipfs-url", operator.ipfs.url)
    found = json.loads(operator.verify(*nodes, "--json").stdout)["lodging"]
    assert (found["chain"]["by"], found["ipfs"]["published"]) == (operator.wallet.address, False)
    mined_at = operator.chain.web3.eth.get_block(found["chain"]["block"])["timestamp"]
    assert datetime.fromisoformat(found["chain"]["at"]).timestamp() == mined_at
    said = operator.verify(*nodes[:2]).stdout
    assert f"by {operator.wallet.address} at {found['chain']['at']}" in said
    assert "IPFS was not checked" in said


def test_a_receipt_that_its_signer_rewrote_differs_from_what_was_lodged(operator):
    operator.lodge()
    honest, key = operator.receipt, ECKey.generate_key("P-256", auto_kid=True)
    operator.keys.write_text(json.dumps({"keys": [key.as_dict(private=False)]}))
    on_chain, on_ipfs = ("--rpc-url", operator.chain.url), ("--ipfs-url", operator.ipfs.url)
    for change, node, said in [
        ({"state": "failed"}, on_chain, "does not hold this receipt's hash"),
        ({"state": "failed"}, on_ipfs, "is not of this receipt"),
        ({"lodging": honest["lodging"] | {"account": "0x" + "12" * 20}}, on_chain, "was sent by"),
        ({"lodging": honest["lodging"] | {"transaction": "0x" + "12" * 32}}, on_chain, "has no mined transaction"),
        ({"lodging": "soon"}, on_chain, "not one that this version knows"),
        ({"lodging": None}, on_chain, "does not say that it was lodged"),
    ]:
        operator.out.write_bytes(document.written(document.signed(honest | change, key)))
        assert operator.verify().exit_code == 0
        done = operator.verify(*node, "--json")
        assert (done.exit_code, said in done.stderr, json.loads(done.stdout)["ok"]) == (1, True, False), done.output


def test_a_node_that_fails_is_no_verdict(operator, closed_url):
    operator.lodge()
    with Relay(operator.chain.url) as elsewhere:
        elsewhere.faults["eth_chainId"] = lambda onward: (200, onward()[1] | {"result": "0x5"})
        for node in [("--rpc-url", closed_url), ("--rpc-url", elsewhere.url), ("--ipfs-url", closed_url)]:
            done = operator.verify(*node)
            assert (done.exit_code, "could not be checked" in done.stderr) == (2, True), done.output


def test_the_transcript_is_published_only_on_request(operator, tmp_path):
    operator.lodge()
    assert operator.lodge("--publish-transcript", "--with-secrets").exit_code == 2
    assert not any(WORDS.encode() in block for block in operator.ipfs.blocks())
    assert (operator.lodge("--publish-transcript").exit_code, operator.paid) == (0, 1)
    assert any(WORDS.encode() in block for block in operator.ipfs.blocks())
    assert operator.verify("--ipfs-url", operator.ipfs.url).exit_code == 0
    (copy := tmp_path / "copy.json").write_bytes(operator.ipfs.read(operator.receipt["lodging"]["ipfs"]))
    assert operator.verify("--rpc-url", operator.chain.url, file=copy).exit_code == 0
    *_, on_chain, hashed, whole = audited(operator.home, "lodged")
    assert (on_chain["detail"]["ipfs"], hashed["detail"]["published"]) == (None, False)
    assert (whole["task_id"], whole["detail"]) == (operator.task, operator.receipt["lodging"] | {"by": "local"})


def test_a_lodged_receipt_is_neither_paid_for_again_nor_overwritten(operator):
    assert "Nothing was put on IPFS" in operator.lodge(ipfs_url=None).stdout
    assert "--ipfs-url" not in operator.verify().stdout
    lodged = operator.out.read_bytes()
    assert operator.lodge(ipfs_url=None).exit_code == 0
    done = run("receipt", "create", operator.task, "--out", operator.out, "--home", operator.home)
    assert (done.exit_code, "holds a lodged receipt" in done.stderr) == (2, True)
    assert (operator.out.read_bytes(), operator.paid) == (lodged, 1)


def assert_recovers(operator, done, said):
    """The failure named its cause and left a sound receipt, which a second try lodges for one fee in all."""
    assert (done.exit_code != 0, said in done.stderr) == (True, True), done.output
    assert operator.verify().exit_code == 0
    digest = document.salted_hash(operator.receipt)
    assert operator.lodge().exit_code == 0
    assert operator.verify("--rpc-url", operator.chain.url, "--ipfs-url", operator.ipfs.url).exit_code == 0
    assert (document.salted_hash(operator.receipt), operator.paid) == (digest, 1)


def refusing(onward):
    return 200, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": f"{NODE_KEY} is over its quota"}}


@pytest.mark.parametrize(
    ("method", "fault", "said"),
    [
        ("eth_chainId", lambda onward: (200, b"<html>"), "did not answer as an Ethereum node does"),
        ("eth_estimateGas", refusing, "is over its quota"),
        ("eth_sendRawTransaction", unsent, "HTTP 503"),
        ("eth_sendRawTransaction", unanswered, "HTTP 504"),
        ("eth_getTransactionReceipt", unsent, "HTTP 503"),
    ],
)
def test_a_node_that_fails_midway_loses_nothing(operator, method, fault, said):
    with Relay(operator.chain.url) as relay:
        relay.faults[method] = fault
        done = operator.lodge(rpc_url=None, rpc_url_env="NODE", env={"NODE": f"{relay.url}/v2/{NODE_KEY}"})
    assert NODE_KEY not in done.output
    assert_recovers(operator, done, said)


@pytest.mark.parametrize("key", ["rpc_url", "ipfs_url"])
def test_a_node_that_is_down_loses_nothing(operator, closed_url, key):
    assert_recovers(operator, operator.lodge(**{key: closed_url}), "the connection was refused")


def test_a_silent_node_is_not_waited_for(operator, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent, monkeypatch.context() as patch:
        patch.setattr(endpoint, "SECONDS", 0.2)
        done = operator.lodge(rpc_url=f"http://127.0.0.1:{silent.getsockname()[1]}")
    assert_recovers(operator, done, "took too long")


def test_a_fee_above_the_cap_is_not_paid(operator):
    assert "chain.max_fee is 0.000000001" in operator.lodge(max_fee=1e-9).stderr
    with Relay(operator.chain.url) as greedy:
        greedy.faults["eth_maxPriorityFeePerGas"] = lambda onward: (200, onward()[1] | {"result": hex(10**15)})
        done = operator.lodge(rpc_url=greedy.url)
    assert operator.paid == 0
    assert_recovers(operator, done, "chain.max_fee is 0.01")


def test_a_wrong_chain_or_wallet_loses_nothing(operator):
    assert f"is on {NETWORK}, not on eip155:5" in operator.lodge(network="eip155:5").stderr
    assert "64 hexadecimal digits" in operator.lodge(env={WALLET: operator.wallet.key.hex()[:-1]}).stderr
    assert_recovers(operator, operator.lodge(env={WALLET: Account.create().key.hex()}), "is out of funds")


@pytest.mark.parametrize("fate", ["mined", "dropped", "outpriced"])
def test_a_slow_transaction_is_paid_for_once(operator, fate):
    node = operator.chain.web3.provider
    node.make_request("evm_setAutomine", [False])
    try:
        for _ in range(2):
            done = operator.lodge(wait_seconds=0.01)
        assert operator.paid == 1
        if fate == "dropped":
            node.make_request("anvil_dropAllTransactions", [])
        if fate == "outpriced":
            node.make_request("anvil_setNextBlockBaseFeePerGas", [hex(10**11)])
        node.make_request("evm_mine", [])
    finally:
        node.make_request("evm_setAutomine", [True])
    assert_recovers(operator, done, "has not been mined after")


def test_a_try_whose_nonce_went_to_another_transaction_is_sent_anew(operator, tmp_path):
    with Relay(operator.chain.url) as relay:
        relay.faults["eth_sendRawTransaction"] = unsent
        assert operator.lodge(rpc_url=relay.url).exit_code == 1
    assert operator.lodge("--out", tmp_path / "another.json").exit_code == 0
    assert (operator.lodge().exit_code, operator.paid) == (0, 2)
    assert operator.verify("--rpc-url", operator.chain.url).exit_code == 0


def test_without_the_extra_the_receipt_is_still_written(operator, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "web3", None)
        done = operator.lodge()
    assert_recovers(operator, done, 'needs the extra "chain"')
