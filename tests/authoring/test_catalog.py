"""A record can name only the flows' own code, and goes on naming it across harmless changes."""

import json
import os
import subprocess
import sys
import types

import pytest

from orchestrator import WorkflowDataError, node
from orchestrator.authoring.catalog import Catalog
from orchestrator.errors import MissingCodeError, NodeError
from orchestrator.values.codec import Packed, unpack
from orchestrator.values.failures import Failure, restore

SHOP = """
import os, subprocess
from shlex import quote
from orchestrator import Node, Workflow, node

def pay(node_input): ...
def ship(node_input): ...
class Calls(Node):
    target: object
paying = node(pay)
"""
FUNCTION_NODE = "orchestrator.authoring.function:FunctionNode"
UNLOADED = "colorsys"


@pytest.fixture
def load(monkeypatch):
    """Modules in the order in which their imports would finish."""

    def load(**sources):
        for name, source in sources.items():
            monkeypatch.delitem(sys.modules, name, raising=False)
            monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
            exec(source, vars(sys.modules[name]))
        return Catalog(sys.modules[name] for name in sources)

    monkeypatch.delitem(sys.modules, UNLOADED, raising=False)
    return load


def resolve(catalog, address):
    return catalog.resolve(json.dumps({"node": address}))[0]


def function_node(path, **fields):
    return {"class": FUNCTION_NODE, "with": {"func": {"func": path}} | fields}


def test_functions_that_are_defined_or_imported_by_name_resolve(load):
    catalog = load(shop=SHOP)
    assert [resolve(catalog, function_node(path)).name for path in ("shop:pay", "shlex:quote")] == ["pay", "quote"]


@pytest.mark.parametrize(
    "address",
    [
        function_node("os:system"),
        function_node("os:makedirs"),
        function_node("shop:os.makedirs"),
        function_node("subprocess:run"),
        function_node(f"{UNLOADED}:rgb_to_hls"),
        function_node("shop:pay", require_confirmation={"type": "subprocess:Popen"}),
        function_node("shop:pay", input_schema={"type": "subprocess:Popen"}),
        {"class": "shop:Calls", "with": {"name": {"value": '"x"'}, "target": {"type": "subprocess:Popen"}}},
        {"class": "subprocess:Popen", "with": {"args": {"value": '"true"'}}},
        {"class": f"{UNLOADED}:Anything", "with": {}},
        {"ref": "shop:os"},
        {"func": "shop:pay"},
        {"eval": "1"},
    ],
)
def test_being_loaded_is_not_enough(load, address):
    with pytest.raises(MissingCodeError):
        resolve(load(shop=SHOP), address)
    assert UNLOADED not in sys.modules


def test_a_parent_is_told_at_the_call_what_workers_could_not_find(load):
    catalog = load(shop=SHOP)
    with pytest.raises(WorkflowDataError, match="import it there by name"):
        catalog.address(node(os.makedirs), True, None)
    with pytest.raises(WorkflowDataError, match="Import Popen by name"):
        catalog.address(sys.modules["shop"].Calls(name="x", target=subprocess.Popen), True, None)


@pytest.mark.parametrize("tag", ["model", "dataclass", "enum"])
@pytest.mark.parametrize("path", ["subprocess:Popen", "os:system", f"{UNLOADED}:Anything"])
def test_a_value_neither_imports_nor_constructs(load, tag, path):
    with pytest.raises(MissingCodeError):
        unpack(Packed(json.dumps({"$": tag, "class": path, "v": {"args": "true"}})))
    assert UNLOADED not in sys.modules


@pytest.mark.parametrize("path", ["subprocess:Popen", "builtins:SystemExit", f"{UNLOADED}:Anything"])
def test_an_error_neither_imports_nor_constructs(load, path):
    error = restore(Failure(kind=path, text="text", summary="", args='["true"]'))
    assert (type(error), str(error)) == (NodeError, f"{path.partition(':')[2]}: text")
    assert UNLOADED not in sys.modules


def test_an_address_outlives_another_modules_import_of_the_node(load):
    spec, _ = load(shop=SHOP, admin="from shop import paying").address(sys.modules["shop"].paying, True, None)
    assert load(shop=SHOP, admin="").resolve(spec)[0].name == "pay"


def test_a_reordered_list_of_nodes_does_not_run_the_wrong_one(load):
    spec, _ = load(shop=SHOP + "STEPS = [node(pay), node(ship)]").address(sys.modules["shop"].STEPS[1], True, None)
    with pytest.raises(MissingCodeError, match="pay in the place of the node ship"):
        load(shop=SHOP + "STEPS = [node(ship), node(pay)]").resolve(spec)


def test_options_and_namesakes_elsewhere_do_not_change_what_a_call_is_matched_by(load):
    def identity(definition, **others):
        return load(**others, shop=f"{SHOP}it = {definition}").address(sys.modules["shop"].it, True, None)[1]

    assert identity("node(pay)") == identity("node(pay, timeout=5, queue='payments')") != identity("node(ship)")
    assert identity("Calls(name='x', target=1)") == identity(
        "Calls(name='x', target=2)", admin=f"{SHOP}it = Calls(name='x', target=3)"
    )


def test_two_modules_may_share_a_node_name_but_not_a_flow_name(load):
    catalog = load(shop=f"{SHOP}flow = Workflow(name='twin')", admin=f"{SHOP}flow = Workflow(name='twin')")
    specs = [catalog.address(sys.modules[name].paying, True, None)[0] for name in ("shop", "admin")]
    assert [catalog.resolve(spec)[0].func.__module__ for spec in specs] == ["shop", "admin"]
    with pytest.raises(MissingCodeError, match="Two flows are named 'twin'"):
        catalog.flow("twin")


@pytest.mark.parametrize("files", [["hello.py"], ["hello.py", "__init__.py"]])
def test_a_users_own_flows_folder_wins_over_the_installed_one(tmp_path, files):
    (tmp_path / "flows").mkdir()
    for name in files:
        source = "from orchestrator import Workflow\nhello = Workflow(name='hello')" if name == "hello.py" else ""
        (tmp_path / "flows" / name).write_text(source)
    code = "from orchestrator.authoring.catalog import Catalog; print(*Catalog.load(['flows']).flows)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "hello\n", done.stderr
