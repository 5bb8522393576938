"""The extra's libraries are optional."""

import subprocess
import sys
from pathlib import Path

import pytest
from starlette.responses import Response

from isthmus.adapters.chain.extra import require
from isthmus.gateway.errors import Invalid
from tests.support.remotes import Remote


def test_what_needs_the_missing_extra_says_how_to_get_it(monkeypatch):
    require("`pay`")
    monkeypatch.setitem(sys.modules, "x402", None)
    with pytest.raises(Invalid, match=r'`pay` needs the extra "chain"\. Install'):
        require("`pay`")


_RUN_A_HOME = """
import asyncio, sys
from pathlib import Path
from tests.support.core import core
from tests.support.homes import python_card
import isthmus.cli, isthmus.wiring.web

async def main():
    cards = {"echo": python_card("echo"), "far": {"kind": "a2a", "description": "Far.", "url": sys.argv[2]}}
    async with core(Path(sys.argv[1]), cards) as gateway:
        print((await gateway.run("echo")).text, (await gateway.run("far")).task.status.message.text)

asyncio.run(main())
print([name for name in sys.modules if name.startswith(("x402", "web3", "eth_"))])
"""


def test_a_home_that_neither_pays_nor_sells_imports_none_of_it(tmp_path):
    with Remote() as remote:
        remote.instead["send"].append(Response(status_code=402))
        command = [sys.executable, "-c", _RUN_A_HOME, tmp_path, remote.url]
        done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.stdout.startswith('Hello "far" asks to be paid') and done.stdout.endswith("[]\n"), done
