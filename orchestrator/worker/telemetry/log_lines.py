"""Put the run and the execution on every line that is logged during a turn, and keep sensitive values out.

It is done where records are made, so it holds for every logger, handler and format, and for `print`, which Celery
turns into a record.
"""

import contextvars
import functools
import logging
import traceback
from typing import Any

from orchestrator.authoring.instance import current
from orchestrator.store.work import Lease
from orchestrator.values.sensitive import Secrets
from orchestrator.worker.leased import LeasedInstance

turn: contextvars.ContextVar[Lease | None] = contextvars.ContextVar("orchestrator_turn", default=None)

_UNHEARD = logging.NOTSET - 1
"""A level that no handler takes."""


def execution_id(lease: Lease) -> str:
    """As in `ctx.execution_id`. It begins with the run's id."""
    return f"{lease.run['id']}/{lease.execution['path']}"


def is_replay() -> bool:
    """Whether the calling code is going through steps that it has been through before."""
    if not (running := current.get()):
        return False
    replay = running.replay
    # A library's background task may outlive the leaf that started it.
    return replay.recorder.replaying and (replay.is_parent or not replay.closed)


@functools.cache
def mark_records() -> None:
    make = logging.getLogRecordFactory()

    def make_marked(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make(*arguments, **options)
        running = current.get()
        lease = running.host.lease if isinstance(running, LeasedInstance) else turn.get()
        vars(record).update(
            orchestrator_run_id=lease and lease.run["id"], orchestrator_execution_id=lease and execution_id(lease)
        )
        if lease:
            replaying = is_replay()
            if running and running.secrets.values:
                _scrub(record, running.secrets)
            _prefix(record, f"[{execution_id(lease)}{' replay' if replaying else ''}] ")
            if replaying and not logging.getLogger(record.name).isEnabledFor(logging.DEBUG):
                record.levelno = _UNHEARD  # The line was logged when the step first ran.
        return record

    logging.setLogRecordFactory(make_marked)


def _prefix(record: logging.LogRecord, prefix: str) -> None:
    if not isinstance(record.msg, dict):  # A structured logger's formatter expects its dict back.
        record.msg = f"{prefix.replace('%', '%%') if record.args else prefix}{record.msg}"


def _scrub(record: logging.LogRecord, secrets: Secrets) -> None:
    try:
        text = record.getMessage()
    except Exception:  # A wrong format. logging would report it with the arguments.
        text = f"{record.msg} {record.args}"
    if (masked := secrets.scrub(text)) != text:
        record.msg, record.args = masked, None
    if record.exc_info and record.exc_info[1]:
        text = "".join(traceback.format_exception(record.exc_info[1])).rstrip()
        if (masked := secrets.scrub(text)) != text:
            record.exc_info, record.exc_text = None, masked
