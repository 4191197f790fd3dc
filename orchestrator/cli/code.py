"""Loading the flows' code into a command."""

import contextlib
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import NotFoundError, OrchestratorError

if TYPE_CHECKING:
    from orchestrator.authoring.catalog import Catalog
    from orchestrator.client.models import Flow
    from orchestrator.settings import Settings

_NOT_THE_USERS = (str(Path(__file__).parents[1]) + "/", *map(sysconfig.get_path, ("stdlib", "purelib")), "<")


def load_catalog(settings: "Settings") -> "Catalog":
    from orchestrator.authoring.catalog import Catalog
    from orchestrator.settings import flow_modules

    # What a module prints on import must not get into a command's JSON.
    with loading_errors(), contextlib.redirect_stdout(sys.stderr):
        return Catalog.load(flow_modules(settings))


@contextlib.contextmanager
def loading_errors() -> Iterator[None]:
    """Turn a failure to import the flows into a refusal that names the file and line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        place = _place(error)
        if isinstance(error, OrchestratorError) and not place:
            raise
        text = error.msg if isinstance(error, SyntaxError) else error
        raise OrchestratorError(
            f"Cannot load the flows{place}: {type(error).__name__}: {text}\n"
            "Correct that, or name other modules in ORCHESTRATOR_FLOWS."
        ) from None


def _place(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f" ({error.filename}, line {error.lineno})"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_NOT_THE_USERS)]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""


def local_flow(catalog: "Catalog", settings: "Settings", name: str) -> "Flow":
    from orchestrator.authoring.modules import places
    from orchestrator.client.models import Flow
    from orchestrator.settings import flow_modules
    from orchestrator.values.names import did_you_mean

    if name not in catalog.flows:
        known = sorted(catalog.flows)
        listed = f"The flows are: {', '.join(known) or 'none'}. ORCHESTRATOR_FLOWS names the modules to load."
        hint = did_you_mean(name, known) or listed
        raise NotFoundError(f"There is no flow named {name!r} in {places(flow_modules(settings))}. {hint}")
    flow = Flow(name=name, **catalog.announcements()[name])
    if flow.problem:
        raise OrchestratorError(f"{flow.problem}.")
    return flow
