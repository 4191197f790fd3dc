"""How a node's parameters are filled, and what becomes of its result."""

import dataclasses
import datetime as dt
import enum
import ipaddress
import pathlib
import typing
import uuid
from decimal import Decimal

from pydantic import BaseModel, Field, HttpUrl, ValidationError

from orchestrator import START, BaseNode, Context, Event, FunctionNode, Node, Workflow, WorkflowDataError, node
from tests.conformance.harness import case, graph, hit
from tests.conformance.steps import ask, echo, mark, nothing, pay


class Line(BaseModel):
    sku: str
    qty: int = 1
    note: str | None = None


class Customer(BaseModel):
    name: str


class Reason(enum.Enum):
    LATE = 1


@dataclasses.dataclass(frozen=True)
class Parcel:
    lines: tuple[Line, ...]
    reason: Reason


def shown(node_input):
    return repr(node_input)


def plain_function(node_input):
    return [*node_input, "function"]


async def coroutine(node_input):
    return [*node_input, "coroutine"]


def generator(node_input):
    yield [*node_input, "generator"]


async def async_generator(node_input):
    yield [*node_input, "async generator"]


class Subclass(BaseNode):
    async def _run_impl(self, *, ctx, node_input):
        yield [*node_input, "subclass"]


KINDS = [plain_function, coroutine, generator, async_generator, Subclass(name="subclass")]
NAMES = ["function", "coroutine", "generator", "async generator", "subclass"]
all_kinds = Workflow(name="all_kinds", edges=[(START, *KINDS)])


@case(output=NAMES * 2)
async def every_kind_of_node_runs_in_a_graph_and_as_a_child(ctx):
    seen = []
    for kind in [*KINDS, all_kinds]:
        seen = await ctx.run_node(kind, seen)
    return seen


class Twice(Node):
    inner: BaseNode

    async def run_node_impl(self, *, ctx, node_input):
        yield await ctx.run_node(self.inner, await ctx.run_node(self.inner, node_input))


@graph(input="A", output="paid paid A", hits={"pay A": 1, "pay paid A": 1})
def a_subclass_holds_other_nodes():
    return [(START, Twice(name="twice", inner=FunctionNode(func=pay, name="inner")))]


@case(output=["paid paid A", "paid B", "paid C"], hits={"pay A": 1, "pay paid A": 1, "pay B": 1, "pay C": 1})
async def nodes_may_be_built_inside_a_parent(ctx):
    return [
        await ctx.run_node(Twice(name="twice", inner=node(pay)), "A"),
        await ctx.run_node(node(pay, name="renamed", timeout=60), "B"),
        await ctx.run_node(Workflow(name="built", edges=[(START, echo, pay)]), "C"),
    ]


@case(output=[True, True])
async def a_lambda_or_closure_is_refused_with_the_remedy(ctx):
    def closure():
        pass

    found = []
    for function in (lambda: None, closure):
        try:
            await ctx.run_node(function)
        except ValueError as error:
            found.append("top level of a module" in str(error))
    return found


def with_default(node_input=5):
    return [node_input]


@graph(output=[None])
def node_input_gets_none_despite_a_default():
    return [(START, nothing, with_default)]


def named(order="default"):
    return order


def required(order):
    return order


@case(output=["given", "default", None, "given", "from state", "from state"], state={"order": "from state"})
async def the_first_parameter_prefers_a_given_input_then_state_then_its_default(ctx):
    seen = [await ctx.run_node(named, "given"), await ctx.run_node(named), await ctx.run_node(required)]
    ctx.state["order"] = "from state"
    return [*seen, await ctx.run_node(named, "given"), await ctx.run_node(named), await ctx.run_node(required)]


@graph(input="input", output="default")
def in_a_graph_a_default_comes_before_the_input():
    return [(START, required, named)]


def first_line(node_input) -> Line:
    return node_input


def greet(customer: Customer):
    return customer.name


@graph(input={"sku": "mug"}, initial_state=(known := {"customer": {"name": "Ines"}}), output="Ines", state=known)
def a_model_from_state_need_not_match_the_predecessors():
    return [(START, first_line, greet)]


def needs_account(ctx, node_input, account):
    hit(ctx, "body")


@case(output="refused")
async def a_missing_parameter_is_a_workflow_data_error(ctx):
    try:
        await ctx.run_node(needs_account, 1)
    except WorkflowDataError:
        return "refused"


def text(node_input: str):
    return node_input


def line(node_input: Line):
    return repr(node_input)


@case(output=[["string_type"], ["string_type"], ["missing"]])
async def input_that_breaks_an_annotation_raises_validation_error_in_the_caller(ctx):
    found = []
    for child, value in ((text, 1), (text, None), (line, {"qty": 2})):
        try:
            await ctx.run_node(child, value)
        except ValidationError as error:
            found.append([problem["type"] for problem in error.errors()])
    return found


@graph(input='{"sku": "mug"}', output="Line(sku='mug', qty=1, note=None)")
def a_first_node_with_a_model_reads_text_as_json():
    return [(START, line)]


@graph(input='{"sku": "mug"}', output="""'{"sku": "mug"}'""")
def a_first_node_without_an_annotation_gets_the_input_as_it_is():
    return [(START, text, shown)]


@case(input="21", output=42)
def a_first_node_with_int_reads_text(node_input: int):
    return node_input * 2


def as_dict(node_input: dict):
    return repr(node_input)


@graph(input={"sku": "mug", "qty": "2", "colour": "red"}, output="{'sku': 'mug', 'qty': 2, 'note': None}")
def a_model_return_annotation_converts_and_drops_unknown_keys():
    return [(START, first_line, as_dict)]


@graph(input={"qty": 2}, error="ValidationError: sku")
def a_model_return_annotation_refuses_a_bad_output():
    return [(START, first_line, mark)]


@case(output="text")
def other_return_annotations_are_not_checked() -> int:
    return "text"


class Loose(typing.TypedDict):
    sku: str


@case(input={"sku": "mug"}, output="mug")
def a_typed_dict_may_annotate_a_parameter(node_input: Loose):
    return node_input["sku"]


class Lines(BaseNode):
    async def _run_impl(self, *, ctx, node_input):
        yield {"sku": node_input.name, "qty": "3", "other": 1}


@graph(input={"name": "mug", "other": 1}, output="Line(sku='mug', qty=3, note=None)")
def a_nodes_own_schemas_give_models():
    return [(START, Lines(name="lines", input_schema=Customer, output_schema=Line), shown)]


class Upload(BaseModel):
    link: HttpUrl
    files: list[pathlib.Path]
    sender: ipaddress.IPv4Address


VALUES = [
    Line(sku="mug"),
    [Line(sku="mug", qty=2)],
    Parcel((Line(sku="cap"),), Reason.LATE),
    Upload(link="https://example.com/a", files=["a.pdf"], sender="192.0.2.1"),
    Decimal("1.10"),
    dt.datetime(2026, 2, 3, 4, 5, tzinfo=dt.UTC),
    uuid.UUID(int=7),
    b"\xff",
    (1, (2,)),
    {1: {"a"}},
    *(0, False, "", [], {}),
]


def in_event(node_input):
    return Event(output=node_input)


@case(answers={"go?": "yes"}, output=[repr(VALUES)] * 2)
async def values_keep_their_type_through_children_and_a_pause(ctx):
    returned = [await ctx.run_node(in_event, value) for value in VALUES]
    await ctx.run_node(ask, "go?")
    return [repr(returned), await ctx.run_node(shown, returned)]


@case(error="cannot be stored: it holds an instance of object at ['lines'][1]")
def an_unstorable_output_is_refused_with_its_path():
    return {"lines": [1, object()]}


@case(error="The input of echo cannot be stored")
async def an_unstorable_input_is_refused_with_the_nodes_name(ctx: Context):
    await ctx.run_node(echo, [range(3)])


class Ticket(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


def ticket_question(node_input):
    return ask("go?")


@graph({"input_schema": Ticket}, input={}, answers={"go?": "yes"}, output="yes")
def a_default_that_a_workflows_schema_makes_up_survives_a_replay():
    return [(START, echo, ticket_question)]


@case(input={}, answers={"go?": "yes"}, output=True)
async def a_default_that_a_parents_annotation_makes_up_survives_a_replay(ctx, node_input: Ticket):
    first = await ctx.run_node(echo, node_input)
    await ctx.run_node(ask, "go?")
    return first.id == node_input.id
