"""A model shown to the outside has its computed fields and serializers, and lacks its excluded fields."""

from pydantic import BaseModel, Field, computed_field, field_serializer

from orchestrator import START, Workflow


class Invoice(BaseModel):
    cents: int
    quantity: int
    code: str
    margin: int = Field(exclude=True)

    @computed_field
    @property
    def total(self) -> int:
        return self.cents * self.quantity

    @field_serializer("code")
    def in_capitals(self, code: str) -> str:
        return code.upper()


def draft(node_input) -> Invoice:
    return Invoice(cents=250, quantity=3, code="ab", margin=40)


def check(node_input: Invoice) -> Invoice:
    assert (node_input.margin, node_input.code) == (40, "ab"), "between nodes it stays whole"
    return node_input


root = Workflow(name="value_model_as_it_dumps", edges=[(START, draft, check)])
INPUT = None
EXPECT = {"status": "completed", "output": {"cents": 250, "quantity": 3, "code": "AB", "total": 750}}
