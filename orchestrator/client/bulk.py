"""Retrying or cancelling many runs: first which, then each by itself."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from orchestrator.client import search
from orchestrator.client.models import Outcome, RunSummary
from orchestrator.client.records import Records
from orchestrator.errors import ConflictError, NotFoundError, WorkflowDataError

Change = Literal["retry", "cancel"]
STATUSES: dict[Change, tuple[str, ...]] = {"retry": ("failed", "stuck"), "cancel": ("running", "waiting", "stuck")}


def matching(records: Records, change: Change, wanted: search.RunFilter) -> list[RunSummary]:
    """The runs in Redis that match and can take the change, oldest first."""
    if not wanted:
        raise WorkflowDataError(f"Say which runs to {change}, by their flow, status, labels or dates.")
    if wanted.status and wanted.status not in STATUSES[change]:
        allowed = " or ".join(STATUSES[change])
        raise WorkflowDataError(
            f"There is no way to {change} a run that is {wanted.status}, only one that is {allowed}."
        )
    found: dict[int, RunSummary] = {}
    for status in [wanted.status] if wanted.status else STATUSES[change]:
        before = None
        while True:
            part = search.live_runs(records, dataclasses.replace(wanted, status=status), before, 500)
            found |= part.found
            if (before := part.edge) is None:
                break
    return [run for _, run in sorted(found.items()) if not run.erased_at]


def apply(act: Callable[[str], object], run_ids: Iterable[str]) -> Iterator[Outcome]:
    """A run that refuses holds up no other."""
    for run_id in dict.fromkeys(run_ids):
        try:
            act(run_id)
        except (ConflictError, NotFoundError) as error:
            yield Outcome(run_id=run_id, changed=False, error=str(error))
        else:
            yield Outcome(run_id=run_id, changed=True, error=None)
