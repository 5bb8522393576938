import gc

import pytest

from isthmus.gateway.tasks.task import TaskView
from tests.support.core import core, until
from tests.support.homes import python_card

pytestmark = pytest.mark.anyio

CARDS = {name: python_card(name) for name in ("echo", "asker")}
CARDS |= {f"via-{name}": python_card("delegator", tools=[name], options={"to": name}) for name in CARDS}


@pytest.mark.parametrize("agent", CARDS)
async def test_a_run_that_ends_or_pauses_frees_its_messages_without_the_collector(tmp_path, agent):
    words = f"Words for {agent} alone."
    async with core(tmp_path, CARDS) as gateway:
        gc.disable()
        try:
            assert (await gateway.run(agent, words)).task.status.stop_reason in ("done", None)
            await until(lambda: not gateway.gateway.scheduler.running)
            held = [each.history for each in gc.get_objects() if type(each) is TaskView]
        finally:
            gc.enable()
    assert not any(message.text == words for history in held for message in history)
