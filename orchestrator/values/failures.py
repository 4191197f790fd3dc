"""An exception as a record, and the record as an exception of the original class."""

import asyncio
import contextlib
import dataclasses
import itertools
import json
import os
import traceback
from pathlib import Path
from typing import Any

from pydantic_core import PydanticCustomError, ValidationError

from orchestrator.errors import MissingCodeError, NodeError, OrchestratorError, WorkflowDataError
from orchestrator.values.classes import class_path, loaded_class
from orchestrator.values.codec import Packed, pack, unpack
from orchestrator.values.digest import dumps
from orchestrator.values.sensitive import Secrets

_LONGEST = 20_000
_ENGINE_FOLDERS = (f"{Path(__file__).parents[1]}{os.sep}", f"{Path(asyncio.__file__).parent}{os.sep}")
_SLOTS = ("errno", "strerror", "filename", "filename2", "name", "code")


class RemoteTraceback(Exception):
    """The cause of a restored error: where it was raised, on another worker."""

    def __init__(self, node: str, trace: str) -> None:
        super().__init__(node, trace)
        self.node, self.trace = node, trace

    def __str__(self) -> str:
        return f"in {self.node}\n{self.trace.rstrip()}"


@dataclasses.dataclass(frozen=True)
class Failure:
    """`summary` and `traceback` are masked and fit to show; the other fields are for the parent."""

    kind: str
    text: str
    summary: str
    node: str = ""
    traceback: str = ""
    args: str = "[]"
    attributes: dict[str, str] = dataclasses.field(default_factory=dict)
    members: list[str] = dataclasses.field(default_factory=list)

    def dump(self) -> str:
        return dumps(self.__dict__)

    @classmethod
    def load(cls, text: str) -> "Failure":
        return cls(**json.loads(text))


def capture(error: BaseException, node: str, secrets: Secrets) -> Failure:
    members = (
        [capture(member, node, secrets) for member in getattr(error, "exceptions", ())] if _is_group(error) else []
    )
    text = _text(error)
    if isinstance(error, ValidationError):
        problems = [{"type": p["type"], "loc": p["loc"], "msg": p["msg"]} for p in error.errors()]
        args: Any = [error.title, problems]
        shown = "; ".join(f"{'.'.join(map(str, p['loc'])) or error.title}: {p['msg']}" for p in problems[:10])
    else:
        args = [getattr(error, "message", "")] if members else list(error.args)
        shown = "; ".join(member.summary for member in members[:10]) or text
    origin = error.__cause__ if isinstance(error.__cause__, RemoteTraceback) else None
    trace = f"{origin.trace}{_passage(error, node)}" if origin else _trace(error)
    held = {name: getattr(error, name) for name in _SLOTS if getattr(error, name, None) is not None} | vars(error)
    stored = {name: _packed(value) for name, value in held.items()}
    return Failure(
        kind=class_path(type(error)),
        text=text,
        summary=secrets.scrub(f"{type(error).__name__}: {shown}" if shown else type(error).__name__),
        node=origin.node if origin else node,
        traceback=secrets.scrub(trace)[-_LONGEST:],
        args=_packed(args) or dumps([text]),
        attributes={name: value for name, value in stored.items() if value},
        members=[member.dump() for member in members],
    )


def _trace(error: BaseException) -> str:
    """From the flow's first frame on. With none, only an error that is not ours shows how the engine came to it."""
    shown = traceback.TracebackException.from_exception(error)
    frames = list(itertools.dropwhile(_is_ours, shown.stack))
    if frames or isinstance(error, OrchestratorError | ValidationError):
        shown.stack[:] = frames
    # A ValidationError's own text quotes the input in fragments, which masking would miss.
    return "".join(shown.stack.format() if isinstance(error, ValidationError) else shown.format())


def _passage(error: BaseException, node: str) -> str:
    """The lines of a parent that let a child's error through."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_ours(frame)]
    return f"\nCalled from {node}:\n{''.join(traceback.format_list(frames))}" if frames and node else ""


def _is_ours(frame: traceback.FrameSummary) -> bool:
    return frame.filename.startswith(_ENGINE_FOLDERS)


def _is_group(error: BaseException) -> bool:
    return isinstance(error, BaseExceptionGroup)


def _text(error: BaseException) -> str:
    try:
        return str(error)[:_LONGEST]
    except Exception:
        return "(its text could not be read)"


def _packed(value: Any) -> str | None:
    """Clients, responses and locks ride on errors, and stay behind."""
    if isinstance(value, BaseException):  # It may lead back to the error that holds it.
        return None
    try:
        text = pack(value, "an attribute").text
    except WorkflowDataError:
        return None
    return text if len(text) <= 50 * _LONGEST else None


def restore(failure: Failure) -> Exception:
    cls = loaded_class(failure.kind)
    error: Exception | None = None
    # SystemExit and the like would stop the parent's worker, so they arrive as NodeError too.
    if cls is not None and issubclass(cls, Exception):
        with contextlib.suppress(TypeError, ValueError, MissingCodeError):
            error = _rebuild(cls, failure)
    if error is None:
        error = NodeError(f"{failure.kind.partition(':')[2]}: {failure.text}")
    error.__cause__ = RemoteTraceback(failure.node, failure.traceback)
    return error


def _rebuild(cls: type[Exception], failure: Failure) -> Exception:
    args = unpack(Packed(failure.args))
    if cls is ValidationError:
        lines: Any = [
            {"type": PydanticCustomError(p["type"], p["msg"]), "loc": p["loc"], "input": ...} for p in args[1]
        ]
        return ValidationError.from_exception_data(args[0], lines, hide_input=True)
    if issubclass(cls, ExceptionGroup):
        return ExceptionGroup.__new__(cls, args[0], [restore(Failure.load(member)) for member in failure.members])

    def instance(of: type[Exception]) -> Exception:
        error = of.__new__(of)  # A constructor's arguments are unknown, and a record must not choose code to run.
        error.args = tuple(args)
        for name, value in failure.attributes.items():
            with contextlib.suppress(AttributeError):
                object.__setattr__(error, name, unpack(Packed(value)))
        return error

    error = instance(cls)
    if _text(error) == failure.text:
        return error
    # Its text came from something that stayed behind.
    members = {"__str__": lambda _: failure.text, "__module__": cls.__module__, "__qualname__": cls.__qualname__}
    return instance(type(cls.__name__, (cls,), members))
