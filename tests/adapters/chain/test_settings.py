"""What is wrong with `chain` in the settings is said when the home is read."""

import pytest

from isthmus.gateway.config.problems import HomeError
from isthmus.wiring.files import load_home
from tests.support.homes import write_home

KEY = "0x" + "aB1" * 21 + "c"
CHAIN = {"network": "eip155:31337", "rpc_url_env": "NODE", "wallet_key_env": "WALLET"}
CARDS = {"child": {"kind": "mcp", "description": "Tools.", "command": ["true"], "pass_env": ["SHARED"]}}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"rpc_url_env": None}, "needs a node beside it"),
        ({"rpc_url": "http://127.0.0.1:8545"}, 'cannot stand beside "rpc_url"'),
        ({"max_fee": -1}, "max_fee"),
        ({"registry": KEY}, "must be an address"),
        ({"wallet_key_env": KEY}, "must be the name of an environment variable"),
        ({"wallet_key_env": "SHARED"}, "cards/child.yaml gives SHARED, the wallet's key"),
    ],
)
def test_a_fault_is_named_and_a_pasted_key_is_not_repeated(tmp_path, change, said):
    chain = {key: value for key, value in (CHAIN | change).items() if value}
    with pytest.raises(HomeError, match=said) as raised:
        load_home(write_home(tmp_path, CARDS, settings={"chain": chain}))
    assert KEY not in str(raised.value)
