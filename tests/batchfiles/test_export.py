import csv
import io
import json

import pytest

from orchestrator.batchfiles import export
from orchestrator.errors import WorkflowDataError

ROWS = [{"order_id": "007", "paid": True, "cents": -5}, {"order_id": "Ä,\n8", "cents": None, "tags": ["a"]}]


def table(output, **dialect):
    return list(csv.reader(io.StringIO(export(output, "csv"), newline=""), **dialect))


@pytest.mark.parametrize("output", [ROWS, {"items": ROWS, "totals": {"refunded": 1}, "warnings": []}])
def test_the_rows_of_an_output(output):
    assert json.loads(export(output, "json")) == ROWS
    assert table(output) == [
        ["order_id", "paid", "cents", "tags"],
        ["007", "true", "-5", ""],
        ["Ä,\n8", "", "", '["a"]'],
    ]


def test_outputs_that_are_no_table():
    assert table({"outcome": "denied"}) == [["outcome"], ["denied"]]
    assert table([1, 2]) == [["value"], ["1"], ["2"]]
    assert table({"items": [], "totals": {}}) == []
    assert json.loads(export({"a": ROWS, "b": ROWS}, "json")) == {"a": ROWS, "b": ROWS}


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "  =1", "\tx", "\uff1d1"])
def test_a_formula_stays_text_in_csv_and_unchanged_in_json(text):
    assert table([{text: text}]) == [["'" + text], ["'" + text]]
    assert json.loads(export([{"a": text}], "json")) == [{"a": text}]


def test_a_formula_stays_text_where_the_spreadsheet_splits_at_semicolons():
    assert table([{"note": "ok;=1+1"}], delimiter=";")[1] == ["ok", "'=1+1"]


def test_an_unknown_format_is_refused():
    with pytest.raises(WorkflowDataError, match="Use csv or json"):
        export(ROWS, "xml")
