"""`orchestrator doctor`."""

import dataclasses

import typer

from orchestrator.cli.connection import connect
from orchestrator.cli.options import AsJson, Exit
from orchestrator.cli.terminal import clean, print_json


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(as_json: AsJson = False) -> None:
    """Check a deployment, and name each remedy.

    It changes nothing. It exits with 1 if it finds a problem, but not for a warning.
    """
    from orchestrator.cli.checks import CHECKS, run_checks

    with connect() as connection:
        found = list(run_checks(connection.store, connection.settings))
    if as_json:
        print_json([{"check": name} | dataclasses.asdict(finding) for name, finding in found])
    else:
        width = max(map(len, CHECKS)) + 2
        for name, finding in found:
            print(clean(f"{finding.level:9}{name:{width}}{finding.text}"))
            if finding.remedy:
                print(clean(" " * (9 + width) + finding.remedy))
    raise typer.Exit(Exit.FAILED if any(finding.level == "problem" for _, finding in found) else Exit.COMPLETED)
