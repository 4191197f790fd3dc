import io
import json
import zipfile
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

import openpyxl
import pytest
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model

from orchestrator.batchfiles import MAX_BYTES, MAX_ROWS, read_batch
from orchestrator.errors import LimitError, WorkflowDataError


class Row(BaseModel):
    order_id: str
    amount_usd: Decimal = Field(ge=Decimal("0.01"))
    days: int
    disputed: bool


class OrderRow(BaseModel):
    order_id: str


CLEAN = [
    Row(order_id="00123", amount_usd=Decimal("12.5"), days=3, disputed=False),
    Row(order_id="A-7", amount_usd=Decimal("1234.56"), days=40, disputed=True),
]
HEADER = ["order_id", "amount_usd", "days", "disputed"]
CSV = "order_id,amount_usd,days,disputed\n00123,12.50,3,false\nA-7,1234.56,40,true\n"
RECORDS = [
    '{"order_id": "00123", "amount_usd": 12.5, "days": 3, "disputed": false}',
    '{"Order ID": "A-7", "amount_usd": "1234.56", "days": 40.0, "disputed": "yes", "note": [1]}',
]
CELLS = [HEADER, ["00123", 12.5, 3, False], ["A-7", 1234.56, 40, True]]
IDS = list[str | OrderRow]


def read(name, content, annotation=list[Row]):
    data = content.encode() if isinstance(content, str) else content
    result = read_batch(name, data, annotation and TypeAdapter(annotation).json_schema())
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    return result


def column(kind, *cells, name="x"):
    text = "\n".join(f"{cell};0" for cell in (name, *cells))
    return [row[name] for row in read("a.csv", text, list[create_model("One", **{name: (kind, ...)})])]


def workbook(*sheets, edit=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def patched(data, old, new):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(result, "w") as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return result.getvalue()


def pad_id(book):
    book.worksheets[0]["A2"].number_format = "00000"


def hide_first(book):
    book.worksheets[0].sheet_state = "hidden"
    book.active = 1


FORMULA = workbook([HEADER, ["00123", "=10+2.5", 3, False], CELLS[2]])
SAVED = {
    "clean.csv": CSV,
    "bom-crlf.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "tabs.tsv": CSV.replace(",", "\t"),
    "tabs.txt": CSV.replace(",", "\t"),
    "semicolons.csv": CSV.replace(",", ";").replace(".", ","),
    "sep-line.csv": "sep=;\n" + CSV.replace(",", ";"),
    "title.csv": "Refunds, March; final\n\nExported,2026-03-31\n" + CSV,
    "title-semicolons.csv": "Refunds, March, final\n;;;\n" + CSV.replace(",", ";"),
    "blank-rows.csv": CSV.replace("\n", "\n,,,\n  \n"),
    "total.csv": CSV + "Total,1247.06,,\n",
    "spaces.csv": CSV.replace(",", " , "),
    "trailing-separator.csv": CSV.replace("\n", ",\n"),
    "pasted-twice.csv": CSV.replace("A-7", ",".join(HEADER) + "\nA-7"),
    "words.csv": 'Note,Disputed?,Order ID,Amount (USD),Days\n"a\nb",NO,00123,$12.50,3\n,Yes,A-7,"1,234.56",40\n',
    "grouped.csv": "orderId;amount_usd;days;disputed\n00123;12,5;3,0;FALSE\nA-7;1.234,56;40;TRUE",
    "list.json": "\ufeff[" + ",\n".join(RECORDS) + "]",
    "envelope.json": '{"exported": "today", "orders": [' + ",".join(RECORDS) + "]}",
    "lines.jsonl": "\r\n\r\n".join(RECORDS),
    "lines.json": "\n".join(RECORDS),
    "list.jsonl": "[\n" + ",\n".join(RECORDS) + "\n]",
    "clean.xlsx": workbook(CELLS),
    "title.xlsx": workbook([["Read me"]], [["Refunds"], [], *([None, *row] for row in CELLS)]),
    "padded-id.xlsx": workbook([HEADER, [123, "12,50", "3", "no"], CELLS[2]], edit=pad_id),
    "float-noise.xlsx": patched(workbook(CELLS), b">1234.56<", b">1234.5600000000002<"),
    "hidden-sheet.xlsx": workbook(CELLS[:2], CELLS, edit=hide_first),
    "wrong-size.xlsx": patched(workbook(CELLS), b'ref="A1:D3"', b'ref="A1:A1"'),
    "formula.xlsx": patched(FORMULA, b"<v />" if not openpyxl.LXML else b"<v></v>", b"<v>12.5</v>"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(name):
    assert [Row(**row) for row in read(name, SAVED[name])] == CLEAN


REFUSED = {
    "missing.csv": (CSV.replace("days", "age"), "no column days. Row 1 holds .*'age'"),
    "missing-semicolons.csv": (CSV.replace("days", "age").replace(",", ";"), "no column days\\."),
    "type.csv": ("Title\n\n" + CSV.replace("40", "many"), "row 5, column days: 'many' is not a number"),
    "fraction.csv": (CSV.replace("40", "40.5"), "row 3, column days: '40.5' is not a whole number"),
    "flag.csv": (CSV.replace("true", "maybe"), "row 3, column disputed: 'maybe' is neither"),
    "blank.csv": (CSV.replace("A-7", ""), "row 3, column order_id: the value is missing"),
    "negative.csv": (CSV.replace("12.50", "-1"), r"row 2, column amount_usd: '-1' is not allowed \(minimum: 0.01"),
    "euros.csv": (CSV.replace("12.50", "€12.50"), "row 2, column amount_usd: .* is not a number"),
    "huge.csv": (CSV.replace("12.50", "1e999"), "row 2, column amount_usd: .* out of range"),
    "bare-comma.csv": (CSV.replace("12.50", "12,50"), "row 2 has 5 cells, but the header has 4"),
    "quote.csv": (CSV.replace("00123", '"00123'), "row 2 cannot be read"),
    "rounded-id.csv": (CSV.replace("A-7", "1.23457E+11"), "row 3, column order_id: .* lost digits"),
    "twice.csv": (CSV.replace("disputed", "disputed,Order ID"), "'order_id' and 'Order ID' have the same name"),
    "header-only.csv": (",".join(HEADER), "a header but no rows"),
    "empty.csv": (b"", "it is empty"),
    "bom-only.csv": ("\ufeff", "it is empty"),
    "escape.csv": (CSV.replace("40", "\x1b[2J"), r"'\\x1b\[2J' is not a number"),
    "broken.json": ('[\n{"order_id": }]', "line 2, column 14 is not valid JSON"),
    "broken.jsonl": (RECORDS[0] + "\n\n{", "line 3, column 2 is not valid JSON"),
    "nan.json": ('[{"amount_usd": NaN}]', "NaN is not a number"),
    "key-twice.json": ('[{"days": 1, "days": 2}]', "the key 'days' twice"),
    "scalar.json": ("[7]", "item 1: '7' is not an object"),
    "deep.json": ("[" * 100_000, "out of range"),
    "old.xls": (b"\xd0\xcf", "Save it as .xlsx"),
    "text.xlsx": (CSV, "not a readable XLSX"),
    "two-sheets.xlsx": (workbook(CELLS, CELLS), "could each be the batch"),
    "unsaved.xlsx": (FORMULA, "row 2, column amount_usd: the formula has no saved value"),
    "error.xlsx": (workbook([HEADER, ["#N/A", 1, 1, True]]), "row 2, column order_id: '#N/A' is a spreadsheet error"),
    "long-id.xlsx": (workbook([HEADER, [1.234567890123456e17, 1, 1, True]]), "row 2, column order_id: .* lost digits"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_the_place_and_the_cause(name):
    content, message = REFUSED[name]
    with pytest.raises(WorkflowDataError, match=f"^{name}: .*{message}"):
        read(name, content)


def test_several_problems_are_reported_at_once_but_not_all():
    with pytest.raises(WorkflowDataError) as refusal:
        column(int, *["many"] * 50)
    assert str(refusal.value).count("is not a number") == 5
    assert str(refusal.value).endswith("More problems follow.")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "12,50"], ["1234", "12.50"]),
        (["1.234", "12.50"], ["1.234", "12.50"]),
        (["1,234", "1,000,000"], ["1234", "1000000"]),
        (["0,125", "1\u00a0234,5", "1'234.5", "1E+3", "\u22125"], ["0.125", "1234.5", "1234.5", "1000", "-5"]),
        (["0.1000000000000000055511"], ["0.1000000000000000055511"]),
    ],
)
def test_a_column_settles_its_own_decimal_mark(cells, expected):
    assert column(Decimal, *cells) == expected


@pytest.mark.parametrize("cells", [["1.234"], ["1,234", "7"], ["1,234", "1.5", "1,5"]])
def test_a_number_that_reads_two_ways_is_refused(cells):
    with pytest.raises(WorkflowDataError, match=r"row 2, column x: .* may mean 1234 or 1\.234"):
        column(Decimal, *cells)


@pytest.mark.parametrize("cell", ["1,23,4", "12²", "1_000", "NaN", "-", "12 50", "5%"])
def test_what_only_resembles_a_number_is_refused(cell):
    with pytest.raises(WorkflowDataError, match="is not a number"):
        column(Decimal, cell)


def test_money_in_json_keeps_every_digit():
    (row,) = read("a.json", RECORDS[0].replace("12.5", "12345678901234567.89"))
    assert row["amount_usd"] == "12345678901234567.89"
    assert read("a.json", "[0.1, 12345678901234567.89]", None) == [0.1, "12345678901234567.89"]


def test_dates():
    assert column(date, "2026-03-01", "01.02.2026", "2026/03/04") == ["2026-03-01", "2026-02-01", "2026-03-04"]
    assert column(date, "01/02/2026", "3/31/2026") == ["2026-01-02", "2026-03-31"]
    with pytest.raises(WorkflowDataError, match="Write 2026-02-01 or 2026-01-02"):
        column(date, "01/02/2026")
    model = create_model("Dated", on=(date, ...), at=(datetime, ...))
    data = workbook([["on", "at"], [date(2026, 3, 1), datetime(2026, 3, 1, 9, 30)]])
    assert read("a.xlsx", data, list[model]) == [{"on": "2026-03-01", "at": "2026-03-01T09:30:00"}]


def test_blanks_choices_and_nested_cells():
    class Loose(BaseModel):
        model_config = ConfigDict(extra="forbid")
        kind: Literal["Card", "Cash"]
        limit: float | None
        tags: list[str] = []

    text = 'kind,limit,tags\ncard,,\nCASH,1.5,"[""a""]"'
    assert read("a.csv", text, list[Loose]) == [
        {"kind": "Card", "limit": None},
        {"kind": "Cash", "limit": 1.5, "tags": ["a"]},
    ]
    with pytest.raises(WorkflowDataError, match=r"'cheque' is not allowed .*Card"):
        read("a.csv", text.replace("card", "cheque"), list[Loose])
    with pytest.raises(WorkflowDataError, match="takes no column 'tag'"):
        read("a.csv", text.replace("tags", "tag"), list[Loose])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Order ID\n007\n8\n"),
        ("a.csv", "Refunds, March 2026\n\nOrder ID\n007\n8\n"),
        ("a.csv", "Customer;Order ID\nLee, Ann;007\nRoy;8\n"),
        ("a.txt", "007\n8\n"),
        ("a.json", '["007", {"Order ID": 8}]'),
        ("a.json", '{"orders": ["007", 8]}'),
        ("a.xlsx", workbook([["007"], [8]])),
    ],
)
def test_order_ids_come_bare_or_in_rows(name, content):
    assert [item if isinstance(item, str) else item["order_id"] for item in read(name, content, IDS)] == ["007", "8"]


def test_another_heading_is_never_taken_for_an_id():
    with pytest.raises(WorkflowDataError, match="no column order_id"):
        read("a.csv", "invoice\n007\n", IDS)
    with pytest.raises(WorkflowDataError, match="Its objects have the keys 'invoice"):
        read("a.json", '{"invoice": "007", "tags": ["8"]}', IDS)


def test_a_list_of_values():
    assert read("a.csv", "count\n1\n2", list[int]) == read("a.csv", "1\n2", list[int]) == [1, 2]
    assert read("a.csv", "value\npear\nfig", list[str]) == ["pear", "fig"]
    with pytest.raises(WorkflowDataError, match="may be a heading or a value"):
        read("a.csv", "pear\nfig", list[str])


@pytest.mark.parametrize("annotation", [None, Any, list, list[dict]])
def test_with_no_columns_to_go_by_cells_stay_text(annotation):
    text = "Refunds\n\nOrder ID;amountUsd\n007;1,5\n008;2,5\n"
    expected = [{"order_id": "007", "amount_usd": "1,5"}, {"order_id": "008", "amount_usd": "2,5"}]
    assert read("a.csv", text, annotation) == expected


def test_a_table_fills_the_one_list_of_an_object():
    batch = create_model("Batch", rows=(list[OrderRow], ...), dry_run=(bool, False))
    assert read("a.csv", "Order ID\n1", batch) == {"rows": [{"order_id": "1"}]}
    document = '{"dry_run": true, "rows": [{"order_id": 1}]}'
    assert read("a.json", document, batch) == {"dry_run": True, "rows": [{"order_id": "1"}]}


def test_a_flow_that_takes_one_value():
    assert read("a.py", "print(1)\n", str) == "print(1)\n"
    assert read("a.json", '{"order_id": "1"}', OrderRow) == {"order_id": "1"}
    with pytest.raises(WorkflowDataError, match="takes one value, not a table"):
        read("a.csv", CSV, str)


def test_a_hundred_thousand_rows_fit():
    rows = read("a.csv", "order_id\n" + "".join(f"{n:06d}\n" for n in range(100_000)), IDS)
    assert (len(rows), rows[-1]) == (100_000, {"order_id": "099999"})


def test_limits():
    with pytest.raises(LimitError, match="larger than 64 MiB"):
        read("a.csv", bytes(MAX_BYTES + 1))
    with pytest.raises(LimitError, match="more than 250,000 rows"):
        read("a.csv", "order_id\n" + "1\n" * (MAX_ROWS + 1), IDS)
    with pytest.raises(LimitError, match="more than 250,000 rows"):
        read("a.jsonl", "1\n" * (MAX_ROWS + 1), IDS)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("sheet.xml", "")
        archive.filelist[0].file_size = 2**30
    with pytest.raises(LimitError, match="unpacks to more than"):
        read("a.xlsx", packed.getvalue())


@pytest.mark.parametrize(
    ("name", "parts", "limit"),
    [
        ("a.json", ("[", "[],", "[]]"), "750,000 lists and objects"),
        ("a.jsonl", ("[", "0,", "0]"), "3,000,000 values"),
        ("a.jsonl", ("1", "\n", "2"), "2,097,152 lines"),
        ("a.csv", ("order_id\n", ",,,,", "1"), "10,000,000 cells"),
    ],
)
def test_a_small_file_of_very_many_parts_is_refused(name, parts, limit):
    with pytest.raises(LimitError, match=limit):
        read(name, parts[0] + parts[1] * 3_000_000 + parts[2], None)


def test_the_json_in_all_cells_counts_together():
    cell = '"[' + "[]," * 30_000 + '[]]"\n'
    with pytest.raises(LimitError, match="the JSON in its cells"):
        read("a.csv", "tags\n" + cell * 30, list[create_model("Tagged", tags=(list, ...))])
