"""What a run's page shows of its executions. Each part reads a bounded number, however large the run."""

import dataclasses
import functools
import json
import threading

from markupsafe import Markup

from orchestrator import drawing
from orchestrator.client.models import ExecutionInfo, Flow
from orchestrator.client.views import Views

_MOST_ROWS = 60
_FIRST_ROWS, _LAST_ROWS = 6, 6  # Of each parent. What is still open tends to be among the last.
_DEEPEST = 6
_COLOURED = 300
_SCAN, _MOST_SCANNED = 500, 10_000
_BUSY = ("queued", "retrying", "sleeping")
_graphviz = threading.Lock()  # It keeps global state.


@dataclasses.dataclass(frozen=True)
class Row:
    """An execution, or with `hidden` a note of how many of its children are left out."""

    execution: ExecutionInfo
    depth: int
    hidden: int = 0


def rows(views: Views, run_id: str, root: ExecutionInfo) -> list[Row]:
    found: list[Row] = []

    def visit(execution: ExecutionInfo, depth: int) -> None:
        found.append(Row(execution, depth))
        first = last = 0
        if depth < _DEEPEST and len(found) < _MOST_ROWS:
            first = min(execution.children, _FIRST_ROWS)
            last = min(execution.children - first, _LAST_ROWS)
        visit_children(execution, depth + 1, 0, first)
        if hidden := execution.children - first - last:
            found.append(Row(execution, depth + 1, hidden))
        visit_children(execution, depth + 1, execution.children - last, last)

    def visit_children(parent: ExecutionInfo, depth: int, offset: int, count: int) -> None:
        for child in views.children(run_id, parent.id, offset, count, longest=0) if count else ():
            visit(child, depth)

    visit(root, 0)
    return found


def children(
    views: Views, run_id: str, parent: ExecutionInfo, status: str | None, offset: int, limit: int
) -> tuple[list[Row], int | None]:
    """A page of those with that status, and the offset of the next."""
    found: list[Row] = []
    step, end = _SCAN if status else limit + 1, min(parent.children, offset + _MOST_SCANNED)
    for start in range(offset, end, step):
        for place, child in enumerate(views.children(run_id, parent.id, start, step, longest=0), start):
            if status in (None, child.status):
                if len(found) == limit:
                    return found, place
                found.append(Row(child, 0))
    return found, end if end < parent.children else None


def graph(views: Views, run_id: str, flow: Flow, root: ExecutionInfo) -> Markup:
    """Each node has the status of its latest execution."""
    count = min(root.children, _COLOURED)
    latest = views.children(run_id, root.id, root.children - count, count, longest=0)
    statuses = {x.name: "running" if x.status in _BUSY else x.status for x in (root, *latest)}
    return _drawn(json.dumps([flow.outline, statuses]))


@functools.lru_cache(maxsize=128)
def _drawn(arguments: str) -> Markup:
    with _graphviz:
        return Markup(drawing.svg(*json.loads(arguments)))
