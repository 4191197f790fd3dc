"""`run` and `start`."""

import contextlib
import dataclasses
import datetime as dt
import functools
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import files, inputs, questions
from orchestrator.cli.code import load_catalog, local_flow
from orchestrator.cli.connection import Connection, connect
from orchestrator.cli.hints import note_if_idle
from orchestrator.cli.options import AsJson, By, Exit, FlowName, login_name
from orchestrator.cli.terminal import print_json, print_text
from orchestrator.errors import ConflictError, NotFoundError, OrchestratorError, WorkflowDataError

if TYPE_CHECKING:
    from orchestrator.batchfiles import BatchFile, Choices
    from orchestrator.client.models import Flow, RunInfo, RunSummary

Input = Annotated[
    str | None,
    typer.Argument(metavar="JSON", help="The input. Plain text will do where the flow takes text; - reads it in."),
]
NewRunId = Annotated[
    str | None, typer.Option("--run-id", metavar="ID", help="Name the run. The same id again gives the same run.")
]
State = Annotated[str | None, typer.Option(metavar="JSON", help="The first state, as an object.")]
SessionId = Annotated[str | None, typer.Option(metavar="ID", help="Share state with the other runs of this session.")]
UserId = Annotated[str | None, typer.Option(metavar="ID", help="Whose user: state the run sees.")]
NewLabels = Annotated[
    list[str] | None, typer.Option("--label", metavar="NAME=VALUE", help="Label the run. It may be repeated.")
]
DryRunFlag = Annotated[
    bool, typer.Option("--dry-run", help="Show what was read and what the flow would do, and do not start it.")
]


class _Priority(StrEnum):
    high = "high"
    normal = "normal"
    low = "low"


PriorityOption = Annotated[_Priority, typer.Option(help="Its steps go before those of a lower priority.")]
_CONCURRENCY = 4


def register(app: typer.Typer) -> None:
    app.command()(run)
    app.command()(start)


def run(
    flow: FlowName,
    input: Input = None,
    file: files.File = None,
    columns: files.Columns = None,
    hidden_rows: files.HiddenRows = None,
    incomplete_rows: files.IncompleteRows = None,
    dry_run: DryRunFlag = False,
    run_id: NewRunId = None,
    state: State = None,
    session_id: SessionId = None,
    user_id: UserId = None,
    label: NewLabels = None,
    priority: PriorityOption = _Priority.normal,
    by: By = None,
    no_ask: Annotated[bool, typer.Option("--no-ask", help="Leave questions open, also on a terminal.")] = False,
    concurrency: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many nodes run at once, on the embedded default.")
    ] = _CONCURRENCY,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if any item failed or is unknown.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start a run, or carry one on, and follow it.

    Exits with 0 if it completes, 1 if it fails, 2 for bad usage or input, and 3 if it waits for a person or a signal.
    """
    from orchestrator.cli import report
    from orchestrator.cli.following import follow

    choices = files.choices(file, columns, hidden_rows, incomplete_rows)
    order = _Order(flow, input, file, choices, run_id, state, session_id, user_id, label, by, priority=priority.value)
    with connect() as connection:
        if dry_run:
            raise typer.Exit(order.dry_run(connection, concurrency, strict=strict, as_json=as_json))
        started = order.place(connection, confirm=not (no_ask or as_json) and questions.on_terminal())
        show = functools.partial(report.print_as_json if as_json else report.print_outcome, connection)
        info = follow(connection, started, concurrency, by, ask=not no_ask, quiet=as_json, show=show)
        if info and _lacked_input(connection, info):
            raise WorkflowDataError(f"{flow} was given no input. Give it as JSON, or with --file.")
        raise typer.Exit(_exit_code(connection, info, strict))


def _exit_code(connection: Connection, info: "RunInfo | None", strict: bool) -> Exit:
    from orchestrator.cli.report import results_for

    if info is None:
        return Exit.INTERRUPTED
    if strict and results_for(connection, info).bad:
        return Exit.FAILED
    return {"completed": Exit.COMPLETED, "waiting": Exit.WAITING}.get(info.status, Exit.FAILED)


def _lacked_input(connection: Connection, info: "RunInfo") -> bool:
    """Whether a parameter has a default shows only when the flow runs."""
    refused = info.status == "failed" and (info.error or "").startswith(("ValidationError", "WorkflowDataError"))
    if not refused or connection.views.input(info.id) is not None:
        return False
    typed = any(flow.input_schema for flow in connection.views.flows() if flow.name == info.flow)
    return typed and all(child.status != "completed" for child in connection.views.children(info.id, longest=0))


def start(
    flow: FlowName,
    input: Input = None,
    file: files.File = None,
    columns: files.Columns = None,
    hidden_rows: files.HiddenRows = None,
    incomplete_rows: files.IncompleteRows = None,
    dry_run: DryRunFlag = False,
    run_id: NewRunId = None,
    state: State = None,
    session_id: SessionId = None,
    user_id: UserId = None,
    label: NewLabels = None,
    priority: PriorityOption = _Priority.normal,
    by: By = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Begin then, as in 2030-01-31T09:00Z. Local time without a zone.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Start a run and print its id, without waiting."""
    choices = files.choices(file, columns, hidden_rows, incomplete_rows)
    order = _Order(
        flow, input, file, choices, run_id, state, session_id, user_id, label, by, at=at, priority=priority.value
    )
    with connect() as connection:
        if dry_run:
            raise typer.Exit(order.dry_run(connection, _CONCURRENCY, strict=False, as_json=as_json))
        started = order.place(connection, confirm=False)
        if as_json:
            print_json(connection.views.info(started.id).model_dump(mode="json"))
        else:
            print_text(started.id + "\n")
        note_if_idle(connection, started)


@dataclasses.dataclass(frozen=True)
class _Order:
    """A run, as the command line asks for it."""

    flow: str
    input: str | None
    file: Path | None
    choices: "Choices | None"
    run_id: str | None
    state: str | None
    session_id: str | None
    user_id: str | None
    labels: list[str] | None
    by: str | None
    at: str | None = None
    priority: Any = "normal"

    def __post_init__(self) -> None:
        if self.input is not None and self.file is not None:
            raise WorkflowDataError("The input is given twice, as JSON and with --file. Leave one out.")

    def place(self, connection: Connection, *, confirm: bool) -> "RunSummary":
        """With `confirm`, a file's warnings are put to the person first."""
        flow = describe_flow(connection, self.flow, self.file is not None)
        if existing := self._carried_on(connection):
            return existing
        value, file = self._value(flow)
        if file:
            files.remark_on(file)
            if confirm and file.warnings and not _agreed("Start all the same?"):
                raise OrchestratorError("Nothing was started.")
        return self._start(connection, self.flow, value, self.run_id)

    def dry_run(self, connection: Connection, concurrency: int, *, strict: bool, as_json: bool) -> Exit:
        from orchestrator.cli.dry_run import DryRun

        flow = describe_flow(connection, self.flow, self.file is not None)
        value, file = self._value(flow)
        dry_run = DryRun(self.flow, flow, value, file, as_json)
        if not (flow and flow.preview):
            dry_run.without_preview()
            return Exit.COMPLETED
        state = self._state()
        if isinstance(state, dict) and any(self.session_id or key.startswith(("app:", "user:")) for key in state):
            raise WorkflowDataError("A dry run changes nothing, and this --state would outlast it. Leave it out.")
        # Under an id of its own, so that --run-id stays free for the real run.
        preview = self._start(connection, flow.preview, value, None)
        return _exit_code(connection, dry_run.with_preview(connection, preview, concurrency), strict)

    def _start(self, connection: Connection, flow: str, value: Any, run_id: str | None) -> "RunSummary":
        from orchestrator.values.labels import MOST_LABELS, file_label, parse_labels

        labels = parse_labels(self.labels or ()) if flow == self.flow else None  # A preview is not to be found.
        if labels is not None and self.file and len(labels) < MOST_LABELS:
            labels = file_label(Path(self.file).name, connection.views.mask() or ()) | labels
        by = self.by or self.user_id or login_name()
        started = connection.client.start(
            flow,
            value,
            run_id,
            self._state(),
            self.session_id,
            self.user_id,
            by=by,
            labels=labels,
            priority=self.priority,
            at=self._at() if flow == self.flow else None,
        )
        return connection.views.summary(started.id)

    def _at(self) -> dt.datetime | None:
        if self.at is None:
            return None
        with contextlib.suppress(ValueError):
            if (moment := dt.datetime.fromisoformat(self.at)).tzinfo:
                return moment
        raise WorkflowDataError(
            f"--at takes a time with its zone, as in 2030-01-31T09:00Z or 2030-01-31T09:00+01:00, not {self.at!r:.60}."
        )

    def _state(self) -> Any:
        return None if self.state is None else inputs.parse(self.state, "--state")

    def _carried_on(self, connection: Connection) -> "RunSummary | None":
        if self.run_id is None or self.input is not None or self.file is not None:
            return None
        try:
            existing = connection.views.summary(self.run_id)
        except NotFoundError:
            return None
        if existing.flow != self.flow:
            raise ConflictError(
                f"The run id {self.run_id!r} is in use with the flow {existing.flow}. Choose another id."
            )
        return existing

    def _value(self, flow: "Flow | None") -> tuple[Any, "BatchFile | None"]:
        schema = flow.input_schema if flow else None
        if self.file is not None:
            file = files.read(self.file, self.flow, schema, self.choices)
            return file.input, file
        if self.input is not None:
            return inputs.from_argument(self.input, self.flow, schema), None
        if inputs.needs_input(schema) and not (self.state or self.session_id):
            missing = f"There is no run {self.run_id!r} to carry on, and " if self.run_id else ""
            raise WorkflowDataError(f"{missing}{self.flow} needs an input. Give it as JSON, or with --file.")
        return None, None


def describe_flow(connection: Connection, name: str, needs_columns: bool = False) -> "Flow | None":
    """What the workers that will run the flow know of it. None if there has never been one."""
    from orchestrator.client.actions import unknown_flow
    from orchestrator.store.upkeep import announce

    if connection.embedded:
        # Workers come and go with the commands here, so what they last announced may be older than the code.
        catalog = load_catalog(connection.settings)
        flow = local_flow(catalog, connection.settings, name)
        announce(connection.store, catalog.announcements(), catalog.sensitive)
        return flow
    announced = {flow.name: flow for flow in connection.views.flows()}
    if announced and name not in announced:
        raise unknown_flow(name, list(announced))
    if announced or not needs_columns:
        return announced.get(name)
    try:
        return local_flow(load_catalog(connection.settings), connection.settings, name)
    except OrchestratorError as error:
        raise OrchestratorError(
            f"No worker has ever run on this Redis, so the columns of {name} are not known. "
            f"Start one with `orchestrator worker`. The code here does not tell them either: {error}"
        ) from None


def _agreed(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:
        return False
