"""Lengths and points of time as users give and read them. The store counts in milliseconds."""

import datetime as dt
from typing import Any

from orchestrator.errors import WorkflowDataError

CENTURY_MS = 100 * 365 * 86_400_000


def milliseconds(span: Any, what: str) -> int:
    """Of seconds or a `timedelta`."""
    seconds = span.total_seconds() if isinstance(span, dt.timedelta) else span
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds * 1000 <= CENTURY_MS:
        raise WorkflowDataError(f"{what} must be seconds or a timedelta, from 0 to 100 years, not {span!r:.60}.")
    return round(seconds * 1000)


def instant(moment: Any, what: str) -> int:
    """Rounded up, so that nothing happens early."""
    if not isinstance(moment, dt.datetime) or moment.utcoffset() is None or not 1970 <= moment.year < 2200:
        raise WorkflowDataError(
            f"{what} must be a datetime with a time zone, between 1970 and 2200, such as "
            f"datetime(2030, 1, 31, 9, tzinfo=UTC), not {moment!r:.80}."
        )
    return -((dt.datetime.fromtimestamp(0, dt.UTC) - moment) // dt.timedelta(milliseconds=1))


def duration(seconds: float) -> str:
    """For people to read."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{max(seconds, 0) * 1000:.0f} ms"
