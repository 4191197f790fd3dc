from decimal import Decimal

from pydantic import BaseModel

from orchestrator import START, Workflow, node

KNOWN = ("A-1", "A-2")


class Claim(BaseModel):
    order_id: str
    amount: Decimal | None = None


@node
def foretell(node_input: list[Claim]) -> dict:
    unknown = [row.order_id for row in node_input if row.order_id not in KNOWN]
    items = [
        {"order_id": row.order_id, "outcome": "failed" if row.order_id in unknown else "due"} for row in node_input
    ]
    return {"items": items, "warnings": [f"No such order: {id}" for id in unknown]}


@node
def settle(node_input: list[Claim]) -> list[dict]:
    outcomes = dict.fromkeys(KNOWN, "paid") | {"LOST": "unknown"}
    return [{"order_id": row.order_id, "outcome": outcomes.get(row.order_id, "failed")} for row in node_input]


pay_preview = Workflow(name="pay_preview", edges=[(START, foretell)])
pay = Workflow(name="pay", preview=pay_preview.name, edges=[(START, settle)])
pay_unseen = Workflow(name="pay_unseen", edges=[(START, settle)])
