import json

import sqlalchemy as sa

from orchestrator.store import queries
from tests.support.cluster import KEYS

FLOWS = "tests.records.sample_flows"
RETENTION = 1000
TABLES = ("runs", "executions", "labels", "requests", "audit")


def sql(url, statement, **parameters):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.begin() as connection:
        result = connection.execute(sa.text(statement), parameters)
        return [tuple(row) for row in result] if result.returns_rows else None


def archive_text(url):
    return repr([sql(url, f"select * from {table}") for table in TABLES])


def redis_text(redis):
    readers = {
        "string": redis.get,
        "hash": redis.hgetall,
        "set": redis.smembers,
        "stream": redis.xrange,
        "list": lambda key: redis.lrange(key, 0, -1),
        "zset": lambda key: redis.zrange(key, 0, -1),
    }
    return repr({key: readers[redis.type(key)](key) for key in redis.scan_iter()})


def in_redis(redis, run_id):
    return bool(redis.exists(KEYS.run + queries.run_key(run_id)))


def expire(h):
    """Every ended run, and the audit entries so far."""
    h.skip()
    h.skip(RETENTION + 1)


def approve_all(h, run, by="ben"):
    for request in run.wait().requests:
        h.answer(request.id, {"approve": True, "pin": "73910"}, by=by)
    return run.result()


def ids(runs):
    return [run.id for run in runs]


def loaded(value):
    """SQLite gives a JSON column as text."""
    return json.loads(value) if isinstance(value, str) else value
