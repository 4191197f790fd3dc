"""A time's zone as data, and back. An offset alone would forget when summer time begins."""

import datetime as dt
import os
import re
import sys
import zoneinfo
from typing import Any, TypeVar

from dateutil import tz

from orchestrator.errors import MissingCodeError

_Moment = TypeVar("_Moment", dt.datetime, dt.time)
_KEY = re.compile(r"[\w+-]+(/[\w+-]+)*")
"""Never a path: dateutil would open any file."""


def zone_of(moment: dt.datetime | dt.time) -> list[Any] | None:
    """The zone's kind and what makes it again. None for one whose rules have no name."""
    zone: Any = moment.tzinfo
    if zone is None:
        return ["none"]
    if isinstance(zone, zoneinfo.ZoneInfo):
        return ["zoneinfo", zone.key] if zone.key else None
    if isinstance(zone, tz.tzutc):
        return ["dateutil.utc"]
    if isinstance(zone, tz.tzoffset):
        return ["dateutil.offset", zone.tzname(None)]
    if type(zone).__module__.partition(".")[0] == "pytz" and zone.zone:
        return ["pytz", zone.zone, *zone.__reduce__()[1][1:]]
    if isinstance(zone, tz.tzstr) and zone == tz.tzstr(_source(zone)):
        return ["dateutil.rule", _source(zone)]
    if isinstance(zone, tz.tzfile) or (isinstance(zone, tz.tzlocal) and zone.utcoffset(None) is None):
        again = _dateutil_zone(key := _dateutil_key(zone))
        if again and moment.replace(tzinfo=again).utcoffset() == moment.utcoffset():
            return ["dateutil", key]
    try:
        offset = zone.utcoffset(None)
    except Exception:  # Rules that need a date.
        return None
    if offset is None or offset != moment.utcoffset():
        return None
    named = type(zone) is dt.timezone and zone.tzname(None) != dt.timezone(offset).tzname(None)
    return ["offset", zone.tzname(None)] if named else ["offset"]


def _source(zone: dt.tzinfo) -> str:
    """dateutil tells the file or the rule nowhere but in the `repr`."""
    return repr(zone).partition("(")[2][1:-2]


def _dateutil_key(zone: dt.tzinfo) -> str:
    local = os.environ.get("TZ", "").removeprefix(":") or "/etc/localtime"
    file = local if isinstance(zone, tz.tzlocal) else _source(zone)
    if os.path.isabs(file) and "zoneinfo/" not in file:
        file = os.path.realpath(file)
    return file.rpartition("zoneinfo/")[2]


def _dateutil_zone(key: str) -> dt.tzinfo | None:
    zone = tz.gettz(key) if _KEY.fullmatch(key) else None
    return zone if isinstance(zone, tz.tzfile) else None


def is_told_by_text(moment: dt.datetime | dt.time, zone: list[Any]) -> bool:
    """Whether the ISO text, with the key of a `ZoneInfo`, gives a time that behaves the same."""
    if zone[0] == "zoneinfo" and isinstance(moment, dt.datetime):
        try:
            again = moment.astimezone(dt.UTC).astimezone(moment.tzinfo)
        except OverflowError:
            return False
        return (again.time(), again.fold) == (moment.time(), moment.fold)
    return not moment.fold and zone in (["none"], ["offset"], ["dateutil.utc"])


def in_zone(moment: _Moment, zone: list[Any], fold: int) -> _Moment:
    """`moment` is as its ISO text gives it."""
    offset = moment.utcoffset()
    placed = moment.replace(tzinfo=_zone(zone, offset), fold=fold)
    if isinstance(moment, dt.datetime) and placed.utcoffset() != offset:
        return moment.astimezone(placed.tzinfo)  # The zone's rules have changed since. The instant stands.
    return placed


def _zone(zone: list[Any], offset: Any) -> Any:
    kind, *details = zone
    match kind:
        case "none":
            return None
        case "offset":
            return dt.timezone(offset, *details)
        case "dateutil.utc":
            return tz.UTC
        case "dateutil.offset":
            return tz.tzoffset(details[0], offset)
        case "dateutil.rule":
            return tz.tzstr(details[0])
        case "dateutil" if found := _dateutil_zone(details[0]):
            return found
        case "zoneinfo":
            return named_zone(details[0])
        case "pytz" if pytz := sys.modules.get("pytz"):
            return pytz.tzinfo.unpickler(*details)
        case "pytz":  # Its zones keep one offset too, until code that has imported it asks for another.
            return dt.timezone(offset) if offset is not None else None
    raise MissingCodeError(f"A recorded time needs the zone {details}, which this machine lacks")


def named_zone(key: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(key)
    except zoneinfo.ZoneInfoNotFoundError:
        raise MissingCodeError(f"A recorded time needs the zone {key}, which this machine lacks") from None
