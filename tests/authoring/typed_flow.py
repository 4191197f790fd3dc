"""Read by mypy, never run. An ignore that is not needed fails the check, so each marks an error that it must find."""

from collections.abc import Iterator
from typing import Any, assert_type

from pydantic import BaseModel

from orchestrator import Context, Event, RequestInput, RetryConfig, Workflow, node


class Receipt(BaseModel):
    cents: int


def plain(node_input: str) -> Receipt:
    return Receipt(cents=1)


async def coroutine(node_input: str) -> int:
    return 1


@node
def bare(node_input: str) -> list[str]:
    return []


@node(retry_config=RetryConfig(max_attempts=2), timeout=5)
async def configured(node_input: str) -> Receipt:
    return Receipt(cents=1)


@node(parallel_worker=True)
def each(node_input: str) -> int:
    return 1


def asks() -> RequestInput:
    return RequestInput(message="go?")


def generator() -> Iterator[Event]:
    yield Event(output=1)


async def parent(ctx: Context) -> None:
    assert_type(await ctx.run_node(plain, "x"), Receipt)
    assert_type(await ctx.run_node(coroutine, "x", run_id="order-7"), int)
    assert_type(await ctx.run_node(bare, "x"), list[str])
    assert_type(await ctx.run_node(configured, "x"), Receipt)
    assert_type(await ctx.run_node(node(configured, name="copy"), "x"), Receipt)
    assert_type(await ctx.run_node(node(coroutine, timeout=1), "x"), int)
    assert_type(await ctx.run_node(each, ["x"]), Any)
    assert_type(await ctx.run_node(asks), Any)
    assert_type(await ctx.run_node(generator), Any)
    assert_type(await ctx.run_node(Workflow(name="nested")), Any)
    print((await ctx.run_node(plain, "x")).cent)  # type: ignore[attr-defined]
    await ctx.run_node(plain, "x", runid="order-7")  # type: ignore[call-overload]
