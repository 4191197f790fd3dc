"""Starting a flow from JSON or from a batch file."""

import uuid
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData, UploadFile

from orchestrator.batchfiles import read_batch
from orchestrator.errors import ConflictError, LimitError, WorkflowDataError
from orchestrator.values.schema import sensitive_names
from orchestrator.web.pages.posting import Posted, see, text
from orchestrator.web.parameters import Served, Submitter, parse_json
from orchestrator.web.refusals import status_of
from orchestrator.web.rendering import render, url
from orchestrator.web.service import Service

router = APIRouter()


@router.get("/start")
def start_page(service: Served, _: Submitter, request: Request, flow: str = "") -> Response:
    return _page(service, request, 200, {"flow": flow, "input": "", "run_id": ""}, {})


@router.post("/start")
def start(service: Served, caller: Submitter, request: Request, posted: Posted) -> Response:
    entered = {name: text(posted, name).strip() for name in ("flow", "input", "run_id")}
    flow = service.flow(entered["flow"])
    schema = flow.input_schema if flow else None
    upload = _upload(posted)
    try:
        if not entered["flow"]:
            return _page(service, request, 422, entered, {"flow": "Choose a flow."})
        value = _input(upload, entered["input"], schema)
        # The page comes with an id of its own, so that a double click starts one run.
        run_id = entered["run_id"] or text(posted, "proposed_id") or None
        return see(url("runs", service.start(caller, entered["flow"], value, run_id)[0]))
    except (WorkflowDataError, LimitError, ConflictError) as error:
        if sensitive_names(schema):
            entered["input"] = ""
        if "flow" in getattr(error, "problems", ()) or (flow and flow.problem):
            field = "flow"
        elif isinstance(error, ConflictError) or str(error).startswith("run_id"):
            field = "run_id"
        else:
            field = "file" if upload else "input"
        return _page(service, request, status_of(error), entered, {field: str(error)})


def _upload(posted: FormData) -> UploadFile | None:
    file = posted.get("file")
    return file if isinstance(file, UploadFile) and file.filename else None


def _input(upload: UploadFile | None, typed: str, schema: dict[str, Any] | None) -> Any:
    if upload and typed:
        raise WorkflowDataError("Give a file or JSON, not both.")
    if upload:
        return read_batch(upload.filename or "", upload.file.read(), schema)
    if not typed and schema:
        raise WorkflowDataError("This flow takes an input. Choose a file or type JSON; for none, type null.")
    return parse_json(typed) if typed else None


def _page(service: Service, request: Request, status: int, entered: dict[str, str], errors: dict[str, str]) -> Response:
    flows = service.views.flows()
    return render(request, "start", status, flows=flows, entered=entered, errors=errors, proposed_id=uuid.uuid4().hex)
