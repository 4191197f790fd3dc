"""The audit log as a file, a page at a time."""

import json
from collections.abc import Iterator
from typing import Literal

from orchestrator.batchfiles import export
from orchestrator.client.models import AuditEntry
from orchestrator.client.views import Views

AuditFormat = Literal["csv", "json", "jsonl"]


def audit_text(views: Views, run_id: str | None, format: AuditFormat, after: str | None = None) -> Iterator[str]:
    """Oldest first, from the entry that follows the one with the id `after`."""
    first = True
    while True:
        page = views.audit(run_id, after, 500, newest_first=False)
        rows = [entry.model_dump(mode="json") for entry in page.items]
        if format == "csv":
            heading = ",".join(AuditEntry.model_fields) + "\r\n" if first else ""
            yield heading + export(rows, "csv").partition("\n")[2]
        elif format == "json":
            yield ("[\n" if first else ",\n") + ",\n".join(map(json.dumps, rows)) + ("" if page.next else "\n]\n")
        else:
            yield "".join(json.dumps(row) + "\n" for row in rows)
        if page.next is None:
            return
        first, after = False, page.next
