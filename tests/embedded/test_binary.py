import pytest

from orchestrator.embedded import binary, server_binary
from orchestrator.errors import UnavailableError


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path


def program(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho Server v={version} bits=64\n")
    path.chmod(0o755)
    return str(path)


def test_a_server_on_path_is_taken_unless_it_is_too_old(path):
    program(path / "redis-server", "6.2.1")
    valkey = program(path / "valkey-server", "8.1.0")
    assert server_binary() == valkey


def test_a_server_is_fetched_once_and_a_broken_fetch_is_not_kept(path, monkeypatch):
    fetches = []

    def fetch(prefix, downloads):
        fetches.append(program(prefix / "bin" / "valkey-server", "8.1.0"))
        if len(fetches) == 1:
            raise OSError("the network went away")

    monkeypatch.setattr(binary, "_fetch", fetch)
    with pytest.raises(UnavailableError, match=r"(?s)went away.*apt install.*brew install.*ORCHESTRATOR_REDIS_URL"):
        server_binary()
    assert server_binary() == server_binary() == fetches[1]
    assert len(fetches) == 2
