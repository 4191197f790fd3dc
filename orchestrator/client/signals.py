"""Sending signals, and seeing those that nobody has taken."""

from typing import Any

from orchestrator.client.models import Signal
from orchestrator.client.views import Views, moment, no_such_run
from orchestrator.errors import ConflictError, LimitError, NotFoundError, WorkflowDataError
from orchestrator.settings import Settings, check_value_size
from orchestrator.store import queries
from orchestrator.store import signals as stored
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands, keys
from orchestrator.values.codec import pack
from orchestrator.values.digest import digest
from orchestrator.values.names import check_name


def send(
    store: Store, settings: Settings, name: str, value: Any, key: str, id: str | None, by: str | None,
    to_run: bool = False,
) -> bool:  # fmt: skip
    """False for a repeat. With `to_run`, the key is the id of a run that must be able to take it."""
    for text, what in ((name, "The signal's name"), (key, "The signal's key")):
        check_name("" if text is None else text, what)
    check_name(id, "The signal's id")
    check_name(by, "by")
    packed = pack(value, "The signal's value", foreign=True)
    check_value_size(settings, len(packed.text), "The signal's value")
    reply = store.call(commands.Signal(
        name=name, key=key, mailbox=stored.mailbox(name, key), value=commands.FIRST_BLOB, id=id,
        identity=id and digest(name, key, id), by=by,
        run=queries.run_key(key) if to_run else None, most=settings.max_signals,
    ), [packed.text])[0]  # fmt: skip
    match reply.get("refused"):
        case "unknown":
            raise no_such_run(key)
        case "status":
            raise ConflictError(f"The run {key!r} is {reply['detail']}, so it takes no signal. Nothing was stored.")
        case "key":
            raise LimitError(
                f"{keys.SIGNALS_PER_KEY:,} signals {name!r} with the key {key!r} are waiting to be taken, which is the "
                "limit. This one was not stored. Send it again when a run has taken some."
            )
        case "limit":
            raise LimitError(
                f"{settings.max_signals:,} signals are waiting to be taken, which is the limit. This one was not "
                "stored. `orchestrator signals` lists them: drop some, or raise ORCHESTRATOR_MAX_SIGNALS."
            )
    return reply["created"]


def drop(store: Store, number: int, by: str | None) -> None:
    check_name(by, "by")
    if type(number) is not int or not 0 < number < 10**14:
        raise WorkflowDataError(f"A signal is dropped by the number that its listing gives, not by {number!r:.60}.")
    if store.call(commands.DropSignal(number=number, by=by))[0]:
        raise NotFoundError(
            f"No untaken signal has the number {number}. It may have been taken or dropped: the audit log says."
        )


def untaken(views: Views, offset: int, limit: int) -> list[Signal]:
    """Newest first."""
    return [
        Signal(
            number=record["number"], name=record["name"], key=record["key"], id=record.get("id"),
            value=views.plain(value), sent_by=record.get("by"),
            sent_at=moment(record["at"]),
        )
        for record, value in stored.untaken(views.store, offset, limit)
    ]  # fmt: skip
