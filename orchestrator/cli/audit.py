"""`orchestrator audit`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from orchestrator.cli.connection import connect
from orchestrator.cli.filters import Labels, Since, Until
from orchestrator.cli.options import AsJson, Exit
from orchestrator.cli.terminal import print_json, say
from orchestrator.errors import OrchestratorError


def register(app: typer.Typer) -> None:
    app.command()(audit)


def audit(
    run_id: Annotated[
        str | None,
        typer.Argument(metavar="[RUN_ID]", help="Only this run's entries. `verify` checks the chain instead."),
    ] = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="As RUN_ID, also for a run named verify.")] = None,
    by: Annotated[str | None, typer.Option("--by", metavar="NAME", help="Only what this person did.")] = None,
    action: Annotated[str | None, typer.Option(metavar="VERB", help="Only such as start, answer or erase.")] = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    format: Annotated[Literal["csv", "jsonl"], typer.Option(help="CSV, or one JSON object a line.")] = "csv",
    as_json: AsJson = False,
    after: Annotated[str | None, typer.Option(metavar="ID", help="Only entries after the one with this id.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file.")] = None,
    link: Annotated[
        str | None,
        typer.Option(metavar="N:HASH", help="For verify: one that it printed earlier, which must still hold."),
    ] = None,
) -> None:
    """Search and export the audit log, oldest first.

    `audit verify` checks that no entry in the archive is changed or missing, and exits with 1 if one is.
    """
    from orchestrator.client.audit_log import AuditFilter
    from orchestrator.web.exports import audit_text

    if run_id == "verify":
        if any((run, by, action, label, since, until, after, output)):
            raise OrchestratorError("verify checks the whole log, and takes only --link and --json.")
        return _verify(link, as_json)
    if link or (run and run_id):
        raise OrchestratorError("--link goes with `audit verify`." if link else "Give RUN_ID or --run, not both.")
    wanted = AuditFilter.parse(run or run_id, by, action, label or (), since, until)
    with connect() as connection:
        parts = audit_text(connection.views, wanted, "json" if as_json else format, after)
        first = next(parts)  # A refusal comes before an earlier export is overwritten.
        try:
            file = output.open("wb") if output else contextlib.nullcontext(sys.stdout.buffer)
        except OSError as error:
            raise OrchestratorError(f"Cannot write {output}: {error.strerror}. Choose another place.") from None
        with file as target:
            # Excel needs the mark to read a CSV file as UTF-8.
            target.write(
                first.encode("utf-8-sig" if output and format == "csv" and not as_json else "utf-8", "replace")
            )
            target.writelines(part.encode("utf-8", "replace") for part in parts)


def _verify(link: str | None, as_json: bool) -> None:
    with connect() as connection:
        found = connection.client.verify_audit(link)
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        for problem in found.problems:
            say(problem, "red")
        if not found.problems:
            say(f"The chain holds: {found.entries:,} entries.", "green")
            say(f"Keep this elsewhere, to give to --link later: {found.link}")
        for note in found.notes:
            say(note, "yellow")
    raise typer.Exit(Exit.FAILED if found.problems else Exit.COMPLETED)
