from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, TypeAdapter

from orchestrator.cli import forms, inputs
from orchestrator.errors import WorkflowDataError
from orchestrator.values.schema import conform


def read(text, kind):
    return inputs.from_argument(text, "flow", kind and TypeAdapter(kind).json_schema())


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("ORD-1", str, "ORD-1"),
        ('"ORD-1"', str, "ORD-1"),
        ("00123", str, "00123"),
        ("1.10", str, "1.10"),
        ("true", str, "true"),
        ("null", str | None, None),
        ("5", int | str, 5),
        ("[1001]", list[Annotated[str, Field(coerce_numbers_to_str=True)]], [1001]),
        ('{"a": 1}', None, {"a": 1}),
    ],
)
def test_an_argument_is_read_by_the_schema(text, kind, value):
    assert read(text, kind) == value


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        ("{a: 1}", str, "not valid JSON"),
        ("plain", None, "double quotes"),
        ("NaN", float, "not a number that JSON allows"),
        ("1e999", float, "not a number that JSON allows"),
        ('{"approve": false, "approve": true}', None, "twice"),
        pytest.param("[" * 100_000, None, "not valid JSON", id="deep"),
        ("5", list[int], "must be of type array"),
        ("5.5", int, "must be of type integer"),
    ],
)
def test_a_bad_argument_names_its_cause(text, kind, cause):
    with pytest.raises(WorkflowDataError, match=cause):
        read(text, kind)


class Inner(BaseModel):
    choice: Literal["a", "b"]


class Answer(BaseModel):
    approve: bool
    amount: Annotated[Decimal, Field(gt=0)]
    count: Annotated[int, Field(ge=5, le=9)]
    share: Annotated[float, Field(gt=0, lt=1)]
    debt: Annotated[int, Field(lt=0)]
    note: Annotated[str, Field(min_length=10)]
    code: Annotated[str, Field(max_length=2)]
    items: Annotated[list[Inner], Field(min_length=1)]
    inner: Inner | None


@pytest.mark.parametrize("kind", [Answer, bool, str, list[int], Literal[3], int | str])
def test_the_example_of_an_answer_is_accepted(kind):
    schema = TypeAdapter(kind).json_schema()
    TypeAdapter(kind).validate_python(conform(schema, forms.example(schema)))
