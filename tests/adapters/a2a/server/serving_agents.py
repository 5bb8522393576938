import asyncio
from pathlib import Path

from isthmus import Run


async def halves(run: Run):
    """Streams fifty numbers, waits until the path in its message exists, and streams fifty more."""
    for number in range(100):
        while number == 50 and not Path(run.text).exists():
            await asyncio.sleep(0.02)
        await run.emit(f"{number},", name="numbers", append=True, last=number == 99)
        await asyncio.sleep(0.002)


async def flood(run: Run):
    """Puts out more than a socket's buffers hold."""
    for number in range(200):
        await run.emit("lorem ipsum " * 5000, name="flood", append=True, last=number == 199)
