"""`ctx.session` and `ctx.actions`, and what to do in place of the parts of ADK's context that are not offered."""

import dataclasses
from typing import Any, NoReturn

from orchestrator.authoring.events import Event
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.state import State
from orchestrator.errors import WorkflowDataError

_CREDENTIALS = "Read credentials from the worker's environment"
_MEMORY = "Query your own store in a leaf, or keep what is to be remembered in a `user:` state key"
_CONFIRM = "Use require_confirmation, or return a RequestInput"
_REMEDIES = {
    "ctx": {
        **dict.fromkeys(
            ("get_auth_response", "load_credential", "request_credential", "save_credential"), _CREDENTIALS
        ),
        **dict.fromkeys(("search_memory", "add_memory", "add_events_to_memory", "add_session_to_memory"), _MEMORY),
        **dict.fromkeys(("request_confirmation", "tool_confirmation"), _CONFIRM),
        "list_artifacts": "Keep the names in state",
        "run_config": "Pass settings as input or state",
    },
    "ctx.session": {"events": "No chat history is kept: put what later nodes or runs need in state"},
    "ctx.actions": {
        "escalate": "Leave a loop by a route, as in Event(route='done')",
        "transfer_to_agent": "Lead a route to that agent, or call it with ctx.run_node",
        "skip_summarization": "To get a tool's result without another model call, run the tool as a node",
        "artifact_delta": "Use ctx.save_artifact",
    },
}


def not_offered(owner: str, name: str) -> NoReturn:
    if remedy := _REMEDIES[owner].get(name):
        raise AttributeError(f"{owner}.{name} is not offered. {remedy}.")
    raise AttributeError(f"{owner} has no attribute {name!r}")


def given_id(instance: Instance, scope: str) -> str | None:
    """The `session_id` or `user_id` that the run was started with."""
    place = instance.place
    given = place.user_id if scope == "user" else place.session_id
    if given is None and place.scopes[scope].startswith(scope[0]):
        raise WorkflowDataError(
            f"The run {place.run} was started by an earlier release, which kept only a digest of its {scope}_id. "
            "Upgrade the program that starts runs."
        )
    return given


@dataclasses.dataclass(frozen=True)
class Session:
    """The runs that were started with one `session_id`. Without one, a run is a session of its own."""

    id: str
    app_name: str
    user_id: str | None
    state: State

    def __getattr__(self, name: str) -> NoReturn:
        not_offered("ctx.session", name)


class Actions:
    """ADK's other spelling of a write to state, and of a route."""

    _instance: Instance

    def __init__(self, instance: Instance) -> None:
        vars(self)["_instance"] = instance

    @property
    def state_delta(self) -> State:
        return self._instance.state

    @property
    def route(self) -> Any:
        return self._instance.route

    def __getattr__(self, name: str) -> NoReturn:
        not_offered("ctx.actions", name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "state_delta":
            self._instance.state.update(value)
        elif name == "route":
            self._instance.route = Event(route=value).route
        elif value or name not in _REMEDIES["ctx.actions"]:
            not_offered("ctx.actions", name)
