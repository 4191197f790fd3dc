"""Follows an order's links to other orders, by recursion, under limits that no data can lift."""

from pydantic import BaseModel

from flows.refunds import shop
from flows.refunds.cases import OrderId
from flows.refunds.database import SHOP_RETRY, reading
from orchestrator import START, Context, Workflow, node

MAX_DEPTH = 3
MAX_ORDERS = 25
BUDGET_ROWS = 200  # rows read from the shop: one for each order, and one for each of its links


class Lead(BaseModel):
    order_id: str
    depth: int = 0
    via: str | None = None
    link: str | None = None


class Finding(Lead):
    customer_id: str | None
    amount_cents: int
    chargeback_open: bool
    refunded: bool


class Report(BaseModel):
    order_id: str
    orders: list[Finding] = []
    rows_read: int = 0
    limits_reached: list[str] = []

    def has(self, order_id: str) -> bool:
        return any(finding.order_id == order_id for finding in self.orders)

    def reached(self, limit: str) -> None:
        self.limits_reached = sorted({*self.limits_reached, limit})


class Lookup(BaseModel):
    lead: Lead
    max_links: int


class Evidence(BaseModel):
    finding: Finding
    links: dict[str, str]


class Trail(BaseModel):
    lead: Lead
    report: Report


@node(retry_config=SHOP_RETRY, threaded=True)
def look_up(node_input: Lookup) -> Evidence:
    with reading() as connection:
        order = shop.order(connection, node_input.lead.order_id)
        finding = Finding(
            **node_input.lead.model_dump(),
            customer_id=order.customer_id,
            amount_cents=order.amount_cents,
            chargeback_open=shop.chargeback_open(connection, order.order_id),
            refunded=order.refunded_cents is not None,
        )
        return Evidence(finding=finding, links=shop.related(connection, order, node_input.max_links))


@node
async def follow(ctx: Context, node_input: Trail) -> Report:
    """Adds one order to the report, then its links in turn, so that each sees what the last one spent."""
    lead, report = node_input.lead, node_input.report
    max_links = min(MAX_ORDERS, BUDGET_ROWS - report.rows_read - 1)
    evidence = await ctx.run_node(look_up, Lookup(lead=lead, max_links=max_links))
    report.orders.append(evidence.finding)
    report.rows_read += 1 + len(evidence.links)
    if report.rows_read >= BUDGET_ROWS:
        report.reached("budget")
    for order_id, link in evidence.links.items():
        if report.has(order_id) or report.rows_read >= BUDGET_ROWS:
            continue
        if len(report.orders) >= MAX_ORDERS:
            report.reached("count")
        elif lead.depth >= MAX_DEPTH:
            report.reached("depth")
        else:
            onward = Lead(order_id=order_id, depth=lead.depth + 1, via=lead.order_id, link=link)
            report = await ctx.run_node(follow, Trail(lead=onward, report=report))
    return report


@node(threaded=True)
def open_trail(node_input: OrderId) -> Trail:
    return Trail(lead=Lead(order_id=node_input), report=Report(order_id=node_input))


investigate = Workflow(
    name="investigate",
    description="Lists the orders that are linked to one order, directly or through others.",
    edges=[(START, open_trail, follow)],
)
