"""A time in a dateutil zone still knows about summer time in the next node."""

import datetime

from dateutil import tz

from orchestrator import START, Workflow


def ordered(node_input):
    return datetime.datetime(2026, 1, 10, 9, tzinfo=tz.gettz("Europe/Berlin"))


def due(node_input):
    return (node_input + datetime.timedelta(days=180)).isoformat()


root = Workflow(name="value_zone_of_dateutil", edges=[(START, ordered, due)])
INPUT = None
EXPECT = {"status": "completed", "output": "2026-07-09T09:00:00+02:00"}
