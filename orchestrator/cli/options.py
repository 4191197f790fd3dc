"""The arguments and exit codes that several commands share."""

import getpass
from enum import IntEnum
from typing import Annotated

import typer

TABLE_ROWS = 50


class Exit(IntEnum):
    COMPLETED = 0
    FAILED = 1
    REFUSED = 2
    WAITING = 3
    INTERRUPTED = 130


FlowName = Annotated[str, typer.Argument(metavar="FLOW", help="The flow's name.", show_default=False)]
RunId = Annotated[str, typer.Argument(metavar="RUN_ID", help="The run's id.", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
By = Annotated[
    str | None,
    typer.Option("--by", metavar="NAME", help="Who does this, for the audit log.", show_default="your login name"),
]
Limit = Annotated[
    int | None,
    typer.Option(
        min=1, max=10**9, metavar="N", help="Print at most N.", show_default=f"{TABLE_ROWS} in a table, all in JSON"
    ),
]


def login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return None
