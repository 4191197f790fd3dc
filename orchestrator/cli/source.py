"""The commands on the flows' code: `graph` and `check`."""

import contextlib
import dataclasses
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.code import load_catalog, local_flow
from orchestrator.cli.connection import connect
from orchestrator.cli.options import AsJson, Exit, FlowName
from orchestrator.cli.terminal import json_text, one_line, print_json, print_text, remark, say
from orchestrator.errors import NotFoundError

if TYPE_CHECKING:
    from orchestrator.client.models import Flow


class PictureFormat(StrEnum):
    mermaid = "mermaid"
    svg = "svg"


def register(app: typer.Typer) -> None:
    app.command()(graph)
    app.command()(check)


def graph(
    flow: FlowName,
    format: Annotated[PictureFormat | None, typer.Option(show_default="mermaid, or svg for an .svg file")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The nodes and edges as JSON.")] = False,
) -> None:
    """Draw a flow, as Mermaid text or as SVG."""
    from orchestrator import drawing

    outline = _find(flow).outline
    wants_svg = format is PictureFormat.svg or (format is None and output and output.suffix.lower() == ".svg")
    print_text(json_text(outline) if as_json else (drawing.svg if wants_svg else drawing.mermaid)(outline), output)


def _find(name: str) -> "Flow":
    """In the code here, or else among what a deployment's workers have announced."""
    from orchestrator.settings import load_settings

    settings = load_settings()
    try:
        return local_flow(load_catalog(settings), settings, name)
    except NotFoundError:
        if settings.redis_url:
            with connect() as connection:
                for flow in connection.views.flows():
                    if flow.name == name:
                        return flow
        raise


def check(as_json: AsJson = False) -> None:
    """Replay every open run against the code here, and list those that would stick.

    Changes nothing. Exits with 1 if any would stick.
    """
    from orchestrator.worker.hash_seed import fix_hash_seed

    fix_hash_seed()  # As a worker does, or a parent that loops over a set would replay differently here.
    from orchestrator.authoring.modules import places
    from orchestrator.settings import flow_modules
    from orchestrator.worker.check import check_open_runs

    with connect() as connection, contextlib.redirect_stdout(sys.stderr):
        findings = list(check_open_runs(connection.store, load_catalog(connection.settings), connection.settings))
    sticking = [finding for finding in findings if finding.problem]
    if as_json:
        print_json({"checked": len(findings), "stuck": [dataclasses.asdict(finding) for finding in sticking]})
    else:
        for finding in sticking:
            say(f"{finding.run_id}  {one_line(finding.flow)}", "bold")
            say(f"  {finding.problem}")
        runs = f"{len(findings):,} open run{'s' * (len(findings) != 1)}"
        remark(f"The code is that in {places(flow_modules(connection.settings))}.", "dim")
        say(f"Checked {runs}: {len(sticking) or 'none'} would stick.", "red" if sticking else "green")
    raise typer.Exit(Exit.FAILED if sticking else Exit.COMPLETED)
