"""`orchestrator schedules`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import hints, inputs
from orchestrator.cli.connection import Connection, connect
from orchestrator.cli.options import AsJson, By, FlowName, login_name
from orchestrator.cli.terminal import moment, print_json, print_table, print_text, remark, say
from orchestrator.errors import WorkflowDataError
from orchestrator.values.durations import duration

if TYPE_CHECKING:
    from orchestrator.client.models import Schedule

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.", show_default=False)]


class Overlap(StrEnum):
    skip = "skip"
    allow = "allow"


def register(app: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True)(listing)
    group.command("set")(set_schedule)
    for command in (pause, resume, trigger, delete):
        group.command()(command)
    app.add_typer(group, name="schedules")


def listing(context: typer.Context, as_json: AsJson = False) -> None:
    """List the schedules, or change one."""
    if context.invoked_subcommand:
        return
    from orchestrator.client import schedules

    with connect() as connection:
        found = schedules.listed(connection.views)
        if as_json:
            return print_json([schedule.model_dump(mode="json") for schedule in found])
        if not found:
            return say("There are no schedules.")
        print_table(["NAME", "FLOW", "WHEN", "NEXT", "LATEST RUN", "STATUS"], map(_row, found))
        for schedule in found:
            if schedule.problem:
                remark(f"{schedule.name}: {schedule.problem}", "yellow")
        _note_if_idle(connection)


def _row(schedule: "Schedule") -> list[str]:
    when = f"every {duration(schedule.every)}" if schedule.every else f"{schedule.cron} {schedule.timezone}"
    latest = [schedule.latest_run.id, schedule.latest_run.status] if schedule.latest_run else ["", ""]
    return [schedule.name, schedule.flow, when, moment(schedule.next_at) if schedule.next_at else "paused", *latest]


def set_schedule(
    name: Name,
    flow: FlowName,
    input: Annotated[str | None, typer.Argument(metavar="JSON", help="The input of each run.")] = None,
    cron: Annotated[str | None, typer.Option(metavar="EXPRESSION", help="Five fields, as in '30 2 * * *'.")] = None,
    every: Annotated[float | None, typer.Option(metavar="SECONDS", help="In place of --cron.")] = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The clock that --cron is read by.")] = "UTC",
    overlap: Annotated[Overlap, typer.Option(help="While its latest run is open.")] = Overlap.skip,
    paused: Annotated[bool, typer.Option("--paused", help="Start nothing until it is resumed.")] = False,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Create or change a schedule."""
    from orchestrator.cli.starting import describe_flow

    with connect() as connection:
        known = describe_flow(connection, flow)
        schema = known.input_schema if known else None
        if input is None and inputs.needs_input(schema):
            raise WorkflowDataError(f"{flow} needs an input. Give it as JSON.")
        value = None if input is None else inputs.from_argument(input, flow, schema)
        connection.client.set_schedule(
            name, flow, value, cron=cron, every=every, timezone=timezone, overlap=overlap.value, paused=paused,
            by=by or login_name(),
        )  # fmt: skip
        _report(connection, name, as_json)


def pause(name: Name, by: By = None, as_json: AsJson = False) -> None:
    """Start no more runs until it is resumed."""
    with connect() as connection:
        connection.client.pause_schedule(name, by=by or login_name())
        _report(connection, name, as_json)


def resume(name: Name, by: By = None, as_json: AsJson = False) -> None:
    """Go on from its next time. Those that have passed are not made up."""
    with connect() as connection:
        connection.client.resume_schedule(name, by=by or login_name())
        _report(connection, name, as_json)


def trigger(
    name: Name,
    run_id: Annotated[str | None, typer.Option(metavar="ID", help="Name the run, to make this safe to repeat.")] = None,
    by: By = None,
) -> None:
    """Start its run now, and print the run's id."""
    with connect() as connection:
        run = connection.client.trigger_schedule(name, run_id=run_id, by=by or login_name())
        print_text(run.id + "\n")
        hints.note_if_idle(connection, connection.views.summary(run.id))


def delete(name: Name, by: By = None) -> None:
    """Remove a schedule. Its runs go on."""
    with connect() as connection:
        connection.client.delete_schedule(name, by=by or login_name())
    say(f"The schedule {name} is deleted.")


def _report(connection: Connection, name: str, as_json: bool) -> None:
    from orchestrator.client import schedules

    schedule = schedules.one(connection.views, name)
    if as_json:
        print_json(schedule.model_dump(mode="json"))
    elif schedule.next_at:
        say(f"The schedule {name} next starts {schedule.flow} at {moment(schedule.next_at)}, local time.")
        _note_if_idle(connection)
    else:
        say(f"The schedule {name} is paused.")


def _note_if_idle(connection: Connection) -> None:
    if not connection.views.workers():
        remark(f"Workers start the runs. {hints.no_worker()}")
