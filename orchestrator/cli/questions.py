"""`requests` and `answer`, and asking on a terminal."""

import datetime as dt
import sys
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import forms, hints, inputs
from orchestrator.cli.connection import Connection, connect
from orchestrator.cli.options import TABLE_ROWS, AsJson, By, Exit, Limit, login_name
from orchestrator.cli.terminal import brief, moment, one_line, print_json, print_table, remark, say
from orchestrator.errors import ConflictError, InvalidAnswerError, NotAllowedError, WorkflowDataError

if TYPE_CHECKING:
    from orchestrator.client.models import Request


def register(app: typer.Typer) -> None:
    app.command()(requests)
    app.command()(answer)


def requests(
    run_id: Annotated[str | None, typer.Argument(metavar="RUN_ID", help="Only this run's.")] = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List the requests that wait for an answer, oldest first."""
    with connect() as connection:
        if run_id is not None:
            connection.views.summary(run_id)
        found = connection.views.all_requests(run_id)
        shown = list(islice(found, limit or (None if as_json else TABLE_ROWS)))
        more = next(found, None) is not None
    if as_json:
        return print_json([request.model_dump(mode="json") for request in shown])
    if not shown:
        return say("No request is open.")
    print_table(
        ["REQUEST", "RUN", "OPENED", "QUESTION"],
        ([r.id, r.run_id, moment(r.opened_at), brief(r.message or r.node, 200)] for r in shown),
    )
    if more:
        remark("More are open. Raise --limit to see them.")
    remark(f"\nTo answer the first: {hints.answer_command(shown[0])}")
    if on_terminal():
        remark("Leave out the JSON to see a request in full and be asked field by field.")


def answer(
    request_id: Annotated[str, typer.Argument(metavar="REQUEST_ID", help="As `requests` lists it.")],
    value: Annotated[
        str | None, typer.Argument(metavar="JSON", help="The answer; - reads it in. Without it, you are asked.")
    ] = None,
    by: By = None,
    opened_at: Annotated[
        dt.datetime | None,
        typer.Option(
            metavar="TIME",
            formats=["%Y-%m-%dT%H:%M:%S.%f%z", "%Y-%m-%dT%H:%M:%S%z"],
            help="As `requests --json` gives it. A later asking under the same id is then not answered.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Answer a request."""
    with connect() as connection:
        request = connection.views.request(request_id)
        if opened_at and opened_at != request.opened_at:
            raise ConflictError(f"Request {request_id} was opened again meanwhile. Read it, and answer again.")
        if value is not None:
            if by is None and hints.needs_name(request):
                raise NotAllowedError(f"Request {request_id} needs to know who answers. Add --by NAME.")
            schema = request.response_schema
            given = inputs.parse(inputs.read(value, "The answer"), "The answer", or_text=not inputs.needs_input(schema))
            connection.client.answer(request, given, by or login_name())
        elif request.status != "open":
            raise ConflictError(f"Request {request_id} is {request.status}. Nothing was changed.")
        elif as_json or not on_terminal():
            raise WorkflowDataError(f"The answer is missing. Give it as JSON: {hints.answer_command(request)}")
        else:
            try:
                answered = ask(connection, request, by)
            except EOFError:
                answered = False
            if not answered:
                raise typer.Exit(Exit.WAITING)
        if as_json:
            print_json(connection.views.request(request_id).model_dump(mode="json"))
        else:
            say(f"Answered: {one_line(request.message or request.node)}")
        hints.note_if_idle(connection, connection.views.summary(request.run_id))


def on_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def ask(connection: Connection, request: "Request", by: str | None) -> bool:
    """Whether the person settled the request. Raises EOFError at Ctrl-D."""
    _introduce(request)
    while True:
        try:
            value = forms.fill(request.response_schema)
            name = forms.name(by) if hints.needs_name(request) else by or login_name()
            connection.client.answer(request, value, name)
        except forms.Skipped:
            say("  Left open.", "dim")
            return False
        except (InvalidAnswerError, NotAllowedError) as error:
            say(f"  {error}", "red")
        except ConflictError as error:
            say(f"  {error}", "red")
            return False
        else:
            return True


def _introduce(request: "Request") -> None:
    say(f"\n{request.message or request.node}", "bold")
    payload = request.payload
    details = dict(payload) if isinstance(payload, dict) else {} if payload is None else {"payload": payload}
    for name, value in details.items():
        say(f"  {one_line(name)}: {brief(value, 2000)}", "dim")
    if request.roles:
        say(f"  For: {one_line(', '.join(request.roles))}")
    if request.deadline:
        say(f"  Open until {moment(request.deadline)}", "dim")
    if request.reason:
        say(f"  The last answer was refused: {one_line(request.reason)}", "red")
