"""What a person is shown and asked between a file and its run, by the commands and in a browser."""

import json
import uuid

import openpyxl
import pytest
from playwright.sync_api import expect, sync_playwright

from orchestrator.store.connection import Store
from tests.cli.test_commands import Terminal
from tests.support.cluster import Cluster
from tests.web.rig import chromium, serve
from tests.web.test_deployed import signed_in

EXPORT = "Name,Billing Name,Total\r\nA-1,Zoë,12.00\r\nA-9,René,7.50\r\n".encode("cp1252")


@pytest.fixture(scope="module")
def c():
    with Cluster(["tests.batchfiles.sample_flows"], fsync="no") as cluster:
        worker = cluster.worker(ready=False)
        _, cluster.address = serve(cluster)
        cluster.await_ready(worker)
        cluster.store = Store(cluster.url)
        (cluster.folder / "export.csv").write_bytes(EXPORT)
        book = openpyxl.Workbook()
        for id in ("Order ID", "A-1", "A-2"):
            book.active.append([id])
        book.active.row_dimensions[2].hidden = True
        book.save(cluster.folder / "filtered.xlsx")
        yield cluster
        cluster.store.close()


@pytest.fixture
def run_id():
    return uuid.uuid4().hex


@pytest.fixture
def page(c):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = signed_in(chromium(playwright), c, uuid.uuid4().hex, "submit")
        page.goto("/start?flow=pay")
        yield page
        assert page.faults == []


def exists(c, run_id):
    return bool(c.redis.keys(f"*{run_id}*"))


def test_a_refusal_lists_the_headings_and_the_flag(c):
    done = c.cli("run", "pay", "--file", "export.csv")
    assert done.returncode == 2 and "'Billing Name'" in done.stderr and "--column" in done.stderr


def test_a_dry_run_shows_the_preview_and_starts_nothing(c, run_id):
    done = c.cli("run", "pay", "-f", "export.csv", "--column", "order_id=Name", "--dry-run", "--run-id", run_id)
    assert done.returncode == 0 and not exists(c, run_id)
    assert "Rows read: 2" in done.stdout and "Columns left out: 'Billing Name', 'Total'" in done.stdout
    assert "No such order: A-9" in done.stderr and "No column gives amount" in done.stderr


def test_a_dry_run_without_a_preview_gives_what_was_read(c, run_id):
    columns = ["--column", "order_id=Name", "--column", "amount=Total"]
    done = c.cli("start", "pay_unseen", "-f", "export.csv", *columns, "--dry-run", "--json", "--run-id", run_id)
    shown = json.loads(done.stdout)
    assert shown["input"] == [{"order_id": "A-1", "amount": "12.00"}, {"order_id": "A-9", "amount": "7.50"}]
    assert (shown["file"]["left_out"], shown["preview"], exists(c, run_id)) == (["Billing Name"], None, False)


def test_on_a_terminal_a_warning_is_put_to_the_person(c, run_id):
    terminal = Terminal(c, "run", "pay", "-f", c.folder / "export.csv", "--column", "order_id=Name", "--run-id", run_id)
    terminal.reply("Start all the same?", "\n")
    terminal.expect("Nothing was started")
    assert terminal.process.wait(60) == 2 and not exists(c, run_id)


def test_hidden_rows_need_a_choice(c):
    refused = c.cli("run", "pay", "--file", "filtered.xlsx")
    assert refused.returncode == 2 and "--hidden-rows skip" in refused.stderr
    done = c.cli("run", "pay", "--file", "filtered.xlsx", "--hidden-rows", "skip", "--json", "--strict")
    assert (done.returncode, json.loads(done.stdout)["output"]) == (0, [{"order_id": "A-2", "outcome": "paid"}])
    assert "1 hidden row (row 2)" in done.stderr


@pytest.mark.parametrize(
    ("ids", "flags", "code", "warning"),
    [
        (["X-1", "X-2"], [], 0, "All 2 items failed."),
        (["A-1", "X-2"], ["--strict", "--json"], 1, "1 of 2 items failed."),
        (["A-1", "LOST"], ["--strict"], 1, "The outcome of 1 of 2 items is unknown."),
    ],
)
def test_bad_items_are_said_plainly(c, ids, flags, code, warning):
    done = c.cli("run", "pay", json.dumps([{"order_id": id} for id in ids]), *flags)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (code, f"WARNING: {warning}")


def test_the_name_of_a_file_as_the_argument(c):
    done = c.cli("run", "pay", "export.csv")
    assert done.returncode == 2 and "--file export.csv" in done.stderr


def test_the_page_takes_a_column_and_shows_a_wrong_id_before_the_start(c, page, run_id):
    page.get_by_label("Batch file").set_input_files(c.folder / "export.csv")
    page.get_by_label("Run ID").fill(run_id)
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("alert")).to_contain_text("Billing Name")
    page.get_by_label("Order ID").select_option(label="Name")
    page.get_by_role("button", name="Apply these choices").click()
    expect(page.get_by_text("No such order: A-9")).to_be_visible()
    expect(page.get_by_text("No column gives amount")).to_be_visible()

    page.get_by_label("Amount").select_option(label="Total")
    expect(page.get_by_role("button", name="Start")).to_have_count(0)  # It stood under another reading of the file.
    page.get_by_role("button", name="Apply these choices").click()
    expect(page.get_by_text("Amount: Total")).to_be_visible()
    assert not exists(c, run_id)
    page.get_by_role("button", name="Start").click()
    page.wait_for_url(f"**/runs/{run_id}")
    expect(page.get_by_role("alert")).to_have_text("1 of 2 items failed.")
    assert page.get_by_text("7.50").count() == 1


def test_the_page_asks_about_hidden_rows(c, page, run_id):
    page.get_by_label("Batch file").set_input_files(c.folder / "filtered.xlsx")
    page.get_by_label("Run ID").fill(run_id)
    page.get_by_role("button", name="Preview").click()
    page.get_by_label("Leave them out").check()
    page.get_by_role("button", name="Apply these choices").click()
    page.get_by_role("button", name="Start").click()
    page.wait_for_url(f"**/runs/{run_id}")
    assert c.client.run(run_id).result(60) == [{"order_id": "A-2", "outcome": "paid"}]


def test_a_typed_id_is_previewed_too(c, page, run_id):
    page.get_by_label("Or the input as JSON").fill('[{"order_id": "A-l"}]')
    page.get_by_label("Run ID").fill(run_id)
    page.keyboard.press("Enter")
    expect(page.get_by_text("No such order: A-l")).to_be_visible()
    assert not exists(c, run_id)
