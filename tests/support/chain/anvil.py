"""An anvil node that mines each transaction at once. Import the fixture `chain`, and mark its tests `slow_install`."""

import subprocess
import time

import pytest
from eth_account import Account
from web3 import Web3

from tests.support.chain.solidity import compiled, tools
from tests.support.postgres import free_port

CHAIN_ID = 31337
NETWORK = f"eip155:{CHAIN_ID}"


class Chain:
    """A running node: its `url`, a `web3` client of it, and accounts and contracts on it."""

    def __init__(self):
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.web3 = Web3(Web3.HTTPProvider(self.url, exception_retry_configuration=None))

    def __enter__(self):
        (anvil,) = tools().glob("node_modules/@foundry-rs/anvil-*/bin/anvil")
        command = [anvil, "--host", "127.0.0.1", "--port", str(self._port), "--chain-id", str(CHAIN_ID), "--quiet"]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + 60
        while not self.web3.is_connected():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                pytest.fail("anvil did not start.")
            time.sleep(0.05)
        self.web3.eth.default_account = self.web3.eth.accounts[0]
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def account(self):
        """A new account with ether for gas. `account.key.to_0x_hex()` is what a wallet's variable holds."""
        account = Account.create()
        self.web3.provider.make_request("anvil_setBalance", [account.address, hex(10**20)])
        return account

    def deploy(self, path, *arguments):
        """The contract in a Solidity file, deployed. Its `transact()` sends from an account that the node holds."""
        contract = compiled(path)
        receipt = self.mined(self.web3.eth.contract(**contract).constructor(*arguments).transact())
        return self.web3.eth.contract(receipt["contractAddress"], abi=contract["abi"])

    def mined(self, transaction):
        receipt = self.web3.eth.wait_for_transaction_receipt(transaction, poll_latency=0.02)
        assert receipt["status"] == 1
        return receipt


@pytest.fixture(scope="module")
def chain():
    with Chain() as running:
        yield running
