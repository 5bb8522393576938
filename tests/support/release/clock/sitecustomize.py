"""Moves the clock of a Python process that has this folder in PYTHONPATH by TEST_CLOCK_SHIFT seconds."""

import os
import time

_SHIFT = int(os.environ["TEST_CLOCK_SHIFT"])
_time, _time_ns = time.time, time.time_ns
time.time = lambda: _time() + _SHIFT
time.time_ns = lambda: _time_ns() + _SHIFT * 10**9
