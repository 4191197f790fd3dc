"""Against the release itself: its digests hold, its records open, and it never misreads ours."""

import json
import subprocess
from pathlib import Path

import httpx
import pytest

from orchestrator.values.codec import Packed, fingerprint, first_form, pack, plain, unpack
from orchestrator.values.failures import Failure, capture, restore
from orchestrator.values.sensitive import Secrets
from tests.support.release import release_bin
from tests.values.samples import STORABLE, TIMES, Open, Paid, Receipt, described, having, mixed

VALUES = mixed(300, STORABLE, TIMES)
ERRORS = [
    having(ValueError("no", Receipt(1)), cents=5, receipt=Receipt(1)),
    httpx.HTTPStatusError("404", request=httpx.Request("GET", "http://a.invalid"), response=httpx.Response(404)),
]


@pytest.fixture(scope="module")
def release():
    given = {
        "values": [pack(value, "It", Secrets()).text for value in VALUES],
        "failures": [capture(error, "node", Secrets()).dump() for error in ERRORS],
    }
    command = [release_bin() / "python", "-I", Path(__file__).with_name("on_the_release.py")]
    done = subprocess.run(command, input=json.dumps(given), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def stored(release):
    found = [(value, record) for value, record in zip(VALUES, release["stored"], strict=True) if record]
    assert len(found) > 300
    return found


def test_fingerprints_are_the_same(stored):
    for value, record in stored:
        assert fingerprint(value) == record["fingerprint"], value


def test_the_first_form_is_what_the_release_wrote(stored):
    # It let an extra overwrite the field of its name, and turned a Decimal in a named tuple into text.
    changed = (repr(Open(Cents=1, cents=2)), repr(Paid(receipt=STORABLE[23].receipt)))
    for value, record in stored:
        if not any(part in repr(value) for part in changed):
            assert first_form(pack(value, "It", Secrets()).text) == record["text"]


def test_its_records_open_as_it_opened_them(stored):
    for _, record in stored:
        assert fingerprint(unpack(Packed(record["text"]))) == record["opened"]
        assert plain(Packed(record["text"])) == record["plain"]


def test_it_reads_our_records_rightly_or_hands_the_work_back(release):
    assert dict.fromkeys(release["read"]).keys() == {"right", "MissingCodeError"}, [
        (value, outcome) for value, outcome in zip(VALUES, release["read"], strict=True) if outcome[0] not in "rM"
    ][:5]


def test_it_still_reads_what_it_could_store_rightly(release):
    for value, record, outcome in zip(VALUES, release["stored"], release["read"], strict=True):
        if record and outcome != "right" and any(value is sample for sample in STORABLE):
            assert described(unpack(Packed(record["text"]))) != described(value)


def test_errors_pass_both_ways(release):
    assert release["errors"] == [["ValueError", str(ERRORS[0]), 5], ["HTTPStatusError", "404", None]]
    error = restore(Failure.load(release["failure"]))
    assert (type(error), error.errno, error.filename, error.order) == (FileNotFoundError, 2, "a.txt", {"id": 7})
