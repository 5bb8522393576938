import asyncio

import pytest

from isthmus.gateway.background import cancel_and_wait, meanwhile

pytestmark = pytest.mark.anyio


async def duty(log):
    try:
        log.append("began")
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        log.append("cleaned up")


async def test_a_duty_has_cleaned_up_before_the_blocks_error_goes_on():
    log = []
    with pytest.raises(KeyError):
        async with meanwhile(duty(log)):
            await asyncio.sleep(0)
            raise KeyError
    assert log == ["began", "cleaned up"]


async def test_finished_and_absent_tasks_are_passed_over():
    finished = asyncio.create_task(asyncio.sleep(0, "kept"))
    await finished
    await cancel_and_wait(finished, None)
    assert finished.result() == "kept"
