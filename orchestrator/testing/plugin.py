"""The `harness` fixture. pytest finds it by an entry point."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from orchestrator.testing._harness import Harness


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """Let tests import the project's `flows` as a worker would, and not the examples of that name."""
    if Path("flows").is_dir():
        from orchestrator.authoring.modules import prefer_current_folder

        prefer_current_folder(["flows"])


@pytest.fixture
def harness(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory
) -> "Iterator[Harness]":
    """An empty Redis, and a worker in this process that has ORCHESTRATOR_FLOWS and the flows of the test's module."""
    from orchestrator.testing._harness import Harness

    # Code under test that reads the settings, or makes a Client of its own, must not reach the user's real data.
    folder = tmp_path_factory.mktemp("orchestrator")
    monkeypatch.setenv("ORCHESTRATOR_DATA_DIR", str(folder))
    monkeypatch.delenv("ORCHESTRATOR_REPLICAS", raising=False)
    with Harness(data_dir=folder) as made:
        made._test_module_ = request.module
        monkeypatch.setenv("ORCHESTRATOR_REDIS_URL", made.redis_url)
        yield made
