"""`RequestInput` and `require_confirmation`."""

import uuid

from pydantic import BaseModel, Field

from orchestrator import START, Event, JoinNode, RequestInput, Workflow, node
from tests.conformance.harness import case, graph, hit
from tests.conformance.steps import ask, attempts, echo, fail_once, mark, pay

YES = {"confirmed": True}


@case(answers={"go?": "yes"}, output="yes", hits={"after the yield": 1})
def yielding_a_request_does_not_stop_the_generator(ctx):
    yield RequestInput(message="go?")
    hit(ctx, "after the yield")


def turn(ctx):
    return hit(ctx, "turn")


@graph(input="go?", answers={"go?": "yes"}, output={"second": 2, "turn": 1}, hits={"turn": 2})
def other_branches_carry_on_while_one_asks():
    both = JoinNode(name="both")
    return [(START, ask, node(turn, name="second"), both), (START, echo, turn, both)]


TEXTS = {"a?": "21", "b?": "2026.10", "c?": {"result": 1}, "d?": None, "e?": "true"}


@case(answers=TEXTS, output=list(TEXTS.values()))
async def an_answer_without_a_schema_arrives_untouched(ctx):
    return [await ctx.run_node(ask, message) for message in TEXTS]


class Verdict(BaseModel):
    cents: int
    remark: str = "none"


SCHEMA = {"type": "object", "properties": {"cents": {"type": "integer"}, "remark": {"default": "none"}}}
SCHEMAS = {"model?": Verdict, "json?": SCHEMA, "int?": int, "list?": list[Verdict]}
GIVEN = {"cents": "250", "extra": 1}
FILLED = {"cents": 250, "remark": "none"}
ANSWERS = {"model?": GIVEN, "json?": GIVEN, "int?": "250", "list?": [GIVEN]}


def ask_with_schema(node_input):
    return RequestInput(message=node_input, response_schema=SCHEMAS[node_input])


@case(answers=ANSWERS, output=repr([Verdict(cents=250), FILLED, 250, [Verdict(cents=250)]]))
async def a_schema_coerces_fills_defaults_and_drops_extras(ctx):
    return repr([await ctx.run_node(ask_with_schema, message) for message in SCHEMAS])


@case(answers=ANSWERS, output=repr([FILLED, FILLED, 250, [FILLED]]))
@node(rerun_on_resume=True)
def resume_inputs_hold_plain_data_and_an_open_request_keeps_its_id(ctx):
    if len(ctx.resume_inputs) == len(SCHEMAS):
        yield repr([ctx.resume_inputs[message] for message in SCHEMAS])
    for message in sorted(SCHEMAS.keys() - ctx.resume_inputs.keys()):
        yield RequestInput(interrupt_id=message, message=message, response_schema=SCHEMAS[message])


def asks_and_routes():
    yield Event(route="on")
    yield RequestInput(message="go?")


@graph(answers={"go?": "yes"}, output="yes", hits={"mark": 1})
def a_route_given_with_a_request_waits_for_the_answer():
    return [(START, asks_and_routes, {"on": mark})]


@case(answers={"go?": "yes"}, output="paid 1", messages=["opened"], state={"count": 1}, hits={"pay 1": 1})
@node(rerun_on_resume=True)
async def a_parent_that_asks_speaks_writes_and_pays_once(ctx):
    yield Event(message="opened", state={"count": ctx.state.get("count", 0) + 1})
    paid = await ctx.run_node(pay, 1)
    yield paid if ctx.resume_inputs else RequestInput(interrupt_id="go", message="go?")


@case(answers={"Run pay?": YES}, asked=["Run pay?"] * 2, output=["paid 1"] * 2, hits={"pay 1": 2})
async def a_confirmation_covers_one_call(ctx):
    return [await ctx.run_node(node(pay, require_confirmation=True), 1) for _ in range(2)]


@graph(input="A", answers={"Run fail_once?": YES}, output="did A", hits={"try A": 2})
def a_retry_keeps_the_confirmation():
    return [(START, node(fail_once, require_confirmation=True, retry_config=attempts(2)))]


def over_limit(limit, cents):
    return cents > limit


def pay_within(ctx, cents: int, limit: int = 100):
    return pay(ctx, cents)


@case(answers={"Run pay_within?": YES}, output=["paid 50", "paid 500"], hits={"pay 50": 1, "pay 500": 1})
async def a_predicate_takes_the_converted_arguments_by_name(ctx):
    return [await ctx.run_node(node(pay_within, require_confirmation=over_limit), n) for n in ("50", "500")]


def broken_predicate(node_input):
    return node_input["cents"] > 100


@graph(input=500, error="TypeError")
def a_predicate_that_raises_does_not_let_the_body_run():
    return [(START, node(pay, require_confirmation=broken_predicate))]


@graph(input=1, answers={"Run paying?": YES}, output="paid 1", hits={"pay 1": 1})
def a_workflow_may_need_confirmation():
    return [(START, node(Workflow(name="paying", edges=[(START, pay)]), require_confirmation=True))]


class Refund(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    cents: int


def refund(ctx, node_input: Refund):
    return pay(ctx, node_input.cents)


@graph(input={"cents": 5}, answers={"Run refund?": YES}, output="paid 5", hits={"pay 5": 1})
def a_made_up_default_does_not_void_a_confirmation():
    return [(START, node(refund, require_confirmation=True))]
