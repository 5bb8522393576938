"""What is wrong with a card's `pay` is said when the home is read."""

import pytest

from isthmus.gateway.agents.payment import Asset
from tests.support.homes import isthmus, write_home

PAY = {"max_usd": 1, "network": "eip155:8453", "wallet_key_env": "WALLET"}
REMOTE = {"kind": "a2a", "description": "Far away.", "url": "http://127.0.0.1:9"}
SERVER = {"kind": "mcp", "description": "Tools.", "command": ["true"]}


def test_faults_are_named(tmp_path):
    key = "0x" + "aB1" * 21 + "c"
    cards = {
        "network": {**REMOTE, "pay": {**PAY, "network": "base"}},
        "pasted": {**REMOTE, "pay": {**PAY, "wallet_key_env": key}},
        "program": {**SERVER, "pay": PAY},
        "payer": {**REMOTE, "pay": PAY},
        "child": {**SERVER, "pass_env": ["WALLET"]},
        "partner": {**REMOTE, "token_env": "WALLET"},
    }
    provider = {"api": "openai", "base_url": "http://127.0.0.1:9", "models": ["own"], "headers_env": {"X-A": "WALLET"}}
    checked = isthmus(write_home(tmp_path, cards, settings={"providers": {"own": provider}}), "check")
    said = checked.stdout + checked.stderr
    assert checked.returncode and key not in said
    for words in (
        'must be "eip155:" and the id of a chain',
        "must be the name of an environment variable",
        'cannot be used with "command"',
        "cards/child.yaml gives WALLET to a program or a server",
        "cards/partner.yaml gives WALLET to a program or a server",
        "the settings give WALLET to a server",
    ):
        assert words in said


@pytest.mark.parametrize(("decimals", "units", "worth"), [(6, 50_000, 50_000_000), (18, 1, 1), (18, 10**9 + 1, 2)])
def test_a_payment_is_never_counted_as_less_than_it_is_worth(decimals, units, worth):
    assert Asset(address="0x" + "1" * 40, name="Dollar", version="1", decimals=decimals).worth(units) == worth
