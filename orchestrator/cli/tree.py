"""A run as a tree, cut down to a size that can be read."""

import dataclasses
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

from orchestrator.cli import hints
from orchestrator.cli.terminal import brief, one_line, say, say_parts, status_style
from orchestrator.client.models import ExecutionInfo
from orchestrator.client.views import Views
from orchestrator.store import queries
from orchestrator.store.protocol.statuses import ENDED
from orchestrator.values.durations import duration

_PAGE = 1000
_NODES_PER_LIMIT = 10


@dataclasses.dataclass
class Branch:
    execution: ExecutionInfo
    children: list["Branch"] = dataclasses.field(default_factory=list)
    hidden: Counter[str] = dataclasses.field(default_factory=Counter)
    """The children that are left out, by how they stand. Empty where they were not looked at."""

    def as_json(self) -> dict[str, Any]:
        return self.execution.model_dump(mode="json") | {"nodes": [child.as_json() for child in self.children]}


def read_tree(views: Views, run_id: str, top: str, offset: int | None, limit: int, longest: int | None) -> Branch:
    """Breadth first, with `limit` children of a node and ten times that in all. `offset` pages through the top's."""
    root = Branch(views.execution(run_id, top, longest))
    ahead, room = deque([root]), limit * _NODES_PER_LIMIT
    while ahead and room > 0:
        branch = ahead.popleft()
        parent, start = branch.execution, offset if branch is root else None
        if start is None and parent.children > limit:
            ids, branch.hidden = _most_telling(views, run_id, parent, limit)
            found = [views.execution(run_id, id, longest) for id in ids]
        else:
            found = views.children(run_id, parent.id, start or 0, min(limit, parent.children), longest)
        branch.children = [Branch(execution) for execution in found]
        room -= len(found)
        ahead += sorted((b for b in branch.children if b.execution.children), key=_went_well)
    return root


def _went_well(branch: Branch) -> bool:
    return branch.execution.status == "completed"


def _most_telling(views: Views, run_id: str, parent: ExecutionInfo, limit: int) -> tuple[list[str], Counter[str]]:
    """Those that failed, then those under way, then the first; in order of calling. Also a count of the rest."""
    ranks = {"failed": 0, "stuck": 0, "queued": 2, "held": 2, "completed": 3, "cancelled": 3}
    key, ranked = queries.run_key(run_id), []
    for offset in range(0, parent.children, _PAGE):
        for place, (id, record) in enumerate(queries.children(views.store, key, parent.id, offset, _PAGE), offset):
            ranked.append((ranks.get(record["status"], 1), place, id, record["status"]))
    ranked.sort()
    rest = Counter(status if status in ENDED else "open" for *_, status in ranked[limit:])
    return [id for _, _, id, _ in sorted(ranked[:limit], key=lambda item: item[1])], rest


def print_tree(run_id: str, root: Branch, width: int | None) -> None:
    """`width` cuts each value short. Without it, failures come with their tracebacks."""
    stack = [(root, "", "")]
    closing: list[tuple[int, str]] = []
    while stack:
        branch, lead, indent = stack.pop()
        x = branch.execution
        say_parts((lead, "dim"), (one_line(x.path.rpartition("/")[2]), "bold"), ("  ", ""),
                  (x.status, status_style(x.status)), (f"  {'  '.join(_facts(x))}", "dim"))  # fmt: skip
        for line, style in _details(x, width):
            say_parts((indent + ("│ " if x.children else "  "), "dim"), (line, style))
        cut = x.children > len(branch.children)
        if cut:
            closing.append((len(stack), f"{indent}└─ {_the_rest(run_id, branch)}"))
        for child in reversed(branch.children):
            last = child is branch.children[-1] and not cut
            stack.append((child, indent + ("└─ " if last else "├─ "), indent + ("   " if last else "│  ")))
        while closing and closing[-1][0] == len(stack):
            say(closing.pop()[1], "dim")


def _facts(x: ExecutionInfo) -> Iterator[str]:
    if x.limit:
        yield f"waits for the limit {x.limit}"
    if x.undone:
        yield "UNDONE"
    if x.started_at:
        yield x.started_at.astimezone().strftime("%H:%M:%S")
    if x.ended_at:
        yield duration((x.ended_at - (x.started_at or x.created_at)).total_seconds())
    if x.started_at:
        yield f"{x.attempts} attempt{'s' * (x.attempts != 1)}"
    if x.children:
        yield f"{x.children - x.open_children:,}/{x.children:,} children ended"
    yield f"node {x.id}"


def _details(x: ExecutionInfo, width: int | None) -> Iterator[tuple[str, str]]:
    for label, value in (("labels:", x.labels or None), ("in: ", x.input), ("out:", x.output)):
        if value is not None:
            yield f"{label} {brief(value, width)}", ""
    if x.error:
        yield f"error: {brief(x.error, width and 1000)}", "red"
    if width is None:
        if x.worker:
            yield f"worker: {one_line(x.worker)}", ""
        for line in (x.traceback or "").splitlines():
            yield line, "red"


def _the_rest(run_id: str, branch: Branch) -> str:
    x = branch.execution
    kinds = ", ".join(f"{count:,} {status}" for status, count in branch.hidden.most_common())
    more = hints.about("show", run_id, "--node", x.id, "--offset", "0", "--limit", str(min(x.children, 200)))
    return f"… {x.children - len(branch.children):,} more{f' ({kinds})' if kinds else ''}: {more}"
