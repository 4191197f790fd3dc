"""Records name the library's classes by module. Each name that a release could store still leads to its class."""

import importlib
import pkgutil

import pytest

import orchestrator
from orchestrator.values.classes import class_path, loaded_class
from tests.release.stored import FOLDER

NAMES = (FOLDER / "stored_names.txt").read_text().split()


@pytest.fixture(scope="module", autouse=True)
def everything_loaded():
    for found in pkgutil.walk_packages(orchestrator.__path__, "orchestrator."):
        if found.name.split(".")[1] in ("agents", "authoring", "batchfiles", "styles", "values", "errors"):
            importlib.import_module(found.name)


def test_each_name_is_read_and_written_as_released():
    """A class that moves needs an entry in `values/classes.py`, since calls are matched by digests of its name."""
    found = {name: loaded_class(name) for name in NAMES}
    assert {name: cls and class_path(cls) for name, cls in found.items() if not cls or class_path(cls) != name} == {}
