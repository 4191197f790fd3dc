"""Send a verdict to the store, in pieces small enough not to hold Redis up."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from orchestrator.authoring.instance import Instance
from orchestrator.replay.calls import Cancel, Child, Dispatch, Wait
from orchestrator.store import parked, signals
from orchestrator.store.protocol.commands import Known, Order, Turn
from orchestrator.store.work import Lease
from orchestrator.values.codec import Packed, plain
from orchestrator.values.digest import digest, dumps
from orchestrator.worker import asking, needs
from orchestrator.worker.slot import Batch, Slot
from orchestrator.worker.slots import Slots
from orchestrator.worker.verdict import Verdict

_CALLS_AT_ONCE = 250
_BYTES_AT_ONCE = 2_000_000
_WIDE = 16


def commit(slots: Slots, slot: Slot, verdict: Verdict, known: dict[str, Known]) -> bool:
    """Whether all of it took effect. `known` describes the parents in this process's memory.

    Effects go with the first piece and the outcome with the last. After a crash in between, the replay finds
    the remaining calls unrecorded and makes them.
    """
    requests = _change_requests(slots, slot, verdict)
    pieces = list(_pieces(verdict.commands))
    for index, commands in enumerate(pieces):
        if not (lease := slot.lease):
            return False
        first, last, batch = index == 0, index == len(pieces) - 1, slots.open_batch()
        turn: Turn = {"outcome": "more", "ran": verdict.turn.get("ran", False)}
        if first and (effects := verdict.effects) and (effects.writes or effects.said or effects.usage):
            turn |= {"writes": effects.writes, "said": effects.said, "usage": effects.usage}
        if verdict.instance:
            turn |= _parent_part(verdict, lease, commands, batch, first, last)
        if last:
            turn |= verdict.turn | requests | {"outcome": verdict.outcome}
            if verdict.result is not None:
                turn["result"] = batch.blob(verdict.result)
        now_known = known if last else {lease.id: lease.known(10**12)}
        token = lease.execution["token"]
        slot.commit(batch, {"run": lease.key, "id": lease.id, "token": token, "turn": turn, "known": now_known})
    return slot.took


def _change_requests(slots: Slots, slot: Slot, verdict: Verdict) -> Turn:
    """Gives the piece that goes with the outcome. After a crash before that, the node runs and asks again."""
    if (lease := slot.lease) and verdict.outcome == "ask":
        pieces = asking.to_ask(verdict.turn, lease.requests)
    elif lease and lease.requests and verdict.outcome == "retry":
        slots.holder.read_requests(lease)
        pieces = asking.to_retry(lease.requests)
    else:
        return {}
    for piece in pieces[:-1]:
        if lease := slot.lease:
            turn: Turn = piece | {"outcome": "more", "ran": verdict.turn.get("ran", False)}
            known, token = {lease.id: lease.known(10**12)}, lease.execution["token"]
            slot.commit(
                slots.open_batch(), {"run": lease.key, "id": lease.id, "token": token, "turn": turn, "known": known}
            )
    return pieces[-1]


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


def _parent_part(
    verdict: Verdict, lease: Lease, commands: list[Dispatch | Cancel], batch: Batch, first: bool, last: bool
) -> Turn:
    instance = verdict.instance
    assert instance and verdict.effects
    replay, seen = instance.replay, instance.journal.length
    turn: Turn = {"steps": replay.steps, "seen": seen, "wide": len(verdict.commands) > _WIDE}
    if replay.limit:
        turn["limit"] = replay.limit
    note: dict[str, Any] = dict(verdict.effects.note) if first else {}
    if not instance.begun:
        instance.begun = True
        note["begin"] = vars(replay.generation)
        if timeout := instance.node._own_timeout_():
            turn["timeout_ms"] = max(round(timeout * 1000) - (instance.host.now_ms() - lease.now), 0)
    if last and verdict.ending:
        note["end"] = verdict.ending
    specs: dict[str, str] = {}
    orders: list[Order] = []
    for command in commands:
        if isinstance(command, Cancel):
            note.setdefault("cancels", []).append(command.child)
            orders.append({"id": command.child, "cancel": True})
        else:
            note.setdefault("calls", []).append(command.call)
            if command.child and command.child.limited:
                orders.append(_limited_order(instance, command, command.child, turn, lease, specs, batch))
            elif command.child:
                orders.append(_order(command, lease, specs, batch))
    if note:
        turn["note"] = batch.blob(dumps(note | {"seen": seen}))
    return turn | {"calls": orders, "specs": {id: spec for spec, id in specs.items()}}


def _limited_order(
    parent: Instance, command: Dispatch, child: Child, turn: Turn, lease: Lease, specs: dict[str, str], batch: Batch
) -> Order:
    guarded = dataclasses.replace(command, child=child._replace(spec=needs.guarded(child.spec)))
    order = _order(guarded, lease, specs, batch)
    with contextlib.suppress(Exception):  # It will fail again in the child's own turn, whose failure that is.
        node = parent.catalog.resolve(child.spec)[0]
        order["needs"] = needs.of(node, child.input, parent.place.depth + 1)
        turn.setdefault("limits", {}).update(needs.declarations(node))
    return order


def _order(command: Dispatch, lease: Lease, specs: dict[str, str], batch: Batch) -> Order:
    call, child = command.call, command.child
    assert child
    order: Order = {"id": call.child, "name": call.name, "run_id": call.run_id}
    if command.revive:
        order["revive"] = True
    if child.wait:
        order |= _wait(child.wait, lease, batch) | {"input": batch.blob(child.input)}
    if child.delay_ms is not None:
        return order | {"delay": child.delay_ms}
    if child.spec not in specs:
        specs[child.spec] = digest(child.spec)
    order["spec"], order["input"] = specs[child.spec], batch.blob(child.input)
    if child.alone:
        order["alone"] = True
    if child.undoes:
        order["undoes"] = child.undoes
    if child.queue:
        order["queue"] = child.queue
    if branch := ".".join(filter(None, (child.branch, f"{call.name}@{call.run_id}" if child.sub_branch else None))):
        order["branch"] = branch
    return order


def _wait(wait: Wait, lease: Lease, batch: Batch) -> Order:
    order: Order = {"mailbox": signals.mailbox(wait.name, wait.key), "endless": wait.endless}
    if wait.follows:
        order["follows"] = wait.follows
    if refusal := wait.refusal:
        # Under an id of its own, since the one that it came with has been used.
        id = digest(lease.run["nonce"], wait.follows or "")
        named = {"name": wait.name, "key": wait.key, "value": plain(Packed(refusal.value)), "id": id, "by": refusal.by}
        order["parked"], message = parked.signal_entry(named, refusal.reason, lease.run["flow"], lease.run["id"])
        order["message"] = batch.blob(message)
    return order
