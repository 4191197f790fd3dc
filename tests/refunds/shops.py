"""A shop as a user brings it (the documented columns, and nothing of ours), and a cluster around it."""

import itertools
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from sqlalchemy import NullPool, create_engine, inspect, text

from tests.support.cluster import Cluster
from tests.support.payments import PaymentServer

FLOWS = [
    f"flows.{name}" for name in ("refund", "refund_batch", "batch_review", "investigate", "code_repair", "reconcile")
]
TABLES = (
    "orders(order_id text primary key, customer_id text, amount_cents integer, placed_on date)",
    "chargebacks(order_id text, is_open boolean)",
    "refunds(order_id text primary key, amount_cents integer, refunded_on date, idempotency_key text)",
)


def days_ago(days):
    return (datetime.now(UTC).date() - timedelta(days)).isoformat()


class Shop:
    def __init__(self, url):
        self.url = url
        self.engine = create_engine(url, poolclass=NullPool)
        self._numbers = itertools.count(1)

    def create_tables(self):
        for table in TABLES:
            self.sql(f"create table {table}")
        return self

    def sql(self, statement, parameters=None):
        with self.engine.begin() as connection:
            result = connection.execute(text(statement), parameters)
            return [tuple(row) for row in result] if result.returns_rows else None

    def orders(self, amounts, age=1, customer=None):
        ids = [f"{next(self._numbers):06d}" for _ in amounts]
        self.add(dict(zip(ids, amounts, strict=True)), age, customer)
        return ids

    def order(self, cents=1000, age=1, customer=None):
        return self.orders([cents], age, customer)[0]

    def add(self, amounts, age=1, customer=None):
        rows = [{"id": id, "by": customer or id, "cents": cents, "on": days_ago(age)} for id, cents in amounts.items()]
        self.sql(
            "insert into orders (order_id, customer_id, amount_cents, placed_on) values (:id, :by, :cents, :on)", rows
        )

    def set(self, order_id, **columns):
        """Sets optional columns of an order, which it adds to the table if need be."""
        for name, value in columns.items():
            if name not in {column["name"] for column in inspect(self.engine).get_columns("orders")}:
                self.sql(f"alter table orders add column {name} text")
            self.sql(f"update orders set {name} = :value where order_id = :id", {"id": order_id, "value": value})
        return order_id

    def age_attempts(self, days=2):
        self.sql("update refund_attempts set started_on = :on", {"on": days_ago(days)})

    def unsettled(self):
        return [id for (id,) in self.sql("select distinct order_id from refund_attempts where not recorded")]

    def chargeback(self, order_id, is_open=True):
        self.sql("insert into chargebacks values (:id, :open)", {"id": order_id, "open": is_open})

    def refunded(self, order_id, age=1):
        self.sql("insert into refunds values (:id, 1000, :on, 'earlier')", {"id": order_id, "on": days_ago(age)})

    def ledger(self):
        """Order id -> {key: cents}, the form in which the payment server keeps what it paid."""
        rows = self.sql("select order_id, idempotency_key, amount_cents from refunds")
        return {order_id: {key: cents} for order_id, key, cents in rows}


@contextmanager
def deployment(failure_rate=0.0, postgres_port=None, **settings):
    """A cluster with no workers yet, with an empty `shop`, by default in SQLite, and its service as `payments`."""
    with Cluster(FLOWS, **settings) as cluster, PaymentServer(failure_rate) as cluster.payments:
        postgres = postgres_port and f"postgresql+psycopg://shop:secret@127.0.0.1:{postgres_port}/shop"
        cluster.shop = Shop(postgres or f"sqlite:///{cluster.folder}/shop.db").create_tables()
        cluster.env |= {"SHOP_DATABASE_URL": cluster.shop.url, "PAYMENTS_URL": cluster.payments.url}
        yield cluster


def start_workers(cluster, count, **options):
    workers = [cluster.worker(ready=False, **options) for _ in range(count)]
    for worker in workers:
        cluster.await_ready(worker)
    return workers


def outcomes(output):
    return [item["outcome"] for item in output["items"]]
