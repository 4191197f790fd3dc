import socket

import pytest

from orchestrator import Agent, FunctionTool, ModelError, node
from tests.agents.agent_flows import lookup, pay


def reserved(json: str, model_config: int, _hidden: bool = False, untyped=None):
    pass


def unwritable(connection: socket.socket):
    pass


def tool(given):
    (found,) = Agent(name="a", model="gpt-4o", tools=[given])._toolbox_().values()
    return found


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mode": "chat"}, "single_turn"),
        ({"temperature": 0}, "temperature"),
        ({"model": 7}, "pydantic-ai model object"),
        ({"max_turns": 0}, "max_turns"),
        ({"tools": [lambda: 1]}, "top level of a module"),
        ({"tools": ["lookup"]}, "not a node"),
        ({"tools": [lookup, FunctionTool(pay, name="lookup")]}, "'lookup' is taken"),
        ({"tools": [FunctionTool(pay, name="final_result")]}, "'final_result' is taken"),
    ],
)
def test_a_bad_agent_is_refused_at_once(options, cause):
    with pytest.raises(ValueError, match=cause):
        Agent(**{"name": "a", "model": "gpt-4o"} | options)


def test_a_misspelt_confirmation_is_refused():
    with pytest.raises(ValueError, match="requires_confirmation"):
        FunctionTool(pay, requires_confirmation=True)


def test_wrapping_a_node_keeps_its_options():
    wrapped = tool(FunctionTool(node(pay, require_confirmation=True, queue="money"), description="Pays."))
    assert (wrapped.node.require_confirmation, wrapped.node.queue, wrapped.description) == (True, "money", "Pays.")


def test_a_parameter_may_have_any_name():
    shape = tool(reserved).shape
    assert list(shape.schema["properties"]) == ["json", "model_config", "_hidden", "untyped"]
    assert shape.checked('{"json": "a", "model_config": 1}') == {"json": "a", "model_config": 1}


def test_a_parameter_that_json_cannot_hold_is_named():
    with pytest.raises(ModelError, match=r"The tool unwritable cannot be described.*socket"):
        _ = tool(unwritable).shape
