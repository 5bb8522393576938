"""Running the commands that use a chain in the tests' own process, since importing `web3` takes seconds."""

import json
from unittest.mock import patch

import apsw
import typer
from typer.testing import CliRunner

from isthmus.cli import add, receipts, registry
from tests.support.chain.anvil import NETWORK
from tests.support.homes import isthmus

WALLET = "TEST_FEE_WALLET"


def run(*arguments, env=None):
    """Its `exit_code`, `stdout`, `stderr`, and both as `output`."""
    app = typer.Typer()
    for module in (add, receipts, registry):
        module.register(app)
    with patch("isthmus.logs.start_logging"):
        return CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)


def chain_settings(chain, **keys):
    settings = {"network": NETWORK, "rpc_url": chain.url, "wallet_key_env": WALLET, **keys}
    return {key: value for key, value in settings.items() if value is not None}


def audited(home, kind):
    """The records of one kind in the home's audit trail."""
    records = (json.loads(line).get("record", {}) for line in isthmus(home, "audit", "export").stdout.splitlines())
    return [record for record in records if record.get("kind") == kind]


def published_keys(home):
    database = apsw.Connection(str(home / ".isthmus/isthmus.db"))
    keys = [json.loads(body) for (body,) in database.execute("SELECT body FROM public_keys")]
    database.close()
    return {"keys": keys}
