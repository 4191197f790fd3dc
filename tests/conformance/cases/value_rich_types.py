"""Dates, decimals, bytes, tuples, sets and int keys reach an unannotated successor unchanged."""

import datetime
import decimal

from orchestrator import START, Workflow


def statement(node_input):
    return {
        "day": datetime.date(2026, 2, 3),
        "at": datetime.datetime(2026, 2, 3, 4, 5, 6),
        "total": decimal.Decimal("10.10"),
        "pdf": b"%PDF\xff\x00",
        "pair": (1, 2),
        "tags": {"vip"},
        "by_year": {2026: 1},
    }


def describe(node_input):
    return {key: repr(value) for key, value in node_input.items()}


root = Workflow(name="value_rich_types", edges=[(START, statement, describe)])
INPUT = "S-1"
EXPECT = {
    "status": "completed",
    "output": {
        "at": "datetime.datetime(2026, 2, 3, 4, 5, 6)",
        "by_year": "{2026: 1}",
        "day": "datetime.date(2026, 2, 3)",
        "pair": "(1, 2)",
        "pdf": "b'%PDF\\xff\\x00'",
        "tags": "{'vip'}",
        "total": "Decimal('10.10')",
    },
}
