"""`delete-state`."""

from typing import Annotated

import typer

from orchestrator.cli.connection import connect
from orchestrator.cli.options import By, login_name
from orchestrator.cli.terminal import say


def register(app: typer.Typer) -> None:
    app.command()(delete_state)


def delete_state(
    flow: Annotated[str, typer.Argument(metavar="FLOW")],
    keys: Annotated[list[str] | None, typer.Argument(metavar="[KEY]...", help="Such as app:rate or user:tier.")] = None,
    user_id: Annotated[
        str | None, typer.Option(help="Whose `user:` keys. With no KEY, all of them, and the user's artifacts.")
    ] = None,
    by: By = None,
) -> None:
    """Delete a flow's `app:` or `user:` state, which never expires."""
    with connect() as connection:
        deleted = connection.client.delete_state(flow, *keys or (), user_id=user_id, by=by or login_name())
    say(f"Deleted {deleted:,} {'key' if deleted == 1 else 'keys'}.")
