"""The `harness` fixture. pytest finds it by an entry point."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from orchestrator.testing._harness import Harness


@pytest.fixture
def harness(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory
) -> "Iterator[Harness]":
    """An empty Redis, and a worker in this process that has ORCHESTRATOR_FLOWS and the flows of the test's module."""
    from orchestrator.testing._harness import Harness

    # Code under test that reads the settings, or makes a Client of its own, must not reach the user's real data.
    folder = tmp_path_factory.mktemp("orchestrator")
    monkeypatch.setenv("ORCHESTRATOR_DATA_DIR", str(folder))
    with Harness(data_dir=folder) as made:
        made._test_module = request.module
        monkeypatch.setenv("ORCHESTRATOR_REDIS_URL", made.redis_url)
        yield made
