"""Files in the shape that shops and payment services export. The headings are theirs, and the rows are made up."""

import json
from decimal import Decimal

import pytest
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from orchestrator.batchfiles import BatchFileError, Choices, read_batch, read_batch_file
from orchestrator.errors import WorkflowDataError
from tests.batchfiles.test_read import patched, workbook


class Claim(BaseModel):
    order_id: str
    amount: Decimal | None = Field(default=None, description="How much to refund")
    amount_cents: int | None = None
    currency: str | None = None


def read(content, name="a.csv", annotation=list[str | Claim], hidden_rows=None, incomplete_rows=None, **columns):
    data = content.encode() if isinstance(content, str) else content
    schema = annotation and TypeAdapter(annotation).json_schema()
    return read_batch_file(name, data, schema, Choices(columns, hidden_rows, incomplete_rows))


def values(file):
    return [tuple(row[name] for name in Claim.model_fields if name in row) for row in file.input]


SHOPIFY = """\
Name,Email,Financial Status,Paid at,Currency,Subtotal,Shipping,Taxes,Total,Discount Code,Discount Amount,\
Lineitem quantity,Lineitem name,Lineitem price,Billing Name,Refunded Amount,Id
#1001,zoe@example.com,paid,2026-03-02 10:00:00 +0100,EUR,30.00,4.00,0.00,34.00,,0.00,1,Mug,12.00,Zoë Müller,0.00,5501
#1001,zoe@example.com,,,,,,,,,,1,Théière,18.00,,,
#1002,rene@example.com,paid,2026-03-03 11:00:00 +0100,EUR,20.00,0.00,0.00,20.00,,0.00,2,Café,10.00,René,0.00,5502
"""
STRIPE = """\
id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Converted Amount,Fee,Status,Customer Email
ch_1,2026-03-02 10:00:00,"1,200.00",0.00,usd,true,"1,200.00",35.10,Paid,a@example.com
ch_2,2026-03-03 10:00:00,20.00,0.00,usd,true,20.00,0.88,Paid,b@example.com
"""
PAYPAL = """\
\ufeff"Date","Time","TimeZone","Name","Type","Status","Currency","Gross","Fee","Net","Transaction ID","Invoice Number"
"03/02/2026","10:00:00","PST","Ann Lee","Website Payment","Completed","USD","34.00","-1.29","32.71","1AB","A-1"
"03/03/2026","10:00:00","PST","","General Withdrawal","Completed","USD","-30.00","0.00","-30.00","2CD",""
"""
AMAZON_ORDERS = """\
order-id\torder-item-id\tpurchase-date\tsku\tproduct-name\tquantity-purchased\tcurrency\titem-price\tshipping-price
111-1\t901\t2026-03-02T10:00:00+00:00\tM-1\tMug, 12" tall\t1\tUSD\t12.00\t4.00
111-1\t902\t2026-03-02T10:00:00+00:00\tT-1\tTeapot\t1\tUSD\t18.00\t0.00
"""
AMAZON_SETTLEMENT = """\
settlement-id\tdeposit-date\ttotal-amount\tcurrency\ttransaction-type\torder-id\tamount-type\tamount\tposted-date
77\t2026-03-17\t29.00\tUSD\t\t\t\t\t
77\t\t\t\tOrder\t111-1\tItemPrice\t12.00\t2026-03-02
77\t\t\t\tOrder\t111-1\tItemFees\t-3.00\t2026-03-02
77\t\t\t\tOrder\t111-2\tItemPrice\t20.00\t2026-03-03
"""
WOOCOMMERCE = """\
"Order Number","Order Status","Order Date","Item #",Item,SKU,Quantity,"Item Cost","Order Refund Amount",\
"Order Total Amount"
501,Completed,"2026-03-02 10:00",1,Mug,M-1,1,12.00,0,30.00
,,,2,Teapot,T-1,1,18.00,,
502,Processing,"2026-03-03 10:00",1,Beans,B-1,2,10.00,0,20.00
,,,,,,4,40.00,0,50.00
"""


def test_shopify_gives_one_row_for_each_order_and_says_what_it_left_out():
    file = read(SHOPIFY, order_id="Name")
    assert values(file) == [("#1001", "EUR"), ("#1002", "EUR")]
    assert (file.rows, file.used) == (2, {"order_id": "Name", "currency": "Currency"})
    assert sorted([*file.left_out, *file.used.values()]) == sorted(SHOPIFY.split("\n")[0].split(","))
    assert "1 item or summary line (row 3)" in file.notes[0]
    assert "No column gives amount" in file.warnings[0] and "'Total'" in file.warnings[0]


@pytest.mark.parametrize("text", [SHOPIFY, SHOPIFY.replace("#1001,zoe@example.com,,", ",,,")], ids=["repeat", "blank"])
def test_an_item_line_does_not_ask_for_the_default_beside_its_orders_total(text):
    file = read(text, order_id="name", amount="Total", currency="")
    assert (values(file), file.warnings) == ([("#1001", "34.00"), ("#1002", "20.00")], [])


def test_stripes_amount_is_taken_aloud_or_declined():
    file = read(STRIPE, order_id="id")
    assert values(file) == [("ch_1", "1200.00", "usd"), ("ch_2", "20.00", "usd")]
    assert "amount is taken from the column 'Amount'" in file.warnings[0] and "'Amount Refunded'" in file.warnings[0]
    declined = read(STRIPE, order_id="id", amount="")
    assert (values(declined), declined.warnings) == ([("ch_1", "usd"), ("ch_2", "usd")], [])
    assert "Amount" in declined.left_out


def test_paypal():
    assert values(read(PAYPAL, order_id="Transaction ID")) == [("1AB", "USD"), ("2CD", "USD")]
    with pytest.raises(BatchFileError, match="row 3, column order_id: the value is missing") as refusal:
        read(PAYPAL, order_id="Invoice Number", amount="Gross")
    assert (refusal.value.choice, refusal.value.options) == ("incomplete_rows", ["skip"])
    file = read(PAYPAL, order_id="Invoice Number", amount="Gross", incomplete_rows="skip")
    assert (values(file), file.notes) == ([("A-1", "34.00", "USD")], ["Left out: 1 row (row 3) with no order_id."])


def test_amazon():
    orders = read(AMAZON_ORDERS, "orders.txt")
    assert values(orders) == [("111-1", "USD")] * 2
    assert orders.notes == ["On more than one row: 1 value of order_id ('111-1')."]
    with pytest.raises(BatchFileError, match="'amount' is given on several lines of one item"):
        read(AMAZON_SETTLEMENT, "settlement.txt")
    settlement = read(AMAZON_SETTLEMENT, "settlement.txt", amount="")
    assert values(settlement) == [("111-1",), ("111-1",), ("111-2",)] and "(row 2)" in settlement.notes[0]


def test_woocommerce():
    file = read(WOOCOMMERCE, order_id="Order Number", amount="Order Total Amount")
    assert values(file) == [("501", "30.00"), ("502", "20.00")]
    assert file.notes[0] == "Left out: 1 summary row (row 5)."
    assert values(read(WOOCOMMERCE, order_id="Item #", amount=""))[:2] == [("1",), ("2",)]


def test_a_figure_on_an_item_line_is_never_dropped():
    with pytest.raises(BatchFileError, match="row 3, column order_id: the value is missing"):
        read(WOOCOMMERCE, order_id="Order Number", amount="Item Cost")


def test_a_forgotten_id_is_no_item_line():
    with pytest.raises(BatchFileError, match="row 3, column order_id: the value is missing"):
        read("order_id,customer\nA-1,Ann\n,Bob\n")
    assert values(read("order_id,Lineitem name\nA-1,Mug\n,Teapot\n")) == [("A-1",)]
    assert values(read("order_id,amount,note\nA-1,5,torn\nA-1,,\n")) == [("A-1", "5"), ("A-1",)]


@pytest.mark.parametrize("last", ["Total,7,", "TOTAL (2 orders),,", ",,Grand total", ",7,", "Subtotal,7,\nTotal:,9,"])
def test_a_summary_row_is_left_out_aloud(last):
    file = read(f"order_id,amount,note\nA-1,3,x\nA-2,4,y\n{last}\n")
    assert values(file) == [("A-1", "3"), ("A-2", "4")] and "summary row" in file.notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("customer,order_id\nAnn,A-1\nTotal,A-2", "row 3 looks like"), ("order_id,amount\nA,3\nB,4\n,8", "is missing")],
)
def test_what_may_be_an_item_is_not_taken_for_a_summary(text, cause):
    with pytest.raises(WorkflowDataError, match=cause):
        read(text)


@pytest.mark.parametrize("heading", ["Refund Amount", "Amount (EUR)", "Amonut", "To refund", "Betrag", "Value"])
def test_a_column_that_reads_like_the_amount_must_be_chosen_or_declined(heading):
    text = f"Order ID,Order Total,{heading}\nA-1,37.66,1.00\n"
    for name, content in (("a.csv", text), ("a.json", json.dumps([{"order_id": "A-1", heading: 1.0}]))):
        with pytest.raises(BatchFileError) as refusal:
            read(content, name)
        assert refusal.value.options == [f"amount={heading}", "amount="] and heading in refusal.value.headings
        assert Decimal(read(content, name, amount=heading).input[0]["amount"]) == 1
        assert values(read(content, name, amount="")) == [("A-1",)]


def test_of_two_amounts_neither_is_taken_unasked():
    with pytest.raises(BatchFileError, match="'Amount' or 'Refund amount'"):
        read("order_id,Amount,Refund amount\nA-1,37.66,1.00\n")
    plain = read("order_id,amount,ticket\nA-1,1.00,4711\n")
    assert (values(plain), plain.warnings, plain.left_out) == ([("A-1", "1.00")], [], ["ticket"])


@pytest.mark.parametrize("cell", ['"1,234"', "$12.00", "12.00 EUR"])
def test_a_chosen_column_refuses_what_is_ambiguous(cell):
    with pytest.raises(WorkflowDataError, match=r"row 2, column amount: .* (ambiguous|not a number)"):
        read(f"Name,Total\n#1,{cell}\n", order_id="Name", amount="Total")


def test_rows_without_an_amount_are_named():
    table = read("order_id,amount,amount_cents\nA-1,1.00,\nA-2,,\nA-3,,0\n")
    assert table.notes == ["No amount or amount_cents is given in 1 row (row 3): the default applies."]
    records = read('[{"order_id": "A-1", "amount": 1}, {"order_id": "A-2", "amount": null}, "A-3"]', "a.json")
    assert records.notes == ["No amount is given in 2 items (items 2, 3): the default applies."]


def test_a_refusal_lists_every_heading():
    headings = [f"A heading that is far longer than forty characters, number {n}" for n in range(80)]
    with pytest.raises(BatchFileError) as refusal:
        read(";".join(headings) + "\n" + ";".join("1" * 80))
    assert all(repr(heading) in str(refusal.value) for heading in headings)
    assert (refusal.value.headings, refusal.value.options) == (headings, ["order_id=HEADING"])
    assert refusal.value.fields == list(Claim.model_fields)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"order_id": "Nmae"}, "no column 'Nmae'. Row 1 holds 'Name'"),
        ({"order_id": "Name", "amount": "Totl"}, "no column 'Totl'"),
        ({"order": "Name"}, "no field 'order'. Its fields are order_id, amount"),
        ({"order_id": ""}, "the flow needs order_id"),
        ({"order_id": "Name", "amount": "name"}, "chosen twice"),
        ({"order_id": "Name", "Order ID": "Id"}, "two columns are chosen for order_id"),
    ],
)
def test_a_choice_that_cannot_hold_is_refused(columns, cause):
    with pytest.raises(WorkflowDataError, match=cause):
        read(SHOPIFY, **columns)


def test_a_choice_wins_over_a_heading_of_the_fields_own_name():
    class Open(BaseModel):
        model_config = ConfigDict(extra="allow")
        order_id: str

    text = "Order ID,#,Note\n5501,A-1,x\n"
    assert read(text, annotation=list[Open], order_id="#").input == [{"order_id": "A-1", "note": "x"}]
    assert read(text, annotation=None, order_id="#").input == [{"order_id": "A-1", "note": "x"}]
    assert read(text, annotation=list[str], value="#").input == ["A-1"]
    with pytest.raises(BatchFileError, match="no column 'Name'"):
        read("A-1\nA-2\n", order_id="Name")


def hide(book):
    book.worksheets[0].row_dimensions[3].hidden = True
    book.worksheets[0].row_dimensions[4].height = 7


@pytest.mark.parametrize("header", [["order_id"], ["A-0"]])
def test_hidden_rows_are_counted_and_the_person_chooses(header):
    data = patched(workbook([header, ["A-1"], ["A-2"], ["A-3"], ["A-4"]], edit=hide), b'ht="7"', b'ht="0"')
    with pytest.raises(BatchFileError, match=r"filters out 2 rows \(rows 3, 4\)") as refusal:
        read(data, "a.xlsx")
    assert (refusal.value.choice, refusal.value.options) == ("hidden_rows", ["skip", "include"])
    skipped, included = (read(data, "a.xlsx", hidden_rows=choice) for choice in ("skip", "include"))
    assert ("A-2" in str(skipped.input), "A-4" in str(skipped.input), "A-2" in str(included.input)) == (0, 1, 1)
    assert (included.rows - skipped.rows, skipped.hidden_rows, included.hidden_rows) == (2, 2, 2)


def test_a_hidden_column_that_is_read_gets_a_warning():
    def hide_amount(book):
        book.worksheets[0].column_dimensions["B"].hidden = True

    file = read(workbook([["order_id", "amount"], ["A-1", 5]], edit=hide_amount), "a.xlsx")
    assert file.warnings == ["The sheet hides 'amount', which the flow reads all the same."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("id", ["Ä", "Zoë-€5", "“½”©", "ÀÉÎÕÜàéîõü"])
def test_text_as_windows_saves_it(encoding, id):
    file = read(f"order_id\tnote\r\n{id}\tx\r\n".encode(encoding), "a.txt")
    assert values(file) == [(id,)] and ("Windows-1252" in "".join(file.notes)) == (encoding == "cp1252")


@pytest.mark.parametrize("data", [b"order_id\nA\x81\n", "order_id\nA-1\n".encode("utf-16-le"), b"%PDF\x00\xe2"])
def test_other_bytes_are_refused(data):
    with pytest.raises(WorkflowDataError, match="not text in UTF-8, UTF-16 or Windows-1252"):
        read(data)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "```csv\r\norder_id\r\nA-1\r\n```\r\n"),
        ("a.txt", "\n~~~\nA-1\n~~~"),
        ("a.json", '```json\n["A-1"]\n```'),
        ("a.md", "| order_id | note |\n|---|:-:|\n| A-1 | x |\n"),
        ("a.csv", 'order_id,note\nA-1,"See\n```\nlog\n```"'),
    ],
)
def test_markdown_around_a_list_is_no_order(name, text):
    assert read(text, name).input in (["A-1"], [{"order_id": "A-1"}])


def test_a_fence_among_other_text_is_refused():
    with pytest.raises(WorkflowDataError, match="row 5 is a Markdown fence"):
        read("Here they are:\n```\norder_id\nA-1\n```\nAnything else?")


def test_read_batch_logs_what_it_leaves_out(caplog):
    schema = TypeAdapter(list[Claim]).json_schema()
    rows = read_batch("a.csv", b"March\nName,note,\nA-1,x,7\n", schema, Choices({"order_id": "Name"}))
    assert rows == [{"order_id": "A-1"}]
    assert "'note', 'column 3, with no heading'" in caplog.text and "(row 1) above the header" in caplog.text
