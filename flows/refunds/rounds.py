"""Reads and changes orders' histories. The visits that a process's threads make at about the same time are one round.

A round is one transaction of a few statements, however many orders it has. To each visit it is as if it had its own:
it holds the customer's lock from before the read until after the commit, and no other visit of the round has the
same customer or order.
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

_MOST_VISITS = 50  # PostgreSQL has room for 64 locks a transaction, by default
_PAUSE_SECONDS = 0.01


@dataclass(eq=False)
class _Visit:
    order_id: str
    lock: str | None
    step: Callable[[History, Found], Any]
    answer: Future[Any] = field(default_factory=Future)


def read(order_id: str) -> tuple[History, Found]:
    return _visit(order_id, None, lambda history, found: (history, found))


def change(order_id: str, customer_id: str | None, step: Callable[[History, Found], T]) -> T:
    """Returns once what `step` made of the history is committed. If it raises, nothing is.

    `step` runs in another thread, and perhaps twice. It must wait for nothing.
    """
    return _visit(order_id, customer_id or order_id, step)


def _visit(order_id: str, lock: str | None, step: Callable[[History, Found], T]) -> T:
    (arrivals, thread), visit = _of_process(os.getpid()), _Visit(order_id, lock, step)
    arrivals.put(visit)
    thread.submit(_serve, arrivals)
    answer: T = visit.answer.result()
    return answer


@cache
def _of_process(process: int) -> tuple[SimpleQueue[_Visit], ThreadPoolExecutor]:
    return SimpleQueue(), ThreadPoolExecutor(1, "shop")


def _serve(arrivals: SimpleQueue[_Visit]) -> None:
    waiting: list[_Visit] = []
    while waiting := waiting + [arrivals.get() for _ in range(arrivals.qsize())]:
        chosen = _choose(waiting)
        _try(chosen)
        # Those whose lock another process has go to the back, so that they hold up no others.
        barred, tried = [visit for visit in chosen if not visit.answer.done()], set(chosen)
        waiting = [visit for visit in waiting if visit not in tried] + barred
        if barred == chosen:
            time.sleep(_PAUSE_SECONDS)


def _choose(waiting: list[_Visit]) -> list[_Visit]:
    chosen: dict[str, _Visit] = {}
    locks: set[str | None] = set()
    for visit in waiting:
        if visit.order_id not in chosen and (visit.lock is None or visit.lock not in locks):
            chosen[visit.order_id] = visit
            locks.add(visit.lock)
            if len(chosen) == _MOST_VISITS:
                break
    return list(chosen.values())


def _try(visits: list[_Visit]) -> None:
    try:
        _round(visits)
    except BaseException as error:
        for visit in [visit for visit in visits if not visit.answer.done()]:
            if len(visits) == 1 or isinstance(error, PASSING_ERRORS):
                visit.answer.set_exception(error)
            else:  # one order's row, which the shop refuses, must not fail the others
                _try([visit])


def _round(visits: list[_Visit]) -> None:
    answers, changes = [], []
    with writing_where_free({visit.lock for visit in visits if visit.lock is not None}) as (connection, held):
        admitted = [visit for visit in visits if visit.lock is None or visit.lock in held]
        order_ids = [visit.order_id for visit in admitted]
        records, histories = shop.records(connection, order_ids), attempts.read_many(connection, order_ids)
        for visit in admitted:
            before = histories[visit.order_id]
            after = History(before.order_id, before.refunded_cents, before.attempts[:])
            try:
                answers.append((visit, visit.step(after, records[visit.order_id])))
            except Exception as error:
                visit.answer.set_exception(error)
            else:
                changes.append((before, after))
        attempts.save(connection, changes)
    for visit, answer in answers:
        visit.answer.set_result(answer)
