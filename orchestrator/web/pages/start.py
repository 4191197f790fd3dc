"""Starting a flow from JSON or from a batch file, after a preview."""

import dataclasses
import uuid
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData, UploadFile

from orchestrator.batchfiles import BatchFile, BatchFileError, Choices, read_batch_file
from orchestrator.batchfiles.results import results_of
from orchestrator.client.models import Flow
from orchestrator.errors import ConflictError, LimitError, WorkflowDataError
from orchestrator.values.digest import digest, dumps
from orchestrator.values.labels import file_label
from orchestrator.values.schema import masked, sensitive_names
from orchestrator.web.pages.posting import Posted, see, text
from orchestrator.web.parameters import RunId, Served, Submitter, parse_json
from orchestrator.web.refusals import status_of
from orchestrator.web.rendering import render, url
from orchestrator.web.roles import Caller
from orchestrator.web.routing import StrictRoute
from orchestrator.web.service import Service

router = APIRouter(route_class=StrictRoute)

_ROWS_SHOWN = 20


@dataclasses.dataclass
class _Form:
    """What was entered, and what the page has to say about it."""

    flow: str = ""
    input: str = ""
    run_id: str = ""
    columns: list[str] = dataclasses.field(default_factory=list)
    hidden_rows: str = ""
    incomplete_rows: str = ""
    errors: dict[str, str] = dataclasses.field(default_factory=dict)
    forgotten: bool = False
    file: BatchFile | None = None
    refusal: BatchFileError | None = None


@router.get("/start")
def start_page(service: Served, _: Submitter, request: Request, flow: str = "") -> Response:
    return _page(service, request, 200, _Form(flow))


@router.post("/start")
def start(service: Served, caller: Submitter, request: Request, posted: Posted) -> Response:
    form = _Form(text(posted, "flow").strip(), text(posted, "input").strip(), text(posted, "run_id").strip())
    form.columns = [column for column in posted.getlist("column") if isinstance(column, str) and column]
    form.hidden_rows, form.incomplete_rows = text(posted, "hidden_rows"), text(posted, "incomplete_rows")
    if not form.flow:
        return _page(service, request, 422, dataclasses.replace(form, errors={"flow": "Choose a flow."}))
    flow, upload = service.flow(form.flow), _upload(posted)
    schema = flow.input_schema if flow else None
    try:
        value = _input(service, form, upload, schema)
        if flow and (seen := _unseen(posted, flow, form, value)):
            return _page(service, request, 200, form, _preview(service, caller, flow, value, seen))
        # The page comes with an id of its own, so that a double click starts one run.
        run_id = form.run_id or text(posted, "proposed_id") or None
        labels = file_label(upload.filename or "", service.views.mask() or ()) if upload else None
        return see(url("runs", service.start(caller, form.flow, value, run_id, labels)[0]))
    except (WorkflowDataError, LimitError, ConflictError) as error:
        if sensitive_names(schema):
            form.input, form.forgotten = "", bool(form.input)
        if "flow" in getattr(error, "problems", ()) or (flow and flow.problem):
            field = "flow"
        elif isinstance(error, ConflictError) or str(error).startswith("run_id"):
            field = "run_id"
        else:
            field = "file" if upload else "input"
        form.errors[field] = str(error)
        form.refusal = error if isinstance(error, BatchFileError) else None
        return _page(service, request, status_of(error), form)


@router.get("/start/previews/{run_id}")
def preview_page(service: Served, _: Submitter, request: Request, run_id: RunId) -> Response:
    """The part of the page that follows a preview's run."""
    return render(request, "preview", **_forecast(service, run_id))


def _upload(posted: FormData) -> UploadFile | None:
    file = posted.get("file")
    return file if isinstance(file, UploadFile) and file.filename else None


def _input(service: Service, form: _Form, upload: UploadFile | None, schema: dict[str, Any] | None) -> Any:
    if upload and form.input:
        raise WorkflowDataError("Give a file or JSON, not both.")
    if upload:
        choices = Choices.parse(form.columns, form.hidden_rows, form.incomplete_rows)
        form.file = read_batch_file(upload.filename or "", upload.file.read(), schema, choices)
        return form.file.input
    if not form.input and schema:
        raise WorkflowDataError("This flow takes an input. Choose a file or type JSON; for none, type null.")
    return parse_json(form.input, service.settings) if form.input else None


def _unseen(posted: FormData, flow: Flow, form: _Form, value: Any) -> str | None:
    """The mark of this input, if a preview of it is asked for or is owed. The Start button under a preview sends it.

    A program that posts no `previewed` has no page to be shown, and starts at once.
    """
    if "previewed" not in posted or not (form.file or flow.preview or text(posted, "previewed") == "again"):
        return None
    mark = digest(flow.name, dumps(value))
    return None if text(posted, "previewed") == mark else mark


def _preview(service: Service, caller: Caller, flow: Flow, value: Any, mark: str) -> dict[str, Any]:
    forecast = _forecast(service, service.start(caller, flow.preview, value, None)[0]) if flow.preview else None
    if forecast is None:
        service.check_input(flow, value)
    rows = value[:_ROWS_SHOWN] if isinstance(value, list) else value
    more = len(value) - len(rows) if isinstance(value, list) else 0
    return {"mark": mark, "forecast": forecast, "input": masked(flow.input_schema, rows), "more": more}


def _forecast(service: Service, run_id: str) -> dict[str, Any]:
    info = service.views.info(run_id)
    no_workers = info.status == "running" and not service.views.workers()
    return {"run": info, "results": results_of(info.output, service.views.display(info.flow)), "no_workers": no_workers}


def _page(
    service: Service, request: Request, status: int, form: _Form, preview: dict[str, Any] | None = None
) -> Response:
    flows = service.views.flows()
    # A preview is reached through the flow that it previews.
    previews = {flow.preview for flow in flows if flow.preview != flow.name} - {form.flow}
    flows = [flow for flow in flows if flow.name not in previews]
    return render(
        request,
        "start",
        status,
        flows=flows,
        form=form,
        preview=preview,
        proposed_id=uuid.uuid4().hex,
        no_workers=not service.views.workers(),
    )
