"""The sample batches, saved in each form, through `orchestrator run --file`."""

import csv
import json

import openpyxl
import pytest

from tests.support.cluster import ROOT, Cluster

SAMPLE = ROOT / "flows/samples/review.csv"
HEADINGS = ["Order ID", "Amount (USD)", "Placed days ago", "Chargeback open", "Prior refunds 12mo"]
FIELDS, *TEXT = csv.reader(SAMPLE.read_text().splitlines())
ROWS = [[id, float(usd), int(days), flag == "true", int(prior)] for id, usd, days, flag, prior in TEXT]
RECORDS = [dict(zip(FIELDS, row, strict=True)) for row in ROWS]
DECISIONS = ["AUTO_APPROVE", "AUTO_APPROVE", "MANUAL_REVIEW", "DENY", "DENY", "MANUAL_REVIEW", "MANUAL_REVIEW"]


def german_excel(path):
    rows = [f"{id};{usd:.2f};{days};{'yes' if flag else 'no'};{n}".replace(".", ",") for id, usd, days, flag, n in ROWS]
    lines = ["Refunds, März;;;;", "", ";".join(HEADINGS), *rows[:3], ";;;;", *rows[3:], ""]
    path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))


def workbook(path):
    book = openpyxl.Workbook()
    for row in [["Refunds"], [], HEADINGS, *([int(id), *rest] for id, *rest in ROWS)]:
        book.active.append(row)
    for cell in book.active["A"][3:]:
        cell.number_format = "00000"
    book.save(path)


FORMS = {
    "clean.csv": lambda path: path.write_bytes(SAMPLE.read_bytes()),
    "german.csv": german_excel,
    "review.tsv": lambda path: path.write_text(SAMPLE.read_text().replace(",", "\t").upper()),
    "review.json": lambda path: path.write_text(json.dumps({"orders": RECORDS})),
    "review.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, RECORDS))),
    "review.xlsx": workbook,
}


@pytest.fixture(scope="module")
def cluster():
    with Cluster(["flows.batch_review", "flows.refund_batch"]) as cluster:
        cluster.worker()
        yield cluster


def run(cluster, flow, path, code=0):
    done = cluster.cli("run", flow, "--file", path, "--json")
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_clean_files_decisions(cluster, tmp_path, name):
    FORMS[name](tmp_path / name)
    expected = [{"order_id": row[0], "decision": decision} for row, decision in zip(TEXT, DECISIONS, strict=True)]
    assert run(cluster, "batch_review", tmp_path / name)["output"] == {"decisions": expected}


def test_an_ambiguous_file_starts_nothing(cluster, tmp_path):
    path = tmp_path / "march.csv"
    path.write_text(";".join(HEADINGS) + "\nA-1;12;1;no;0\nA-2;1.234;1;no;0\n")
    done = cluster.cli("run", "batch_review", "--file", path, "--run-id", "ambiguous")
    assert done.returncode == 2
    assert "row 3, column amount_usd: '1.234' is ambiguous" in " ".join(done.stderr.split())
    assert "ambiguous" not in cluster.cli("list", "--json").stdout


def test_the_sample_orders_wait_for_the_documented_reviews(cluster):
    info = run(cluster, "refund_batch", ROOT / "flows/samples/orders.csv", code=3)
    asked = sorted(request["payload"]["order_id"] for request in info["requests"])
    assert asked == ["ORD-00017", "ORD-00061", "ORD-00088", "ORD-00142", "ORD-00142"]
    for number, request in enumerate(info["requests"]):
        cluster.client.answer(request["id"], {"approve": True}, by=f"reviewer-{number}")
    assert cluster.client.run(info["id"]).result(60)["totals"] == {"refunded": 183, "denied": 14, "already_refunded": 3}
