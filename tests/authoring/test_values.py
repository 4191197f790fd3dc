"""Values as stored text, and back."""

import dataclasses
import datetime as dt
import enum
import pathlib
import zoneinfo
from decimal import Decimal
from typing import Any, Generic, TypeVar

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, RootModel

from orchestrator import WorkflowDataError
from orchestrator.values.codec import fingerprint, pack, plain, unpack

T = TypeVar("T")


class Box(BaseModel, Generic[T]):
    content: T


class Aliased(BaseModel):
    model_config = ConfigDict(extra="allow")
    one: int = Field(alias="two")
    other: int = Field(default=0, alias="one")


class Tree(BaseModel):
    root: str


class Site(BaseModel):
    links: dict[str, HttpUrl]
    home: pathlib.Path | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    left: Any
    right: Any = None


class Rights(enum.Flag):
    READ = 1
    WRITE = 2


Numbers = RootModel[list[int]]
keys = st.none() | st.booleans() | st.integers() | st.sampled_from(["$", "v", "root"]) | st.dates() | st.uuids()
scalars = keys | st.text() | st.floats(allow_nan=False) | st.decimals(allow_nan=False) | st.binary() | st.timedeltas()
scalars |= st.times() | st.datetimes()
scalars |= st.sampled_from([Rights.READ, Rights.READ | Rights.WRITE])
values = st.recursive(
    scalars | st.sets(keys, max_size=1) | st.frozensets(keys, max_size=1),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(keys | st.tuples(keys), inner, max_size=3)
        | st.builds(Pair, inner, inner)
        | st.builds(Box, content=inner)
    ),
    max_leaves=8,
)


def again(value):
    return unpack(pack(value, "It"))


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(values)
def test_a_value_comes_back_the_same(value):
    assert repr(again(value)) == repr(value)
    assert fingerprint(again(value)) == fingerprint(value)


@pytest.mark.parametrize(
    "value",
    [
        Aliased(two=1, one=2, extra=3),
        Site(links={"$": "https://example.com/"}, home="a/b"),
        dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Amsterdam")),
        {"$": "decimal", "v": "1"},
        float("nan"),
        "\ud800",
    ],
    ids=ascii,
)
def test_awkward_values_come_back_the_same(value):
    assert repr(again(value)) == repr(value)


def test_a_model_remembers_which_fields_were_set():
    assert again(Aliased(two=1)).model_dump(exclude_unset=True) == {"one": 1}


def test_a_generic_model_has_one_fingerprint_before_and_after():
    assert fingerprint(again(Box[int](content=1))) == fingerprint(Box[int](content=1))


def test_the_plain_form():
    value = [Tree(root="oak"), Numbers([1]), Site(links={"a": "https://example.com/"}), {1: Decimal("1.10")}]
    site = {"links": {"a": "https://example.com/"}, "home": None}
    assert plain(pack(value, "It")) == [{"root": "oak"}, [1], site, {"1": "1.10"}]


def test_the_plain_form_spells_out_a_lone_surrogate_in_a_key():
    assert plain(pack([{"k\udc00": 1, "\U0001f600": 2}], "It")) == [{"k\\udc00": 1, "\U0001f600": 2}]


def test_order_does_not_change_a_fingerprint():
    assert fingerprint({"a": {1: 1, 2: 2}, "b": {8, 0}}) == fingerprint({"b": {0, 8}, "a": {2: 2, 1: 1}})


def test_what_cannot_be_stored_is_refused_with_its_place():
    class Local(BaseModel):
        pass

    endless = []
    endless.append(endless)
    for value, reason in [
        (Box(content=[pathlib.Path("a")]), r"PosixPath at \['content'\]\[0\]"),
        (Pair({"f": print}), r"at \['left'\]\['f'\]"),
        (Local(), "not at the top level"),
        (endless, "contains itself"),
    ]:
        with pytest.raises(WorkflowDataError, match=f"It cannot be stored.*{reason}"):
            pack(value, "It")
