"""An execution's statuses and the moves between them. The scripts refuse any other move, and the docs draw these."""

from typing import NamedTuple


class Status(NamedTuple):
    kind: str  # "active" keeps its run "running"; "idle" does not; "ended" has its result.
    shown: str  # What a client calls it.
    moves: str
    meaning: str


STATUSES = {
    "new": Status("idle", "queued", "held queued delayed sleeping", "called just now, and never stored so"),
    "held": Status("active", "queued", "held queued delayed cancelled", "waits for a place under its parent"),
    "queued": Status("active", "queued", "running delayed failed cancelled", "owed to a worker"),
    "running": Status(
        "active", "running", "running held queued delayed suspended asking stuck completed failed cancelled", "leased"
    ),
    "delayed": Status("active", "retrying", "held queued delayed cancelled", "waits for a set time, or for a limit"),
    "suspended": Status("idle", "running", "running held queued delayed cancelled", "a parent that waits for children"),
    "asking": Status("idle", "waiting", "held queued delayed cancelled", "waits for a person"),
    "sleeping": Status("idle", "sleeping", "completed cancelled", "a timer, or a wait for a signal"),
    "stuck": Status("idle", "stuck", "held queued delayed cancelled", "its code and its history disagree"),
    "completed": Status("ended", "completed", "held queued delayed sleeping", "has its output"),
    "failed": Status("ended", "failed", "held queued delayed sleeping", "has its error"),
    "cancelled": Status("ended", "cancelled", "held queued delayed sleeping", "no longer wanted"),
}
ENDED = frozenset(name for name, status in STATUSES.items() if status.kind == "ended")
RUN_STATUSES = ("running", "waiting", "stuck", "completed", "failed", "cancelled")

ALONE_AFTER_LOSSES = 2
"""An execution that has lost this many leases in a row runs with no other in its process, which finds the culprit."""

BUSY, WAITING = "busy", "parked"
"""An execution's load, as it is stored. A waiting one awaits only people or signals: it has no place, and its timeout
stands."""
