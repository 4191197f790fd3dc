"""The bounds of a limit, and how priorities are ordered."""

import re
from typing import Literal

NAME = re.compile(r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$")
LARGEST_RATE = 10**12
LONGEST_PER = 366 * 86400

Priority = Literal["high", "normal", "low"]
PRIORITIES = {"high": 1, "normal": 2, "low": 3}
BAND = 10**15
"""A place in a line or among waiters is one score: a small number of these, plus a time or a ticket."""
TICKS_PER_MS = 100
"""The unit of that time."""
