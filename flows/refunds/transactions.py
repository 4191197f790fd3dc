"""Reads and changes orders' histories. What a process's threads ask at about the same time shares one transaction.

That takes a few statements, however many orders it has. To each operation it is as if it had its own: it holds the
customer's lock from before the read until after the commit, and no other one in it has the same customer or order.
"""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from flows.refunds import attempts, shop
from flows.refunds.attempts import History
from flows.refunds.database import PASSING_ERRORS, writing_where_free

T = TypeVar("T")
Found = shop.Record | shop.OrderError

_MOST_OPERATIONS = 50  # PostgreSQL has room for 64 locks a transaction, by default
_PAUSE_SECONDS = 0.01


@dataclass(eq=False)
class _Operation:
    order_id: str
    lock: str | None
    step: Callable[[History, Found], Any]
    answer: Future[Any] = field(default_factory=Future)


def read(order_id: str) -> tuple[History, Found]:
    return _perform(order_id, None, lambda history, found: (history, found))


def change(order_id: str, customer_id: str | None, step: Callable[[History, Found], T]) -> T:
    """Returns once what `step` made of the history is committed. If it raises, nothing is.

    `step` runs in another thread, and perhaps twice. It must wait for nothing.
    """
    return _perform(order_id, customer_id or order_id, step)


def _perform(order_id: str, lock: str | None, step: Callable[[History, Found], T]) -> T:
    (arrivals, thread), operation = _of_process(os.getpid()), _Operation(order_id, lock, step)
    arrivals.put(operation)
    thread.submit(_serve, arrivals)
    answer: T = operation.answer.result()
    return answer


@cache
def _of_process(process: int) -> tuple[SimpleQueue[_Operation], ThreadPoolExecutor]:
    return SimpleQueue(), ThreadPoolExecutor(1, "shop")


def _serve(arrivals: SimpleQueue[_Operation]) -> None:
    waiting: list[_Operation] = []
    while waiting := waiting + [arrivals.get() for _ in range(arrivals.qsize())]:
        chosen = _choose(waiting)
        _try(chosen)
        # Those whose lock another process has go to the back, so that they hold up no others.
        barred, tried = [operation for operation in chosen if not operation.answer.done()], set(chosen)
        waiting = [operation for operation in waiting if operation not in tried] + barred
        if barred == chosen:
            time.sleep(_PAUSE_SECONDS)


def _choose(waiting: list[_Operation]) -> list[_Operation]:
    chosen: dict[str, _Operation] = {}
    locks: set[str | None] = set()
    for operation in waiting:
        if operation.order_id not in chosen and (operation.lock is None or operation.lock not in locks):
            chosen[operation.order_id] = operation
            locks.add(operation.lock)
            if len(chosen) == _MOST_OPERATIONS:
                break
    return list(chosen.values())


def _try(operations: list[_Operation]) -> None:
    try:
        _commit(operations)
    except BaseException as error:
        for operation in [operation for operation in operations if not operation.answer.done()]:
            if len(operations) == 1 or isinstance(error, PASSING_ERRORS):
                operation.answer.set_exception(error)
            else:  # one order's row, which the shop refuses, must not fail the others
                _try([operation])


def _commit(operations: list[_Operation]) -> None:
    answers, changes = [], []
    with writing_where_free({operation.lock for operation in operations if operation.lock is not None}) as (
        connection,
        held,
    ):
        admitted = [operation for operation in operations if operation.lock is None or operation.lock in held]
        order_ids = [operation.order_id for operation in admitted]
        records, histories = shop.records(connection, order_ids), attempts.read_many(connection, order_ids)
        for operation in admitted:
            before = histories[operation.order_id]
            after = History(before.order_id, before.refunded_cents, before.attempts[:])
            try:
                answers.append((operation, operation.step(after, records[operation.order_id])))
            except Exception as error:
                operation.answer.set_exception(error)
            else:
                changes.append((before, after))
        attempts.save(connection, changes)
    for operation, answer in answers:
        operation.answer.set_result(answer)
