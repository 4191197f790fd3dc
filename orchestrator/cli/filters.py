"""The options that pick runs, and changing all that they pick."""

from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import questions
from orchestrator.cli.connection import Connection
from orchestrator.cli.options import Exit
from orchestrator.cli.terminal import clean, print_json, remark, say
from orchestrator.errors import OrchestratorError, WorkflowDataError

if TYPE_CHECKING:
    from collections.abc import Callable

    from orchestrator.client.bulk import Change
    from orchestrator.client.search import RunFilter

Flow = Annotated[str | None, typer.Option(metavar="NAME", help="Only runs of this flow.")]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME=VALUE", help="Only those with this label. It may be repeated."),
]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="From then on: an ISO 8601 date or time, by default in UTC.")
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Before then.")]
Yes = Annotated[bool, typer.Option("--yes", help="With filters: do not ask after giving the count.")]


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not questions.on_terminal():
        raise OrchestratorError(f"{question} Nothing was changed. Add --yes to go ahead.")
    try:
        agreed = typer.confirm(clean(question))
    except typer.Abort:
        agreed = False
    if not agreed:
        raise OrchestratorError("Nothing was changed.")


def picked(
    run_id: str | None,
    flow: str | None,
    status: str | None,
    labels: list[str] | None,
    since: str | None,
    until: str | None,
) -> "str | RunFilter":
    from orchestrator.client.search import RunFilter

    wanted = RunFilter.parse(flow, status, labels or (), since, until)
    if (run_id is not None) == bool(wanted):
        raise WorkflowDataError("Give either a run's id, or filters: --flow, --status, --label, --since or --until.")
    return wanted if run_id is None else run_id


def change_all(
    connection: Connection,
    change: "Change",
    wanted: "RunFilter",
    act: "Callable[[str], None]",
    yes: bool,
    as_json: bool,
) -> None:
    """The count first, then a result for each. Only the runs that were counted are changed."""
    from orchestrator.client import bulk

    ids = [run.id for run in bulk.matching(connection.views, change, wanted)]
    remark(f"{len(ids):,} {'run matches' if len(ids) == 1 else 'runs match'}.")
    if ids:
        confirm(f"{change.capitalize()} {'it' if len(ids) == 1 else 'them all'}?", yes)
    outcomes = []
    for outcome in bulk.apply(act, ids):
        outcomes.append(outcome)
        if not as_json:
            done = {"retry": "retried", "cancel": "cancelled"}[change]
            say(f"{outcome.run_id}  {outcome.error or done}", "red" if outcome.error else None)
    if as_json:
        print_json([outcome.model_dump(mode="json") for outcome in outcomes])
    raise typer.Exit(Exit.COMPLETED if all(outcome.changed for outcome in outcomes) else Exit.FAILED)
