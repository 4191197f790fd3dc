"""A value arrives equal and of the same type, or is refused with the reason."""

import collections
import dataclasses
import datetime as dt
import json
import sys
import threading
import time

import pytest
from dateutil import tz
from pydantic import BaseModel, PrivateAttr

from orchestrator import WorkflowDataError
from orchestrator.errors import MissingCodeError
from orchestrator.values.codec import Packed, fingerprint, pack, plain, unpack
from orchestrator.values.sensitive import Secrets
from tests.values import samples
from tests.values.samples import STORABLE, TIMES, UNSTORABLE, Box, Pair, Price, Receipt, described, mixed


def again(value, **options):
    return unpack(pack(value, "It", Secrets(), **options))


@pytest.mark.parametrize("foreign", [False, True])
def test_a_value_arrives_as_it_was(foreign):
    for value in mixed(500, STORABLE, TIMES):
        arrived = again(value, foreign=foreign)
        assert described(arrived) == described(value)
        assert type(arrived) is type(value)
        assert fingerprint(arrived) == fingerprint(value)
        json.dumps(plain(pack(value, "It", Secrets()), ["cents"]), allow_nan=False)


def test_any_other_is_refused_with_the_reason():
    for value in mixed(100, UNSTORABLE):
        with pytest.raises(WorkflowDataError, match=r"It cannot be stored: it holds .+\. Use "):
            pack(value, "It")


@pytest.mark.parametrize("zone", [tz.UTC, tz.gettz("Europe/Berlin"), tz.tzoffset(None, 60), samples.ZONES[-1]], ids=str)
def test_a_zone_keeps_its_library(zone):
    assert again(dt.datetime(2026, 1, 1, tzinfo=zone)).tzinfo == zone


def test_the_local_zone_arrives_by_its_name(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        packed = pack(dt.datetime(2026, 1, 10, 9, tzinfo=tz.tzlocal()), "It")
    time.tzset()
    assert (unpack(packed) + dt.timedelta(days=180)).isoformat() == "2026-07-09T09:00:00+02:00"


class Guarded(BaseModel):
    lines: list[int]
    _lock = PrivateAttr(default_factory=threading.Lock)
    _ready = None

    def model_post_init(self, _):
        self.lines.append(0)
        self._ready = threading.Event()


@dataclasses.dataclass
class Locked:
    def __post_init__(self):
        self.lock, self.count = threading.Lock(), 1


@dataclasses.dataclass
class Shadowed:
    lock = None

    def __post_init__(self):
        self.lock = threading.Lock()


def test_a_model_makes_anew_a_private_attribute_that_cannot_be_stored():
    arrived = again(Guarded(lines=[1]))
    assert (arrived.lines, arrived._lock.locked(), arrived._ready.is_set()) == ([1, 0], False, False)


def test_an_attribute_that_cannot_be_stored_stays_behind_aloud(caplog):
    assert vars(again(Locked())) == {"count": 1}
    assert "Locked.lock cannot be stored" in caplog.text


def test_it_is_refused_if_the_reader_would_get_another_value():
    with pytest.raises(WorkflowDataError, match=r"instance of lock at \['lock'\]"):
        pack(Shadowed(), "It")


def test_what_is_cached_is_worked_out_again():
    price = Price(1000)
    assert price.label == "1200"
    price.cents = 5
    assert again(price).label == "5"


def test_a_dict_that_holds_more_than_its_items_becomes_a_dict():
    assert described(again(collections.defaultdict(lambda: 1, a=2))) == described({"a": 2})


def test_a_named_tuple_is_read_by_its_names(monkeypatch):
    packed = pack(Receipt("A", 5), "It")
    monkeypatch.setattr(samples, "Receipt", collections.namedtuple("Receipt", "cents order note", defaults=["-"]))
    assert unpack(packed) == (5, "A", "-")
    monkeypatch.setattr(samples, "Receipt", collections.namedtuple("Receipt", "cents order note"))
    with pytest.raises(MissingCodeError, match="lacks the field note"):
        unpack(packed)


@pytest.mark.parametrize("path", ["this:Thing", "subprocess:Popen", "tempfile:TemporaryDirectory"])
@pytest.mark.parametrize("value", [Price(1), Receipt(1), samples.Taxed(lines=[])], ids=repr)
def test_a_record_cannot_have_a_module_imported_or_another_class_built(value, path):
    with pytest.raises(MissingCodeError):
        unpack(Packed(json.dumps(json.loads(pack(value, "It").text) | {"class": path})))
    assert "this" not in sys.modules


def test_a_record_cannot_have_a_file_opened_as_a_zone():
    text = pack(dt.datetime(2026, 1, 1, tzinfo=tz.gettz("Europe/Berlin")), "It").text
    with pytest.raises(MissingCodeError, match="needs the zone"):
        unpack(Packed(text.replace("Europe/Berlin", "../zoneinfo/Europe/Berlin")))


def test_a_huge_integer_is_refused_as_a_key_and_in_a_digest():
    for refuse in (lambda: pack({10**5000}, "It"), lambda: fingerprint(Box(content={10**5000: Pair(1)}))):
        with pytest.raises(WorkflowDataError, match="integer of more than 4,300 digits"):
            refuse()
