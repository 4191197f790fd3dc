"""When a schedule is due. Times are milliseconds."""

import dataclasses
import datetime as dt
import difflib
import json
import zoneinfo
from collections.abc import Iterator
from typing import Any, Self

from cronsim import CronSim, CronSimError
from dateutil import tz

from orchestrator.errors import WorkflowDataError
from orchestrator.values.digest import dumps
from orchestrator.values.durations import milliseconds

_LONGEST_CLOCK_CHANGE = dt.timedelta(hours=3)


@dataclasses.dataclass(frozen=True)
class Timing:
    cron: str | None
    every_ms: int | None
    timezone: str

    @classmethod
    def checked(cls, cron: Any, every: Any, timezone: Any) -> Self:
        if (cron is None) == (every is None):
            raise WorkflowDataError("A schedule takes either `cron`, such as '30 2 * * *', or `every`. Give one.")
        _check_zone(timezone)
        if cron is not None:
            return cls(_checked_cron(cron), None, timezone)
        if (every_ms := milliseconds(every, "every")) < 1000:
            raise WorkflowDataError(f"every must be at least 1 s, not {every_ms / 1000:g} s.")
        return cls(None, every_ms, timezone)

    @classmethod
    def load(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def dump(self) -> str:
        return dumps(dataclasses.asdict(self))

    def first(self, now: int) -> int:
        return self.after(now if self.cron else now - now % 1000)

    def after(self, due: int) -> int:
        if self.every_ms:
            return due + self.every_ms
        return next(time for time in self._times(due, reverse=False) if time > due)

    def latest(self, due: int, now: int) -> int:
        """The last due time up to `now`, given one that has passed."""
        if self.every_ms:
            return now - (now - due) % self.every_ms
        return max(due, next(time for time in self._times(now, reverse=True) if time <= now))

    def _times(self, near: int, reverse: bool) -> Iterator[int]:
        """The expression is read against the clock on the wall, so that each of its times has one instant."""
        zone = zoneinfo.ZoneInfo(self.timezone)
        wall = dt.datetime.fromtimestamp(near // 1000, zone).replace(tzinfo=None)
        for time in CronSim(str(self.cron), wall + _LONGEST_CLOCK_CHANGE * reverse, reverse):
            while not tz.datetime_exists(time, zone):
                time += dt.timedelta(minutes=1)
            yield round(time.replace(tzinfo=zone, fold=0).timestamp() * 1000)


def _check_zone(name: Any) -> None:
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        known = sorted(zoneinfo.available_timezones())
        near = [zone for zone in known if zone.lower().endswith(f"/{name}".lower())]
        example = (near or difflib.get_close_matches(str(name)[:60], known, 1) or ["Europe/Berlin"])[0]
        raise WorkflowDataError(f"There is no time zone {name!r:.60}. Use an IANA name, such as {example}.") from None


def _checked_cron(cron: Any) -> str:
    if not isinstance(cron, str) or len(cron) > 500 or len(cron.split()) != 5:
        problem = "It does not have five fields"
    else:
        try:
            if next(CronSim(cron, dt.datetime(2000, 1, 1)), None):
                return " ".join(cron.split())
            problem = "No date matches it"
        except CronSimError as error:
            problem = str(error)
    raise WorkflowDataError(
        f"The cron expression {cron!r:.80} is not valid. {problem}. "
        "Write minute, hour, day-of-month, month and day-of-week, as in '30 2 * * MON-FRI'."
    )
