"""An ERC-8004 registry on the local chain."""

import base64
import json
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def registry(chain):
    return chain.deploy(Path(__file__).with_name("Registry.sol"))


def entry(registry, agent_id):
    """The registration file that the chain holds."""
    header, _, data = registry.functions.tokenURI(agent_id).call().partition(",")
    assert header == "data:application/json;base64"
    return json.loads(base64.b64decode(data))
