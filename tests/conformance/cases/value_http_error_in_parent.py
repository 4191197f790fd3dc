"""A parent can tell a 404 from a 500 in the error of a child's HTTP call."""

import httpx

from orchestrator import START, Context, Workflow


def look_up(node_input):
    request = httpx.Request("GET", "http://shop.invalid/orders/7")
    httpx.Response(404, request=request, text="no such order").raise_for_status()


async def decide(ctx: Context, node_input):
    try:
        await ctx.run_node(look_up)
    except httpx.HTTPStatusError as error:
        return [error.response.status_code, error.response.text]


root = Workflow(name="value_http_error_in_parent", edges=[(START, decide)])
INPUT = None
EXPECT = {"status": "completed", "output": [404, "no such order"]}
