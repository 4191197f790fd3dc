"""The audit log as a file, a page at a time."""

import json
from collections.abc import Iterator
from typing import Literal

from orchestrator.batchfiles import export
from orchestrator.client import audit_log
from orchestrator.client.models import AuditEntry
from orchestrator.client.records import Records
from orchestrator.errors import ArchiveUnavailableError

AuditFormat = Literal["csv", "json", "jsonl"]


def audit_text(
    views: Records, wanted: audit_log.AuditFilter, format: AuditFormat, after: str | None = None
) -> Iterator[str]:
    """Oldest first, from the entry that follows the one with the id `after`."""
    first = True
    while True:
        page = audit_log.entries(views, wanted, after, 500, newest_first=False)
        if page.missing:  # A file cannot say that it is incomplete.
            raise ArchiveUnavailableError(page.missing)
        if page.next and not page.items:
            after = page.next
            continue
        rows = [entry.model_dump(mode="json") for entry in page.items]
        if format == "csv":
            heading = ",".join(AuditEntry.model_fields) + "\r\n" if first else ""
            yield heading + export(rows, "csv").partition("\n")[2]
        elif format == "json":
            yield (
                ("[\n" if first else ",\n" if rows else "")
                + ",\n".join(map(json.dumps, rows))
                + ("" if page.next else "\n]\n")
            )
        else:
            yield "".join(json.dumps(row) + "\n" for row in rows)
        if page.next is None:
            return
        first, after = False, page.next
