"""Send a verdict to the store, in pieces small enough not to hold Redis up."""

from collections.abc import Iterator
from typing import Any

from orchestrator.replay.calls import Cancel, Dispatch
from orchestrator.store.connection import FIRST_BLOB
from orchestrator.store.work import Lease, Slot
from orchestrator.values.digest import digest, dumps
from orchestrator.worker.verdict import Verdict

_CALLS_AT_ONCE = 250
_BYTES_AT_ONCE = 2_000_000
_WIDE = 16


def commit(slot: Slot, lease: Lease, verdict: Verdict, known: dict[str, Any]) -> tuple[bool, Lease | None]:
    """Whether all of it took effect, and the next lease. `known` describes the parents in this process's memory.

    Effects go with the first piece and the outcome with the last. After a crash in between, the replay finds
    the remaining calls unrecorded and makes them.
    """
    pieces = list(_pieces(verdict.commands))
    for index, commands in enumerate(pieces):
        first, last = index == 0, index == len(pieces) - 1
        blobs: list[str] = []
        arguments: dict[str, Any] = {"ran": verdict.arguments.get("ran")}
        if first and (effects := verdict.effects):
            arguments |= {
                "writes": effects.writes or None,
                "said": effects.said or None,
                "usage": effects.usage or None,
            }
        if verdict.instance:
            arguments |= _parent_arguments(verdict, lease, commands, blobs, first, last)
        if last:
            result = None if verdict.result is None else _blob(blobs, verdict.result)
            return slot.commit(
                lease,
                arguments | verdict.arguments | {"outcome": verdict.outcome, "result": result, "known": known},
                blobs,
            )
        assert verdict.instance
        nothing_new = {lease.id: verdict.instance.known() | {"length": 10**12}}
        _, renewed = slot.commit(lease, arguments | {"outcome": "more", "known": nothing_new}, blobs)
        if renewed is None:
            break
        lease = renewed
    return False, None


def _pieces(commands: list[Dispatch | Cancel]) -> Iterator[list[Dispatch | Cancel]]:
    piece: list[Dispatch | Cancel] = []
    size = 0
    for command in commands:
        if len(piece) == _CALLS_AT_ONCE or size > _BYTES_AT_ONCE:
            yield piece
            piece, size = [], 0
        piece.append(command)
        size += len(command.child.input) if isinstance(command, Dispatch) and command.child else 0
    yield piece


def _blob(blobs: list[str], text: str) -> int:
    blobs.append(text)
    return FIRST_BLOB + len(blobs) - 1


def _parent_arguments(
    verdict: Verdict, lease: Lease, commands: list[Dispatch | Cancel], blobs: list[str], first: bool, last: bool
) -> dict[str, Any]:
    instance = verdict.instance
    assert instance and verdict.effects
    replay, seen = instance.replay, instance.journal.length
    arguments: dict[str, Any] = {
        "steps": replay.steps, "seen": seen, "limit": replay.limit, "wide": len(verdict.commands) > _WIDE or None,
    }  # fmt: skip
    note: dict[str, Any] = dict(verdict.effects.note) if first else {}
    if not instance.begun:
        instance.begun = True
        note["begin"] = vars(replay.generation)
        if timeout := instance.node._own_timeout_():
            arguments["timeout_ms"] = max(round(timeout * 1000) - (instance.host.now_ms() - lease.now), 0)
    if last and verdict.ending:
        note["end"] = verdict.ending
    specs: dict[str, str] = {}
    orders = []
    for command in commands:
        if isinstance(command, Cancel):
            note.setdefault("cancels", []).append(command.child)
            orders.append({"id": command.child, "cancel": True})
        else:
            note.setdefault("calls", []).append(command.call)
            if command.child:
                orders.append(_order(command, specs, blobs))
    if note:
        arguments["note"] = _blob(blobs, dumps(note | {"seen": seen}))
    return arguments | {"calls": orders or None, "specs": {id: spec for spec, id in specs.items()} or None}


def _order(command: Dispatch, specs: dict[str, str], blobs: list[str]) -> dict[str, Any]:
    call, child = command.call, command.child
    assert child
    order: dict[str, Any] = {"id": call.child, "name": call.name, "run_id": call.run_id}
    if command.revive:
        order["revive"] = True
    if child.delay_ms is not None:
        return order | {"delay": child.delay_ms}
    if child.spec not in specs:
        specs[child.spec] = digest(child.spec)
    order["spec"], order["input"] = specs[child.spec], _blob(blobs, child.input)
    if child.queue:
        order["queue"] = child.queue
    if branch := ".".join(filter(None, (child.branch, f"{call.name}@{call.run_id}" if child.sub_branch else None))):
        order["branch"] = branch
    return order
