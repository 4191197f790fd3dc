"""`orchestrator init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.terminal import say
from orchestrator.errors import OrchestratorError

_TEMPLATES = Path(__file__).with_name("new_project")


def register(app: typer.Typer) -> None:
    app.command()(init)


def init(
    folder: Annotated[Path | None, typer.Argument(help="Made if it is not there.", show_default="this one")] = None,
) -> None:
    """Begin a project: a flow with an approval, and its tests.

    No file that is there is changed.
    """
    root = folder or Path()
    files = {root / each.relative_to(_TEMPLATES).with_suffix(""): each for each in sorted(_TEMPLATES.rglob("*.txt"))}
    taken = [path for path in (*files, root / "flows.py") if path.exists() or path.is_symlink()]
    if clashing := [path for path in taken if path.name != "__init__.py"]:
        raise OrchestratorError(f"{clashing[0]} is there already, so nothing was written. Name another folder.")
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path in (path for path in files if path not in taken):
            path.write_bytes(files[path].read_bytes())
            say(f"Wrote {path}")
    except OSError as error:
        raise OrchestratorError(f"Cannot write {error.filename}: {error.strerror}. Name another folder.") from None
    say("\nNext:" + (f"\n  cd {shlex.quote(str(folder))}" if folder else ""))
    say("""  orchestrator run payout '{"order_id": "A-1", "cents": 9900}'""")
    say("  orchestrator dev\n  pytest")
