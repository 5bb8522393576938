"""How long a delivery that failed waits for its next attempt."""

import random

from isthmus.gateway.clock import HOUR, SECOND


def back_off(attempts: int) -> int:
    """Doubles from a second to an hour. It is spread, so that a receiver that comes back is not hit all at once."""
    return int(min(SECOND << (attempts - 1), HOUR) * random.uniform(0.8, 1.2))
