"""Which names a caller can give for an agent."""

import pytest

from isthmus.gateway.errors import UnknownAgent
from tests.support import bank
from tests.support.core import core

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("tool", ["word " * 100, "pay\nagain", "pay\0"], ids=["long", "lines", "zero"])
async def test_a_text_cannot_be_stored_as_the_name_of_a_tool(tmp_path, tool):
    async with core(tmp_path, {"bank": bank.CARD}) as gateway:
        with pytest.raises(UnknownAgent):
            await gateway.run(f"bank.{tool}")
