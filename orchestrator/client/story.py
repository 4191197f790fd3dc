"""All that is on record about a label, such as one order."""

import contextlib
from collections.abc import Mapping

from orchestrator.client import rows, search
from orchestrator.client.models import Decision, FoundExecution, RunSummary, Story
from orchestrator.client.records import Records
from orchestrator.errors import ArchiveUnavailableError, NotFoundError
from orchestrator.store import archiving, labels, queries
from orchestrator.values.labels import checked_labels

_EXECUTIONS_BELOW = 200
_DECISIONS = 50


def story(records: Records, wanted: Mapping[str, str], cursor: str | None = None, limit: int = 50) -> Story:
    """The newest `limit` executions and runs, and what people were asked by those executions or below them."""
    found = search.find(records, wanted, cursor, limit)
    runs = search.runs(records, search.RunFilter(labels=wanted), None, limit)
    decisions, missing = dict[str, Decision](), found.missing or runs.missing
    for execution in found.items:
        try:
            below, whole = _decisions(records, execution)
        except ArchiveUnavailableError as error:
            missing = f"Older records are left out. {error}"
            break
        decisions |= {decision.id: decision for decision in below}
        if not whole:
            missing = missing or f"{execution.node} has more below it than is read here, so requests may be left out."
    # An old run may have a new execution.
    listed = {run.id: run for run in runs.items}
    for run_id in dict.fromkeys(x.run_id for x in found.items if x.run_id not in listed):
        with contextlib.suppress(NotFoundError, ArchiveUnavailableError):
            listed[run_id] = records.summary(run_id)
    return Story(
        labels=dict(wanted), runs=list(listed.values()), more_runs=runs.next is not None, executions=found.items,
        decisions=sorted(decisions.values(), key=lambda decision: decision.opened_at), next=found.next, missing=missing,
    )  # fmt: skip


def guesses(records: Records, text: str) -> list[dict[str, str]]:
    """What a person may mean by `name=value`, or by a value alone."""
    name, equals, value = text.partition("=")
    known = labels.names(records.store)
    if equals and name.strip() in known:
        known, text = [name.strip()], value
    tried = [{name: exact} for name in known for exact in dict.fromkeys((text.strip(), text))]
    found = [one for one in tried if search.runs(records, search.RunFilter(labels=one), None, 1).items]
    return found or ([checked_labels({name.strip(): value.strip()})] if equals else [])


def chapters(story: Story) -> list[tuple[RunSummary, list[tuple[FoundExecution, list[Decision]]]]]:
    """For reading: oldest first, with each request under the nearest execution that has the labels."""
    steps: dict[str, dict[str, tuple[FoundExecution, list[Decision]]]] = {run.id: {} for run in story.runs}
    for x in reversed(story.executions):
        steps.setdefault(x.run_id, {})[x.path] = x, []
    for decision in story.decisions:
        path = decision.node
        while path and path not in steps[decision.run_id]:
            path = path.rpartition("/")[0]
        if path:
            steps[decision.run_id][path][1].append(decision)
    return [(run, list(steps[run.id].values())) for run in reversed(story.runs)]


def _decisions(records: Records, execution: FoundExecution) -> tuple[list[Decision], bool]:
    if not execution.archived:
        key = queries.run_key(execution.run_id)
        ids, whole = archiving.requests_below(records.store, key, execution.id, _EXECUTIONS_BELOW)
        return [decision for _, decision in records.decisions(ids[:_DECISIONS])], whole and len(ids) <= _DECISIONS
    from orchestrator.archive import reading

    with records.reading() as session:
        run = session and reading.run(session, execution.run_id, whole=False)
        found = reading.requests_under(session, run["uid"], execution.path, _DECISIONS + 1) if session and run else []
    return [rows.decision(row) for row in found[:_DECISIONS]], len(found) <= _DECISIONS
