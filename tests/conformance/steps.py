"""Leaves that many rules use."""

import asyncio

from orchestrator import Event, RequestInput, RetryConfig
from tests.conformance.harness import hit, reached


class DeclinedError(Exception):
    def __init__(self, order, *, code):
        super().__init__(f"{order} was declined")
        self.order, self.code = order, code


def attempts(count, **fields):
    return RetryConfig(max_attempts=count, initial_delay=0.01, **fields)


def echo(node_input):
    return node_input


def nothing():
    pass


def path(ctx):
    return ctx.node_path.partition("/")[2]


def mark(ctx, node_input):
    """Counts its own name."""
    hit(ctx, ctx.node_path.rpartition("/")[2].partition("@")[0])
    return node_input


def pay(ctx, node_input):
    hit(ctx, f"pay {node_input}")
    return f"paid {node_input}"


def ask(node_input):
    return RequestInput(message=node_input)


def route(node_input):
    return Event(output=node_input, route=node_input)


def decline(ctx, node_input):
    hit(ctx, f"decline {node_input}")
    raise DeclinedError(node_input, code=51)


def fail_once(ctx, node_input):
    if hit(ctx, f"try {node_input}") == 1:
        raise DeclinedError(node_input, code=51)
    return f"did {node_input}"


async def after(ctx, node_input):
    await reached(ctx, node_input)
    return f"after {node_input}"


async def hang():
    await asyncio.sleep(200)
