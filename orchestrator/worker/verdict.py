"""What a turn of an execution comes to, in the terms of the store."""

import dataclasses
import random
import time
from typing import Any

from orchestrator.authoring.nodes import BaseNode
from orchestrator.errors import LimitError, MissingCodeError, NodeTimeoutError, OrchestratorError
from orchestrator.replay.calls import Cancel, Dispatch
from orchestrator.replay.journal import RecordedCall
from orchestrator.replay.recorder import Effects
from orchestrator.replay.replay import TIMER, Diverged, Interrupted, Outcome, Overrun, Raised, Suspended
from orchestrator.settings import Settings
from orchestrator.store.protocol.commands import Turn
from orchestrator.store.work import Lease, Reader
from orchestrator.values.codec import Packed, plain
from orchestrator.values.digest import dumps
from orchestrator.values.failures import capture
from orchestrator.values.sensitive import Secrets
from orchestrator.worker.answers import request_record, reruns
from orchestrator.worker.leased import LeasedInstance

_MANY_QUESTIONS = 100


@dataclasses.dataclass
class Verdict:
    outcome: str
    turn: Turn = dataclasses.field(default_factory=lambda: Turn())
    result: str | None = None
    error: BaseException | None = None
    effects: Effects | None = None
    commands: list[Dispatch | Cancel] = dataclasses.field(default_factory=list)
    instance: LeasedInstance | None = None
    """Set if the turn has to be written into a parent's journal."""
    ending: dict[str, Any] | None = None


def failure(
    node: BaseNode, lease: Lease, error: BaseException, secrets: Secrets, own: bool = False, retryable: bool = True
) -> Verdict:
    """`own` says that the node's code raised it, and no child or timeout did."""
    record = capture(error, lease.execution["path"], secrets)
    config = node._own_retry_() if retryable else None
    elapsed = (lease.now - lease.execution.get("started", lease.now)) / 1000 + time.monotonic() - lease.since
    delay = config._delay_(error, lease.execution["attempt"], random.random(), elapsed) if config else None
    if delay is None:
        return Verdict("fail", {"summary": record.summary}, record.dump(), error)
    fresh = own and not isinstance(error, OrchestratorError)
    turn: Turn = {
        "summary": record.summary,
        "delay_ms": round(delay * 1000),
        "cancel_children": fresh or lease.execution.get("overdue", False),
    }
    return Verdict("retry", turn, record.dump(), error, ending={"fresh": fresh})


def timed_out(node: BaseNode, lease: Lease) -> Verdict:
    return failure(node, lease, NodeTimeoutError(node.name, node.timeout or 0), Secrets())


def missing_code(lease: Lease, error: Exception) -> Verdict:
    summary = f"No worker can run {lease.execution['path']}. {error}. Deploy the code that has it, and the run goes on."
    return Verdict("hand_back", {"summary": summary})


def divergence(instance: LeasedInstance, outcome: Diverged, reader: Reader) -> Verdict:
    lease = instance.host.lease
    if patches := instance.replay.recorder.unknown_patches():  # Newer code wrote this journal, and may be about.
        return missing_code(
            lease, MissingCodeError(f"It passed ctx.patched({min(patches)!r}), which this code does not ask")
        )

    def shown(call: RecordedCall, text: str | None) -> str:
        if call.name == TIMER:
            return f"a timer of {int(text or 0) / 1000:g} s"
        value = dumps(plain(Packed(text or "null"), instance.secrets.names))
        return f"{call.name}({value if len(value) <= 200 else value[:200] + '...'})"

    def stored(call: RecordedCall) -> str | None:
        timer = call.name == TIMER
        return (
            str(reader.record(lease.key, call.child).get("delay", 0))
            if timer
            else reader.field(lease.key, f"i{call.child}")
        )

    made = [(c.call, c.child) for c in instance.replay.calls.commands if isinstance(c, Dispatch) and c.child][:3]
    called = ", ".join(shown(call, str(child.delay_ms) if call.name == TIMER else child.input) for call, child in made)
    error = instance.replay.error
    instead = f"called {called}" if called else "did not call that"
    if error and not called:
        instead = f"raised {capture(error, '', instance.secrets).summary}"
    recorded = ", ".join(shown(call, stored(call)) for call in outcome.recorded[:3])
    summary = (
        f"{lease.execution['path']} no longer matches its history: it recorded {recorded}, but the code {instead}. "
        "Restore the code, or guard the change with ctx.patched, then retry the run."
    )
    return Verdict("stuck", {"summary": summary})


def judge(instance: LeasedInstance, outcome: Outcome, settings: Settings) -> Verdict:
    lease, replay = instance.host.lease, instance.replay
    if isinstance(outcome, Diverged):
        return divergence(instance, outcome, instance.host.reader)
    if isinstance(outcome, Interrupted):
        return Verdict("interrupted")
    if isinstance(outcome, Raised) and isinstance(outcome.error, MissingCodeError):
        return missing_code(lease, outcome.error)
    effects = replay.recorder.take_effects()
    commands, replay.calls.commands = replay.calls.commands, []
    try:
        _check_limits(instance, effects, commands, settings)
    except LimitError as error:
        return failure(instance.node, lease, error, instance.secrets, retryable=False)
    if isinstance(outcome, Suspended):
        verdict = Verdict("suspend", {"need": outcome.needed, "completions": instance.journal.completion_count})
    elif isinstance(outcome, Raised):
        if isinstance(outcome.error, Overrun):
            verdict = timed_out(instance.node, lease)
        else:
            verdict = failure(instance.node, lease, outcome.error, instance.secrets, own=not outcome.fatal)
        verdict.ending = (verdict.ending or {}) | {"fatal": outcome.fatal}
        if outcome.fatal:
            verdict.turn["fatal"] = outcome.fatal
        if not replay.is_parent:
            effects.writes.clear()
    else:
        verdict = _returned(instance)
    verdict.effects, verdict.commands = effects, commands
    verdict.turn["ran"] = True
    verdict.instance = instance if replay.is_parent or instance.journal.length else None
    return verdict


def _returned(instance: LeasedInstance) -> Verdict:
    answers = instance.replay.generation.answers
    route = "" if instance.route is None else dumps(instance.route)
    if not instance.questions:
        return Verdict("complete", result=f"{route}\n{instance.result.text}")
    together = len(instance.questions) > _MANY_QUESTIONS and not reruns(instance.node, instance.questions)
    questions = [
        request_record(instance.host.lease, asked, name in answers, together)
        for name, asked in instance.questions.items()
    ]
    turn: Turn = {"questions": questions, "used": len(answers.keys() - instance.questions.keys()), "route": route}
    return Verdict("ask", turn, ending={"asked": True})


def _check_limits(
    instance: LeasedInstance, effects: Effects, commands: list[Dispatch | Cancel], settings: Settings
) -> None:
    lease = instance.host.lease
    if commands:
        new = sum(isinstance(c, Dispatch) and c.call.child not in instance.journal.inherited for c in commands)
        if max(lease.run["total"] + new, instance.replay.calls.count) > settings.max_steps:
            raise LimitError(
                f"The run would pass the limit of {settings.max_steps:,} steps in {lease.execution['path']}. "
                "End the loop, split the work into several runs, or raise ORCHESTRATOR_MAX_STEPS."
            )
    if effects.writes and (size := instance.host.state.size_past(settings.max_state_bytes, effects.writes)):
        largest = max(effects.writes, key=lambda key: len(effects.writes[key]))
        raise LimitError(
            f"Writing {largest!r} would make the state {size:,} bytes, past the limit of "
            f"{settings.max_state_bytes:,}. Keep large data in an artifact (ctx.save_artifact), or raise "
            "ORCHESTRATOR_MAX_STATE_BYTES."
        )
