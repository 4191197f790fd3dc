"""A field with an alias keeps its value, whichever way the model travels."""

import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from orchestrator import WorkflowDataError
from orchestrator.authoring.convert import convert
from orchestrator.values.codec import Packed, pack, unpack
from orchestrator.values.sensitive import json_data
from tests.values.samples import Claim, Crossed, Invoice, Routed


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")
    all_claims: list[Claim] = []
    best_claim: Claim | Routed | None = None


class OwnInit(BaseModel):
    refund_cents: int = Field(default=0, alias="refundCents")

    def __init__(self, **fields):
        super().__init__(**fields)


@pydantic.dataclasses.dataclass
class Plain:
    refund_cents: int = Field(default=0, alias="refundCents")


class Theirs(BaseModel):
    cents: int = Field(default=0, alias="refundCents")


class Swapped(BaseModel):
    a: int = Field(alias="b")
    b: int = Field(alias="a")


MODELS = [
    Claim(refundCents=500),
    Routed(address={"cities": ["Ulm"]}, postcode="89073"),
    Crossed(two=1, one=2),
    Camel(allClaims=[Claim(refundCents=1)], bestClaim=Claim(refundCents=2)),
    OwnInit(refundCents=500),
    Plain(refundCents=500),
]


def without_its_class(value):
    return unpack(Packed(pack(value, "It", foreign=True).text.replace('"class":"', '"class":"elsewhere.')))


def through_a_dict(value):
    return unpack(pack(convert(dict, value), "It"))


@pytest.mark.parametrize("way", [through_a_dict, without_its_class])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_model_is_read_again(model, way):
    cls = type(model)
    assert convert(cls, way(model)) == model
    assert convert(dict[str, list[cls] | None], {"all": [way(model)]}) == {"all": [model]}


@pytest.mark.parametrize("model", MODELS[:-1], ids=repr)
def test_a_model_given_as_an_answer_is_read_again(model):
    assert type(model).model_validate(json_data(model)) == model


def test_an_answer_keeps_an_excluded_field():
    assert json_data(Invoice(cents=1, margin=3))["margin"] == 3


def test_a_dict_has_the_names_of_the_fields():
    assert repr(convert(dict, Camel(allClaims=[Claim(refundCents=1)]))) == repr(
        {"all_claims": [{"refund_cents": 1}], "best_claim": None}
    )


def test_the_alias_wins_over_the_name():
    assert convert(Claim, {"refund_cents": 1, "refundCents": 2}).refund_cents == 2
    assert convert(Crossed, {"one": 2}) == Crossed(one=2)


@pytest.mark.parametrize("way", [lambda value: value, without_its_class])
def test_another_class_finds_a_field_by_its_alias(way):
    assert convert(Theirs, way(Claim(refundCents=500))).cents == 500


def test_fields_that_would_come_back_swapped_are_refused():
    assert convert(Swapped, without_its_class(Swapped(a=1, b=2))) == Swapped(a=1, b=2)
    with pytest.raises(WorkflowDataError, match="swapped"):
        convert(dict, Swapped(a=1, b=2))
