"""Finding a Redis or Valkey server to run, and fetching one where the machine has none."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs

from orchestrator.errors import UnavailableError

_OLDEST_MAJOR_VERSION = 7


def server_binary() -> str:
    """The path of a server: the one on PATH, or else conda-forge's Valkey, fetched once into the user's cache."""
    for name in ("redis-server", "valkey-server"):
        if (path := shutil.which(name)) and _is_recent(path):
            return os.path.abspath(path)
    try:
        return str(_cached_server(platformdirs.user_cache_path("orchestrator")))
    except Exception as error:  # rattler's errors share no base class
        raise UnavailableError(
            f"No redis-server or valkey-server of version {_OLDEST_MAJOR_VERSION} or later is on PATH, "
            f"and fetching one from conda-forge failed: {error}\n"
            "Install one with `sudo apt install redis-server` or `brew install valkey`, "
            "or set ORCHESTRATOR_REDIS_URL to a server that is running."
        ) from None


def _is_recent(path: str) -> bool:
    banner = subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout
    version = re.search(r"v=(\d+)\.", banner)
    return version is not None and int(version[1]) >= _OLDEST_MAJOR_VERSION


def _cached_server(cache: Path) -> Path:
    prefix = cache / "valkey"
    binary = prefix / "bin" / "valkey-server"
    complete = prefix / "complete"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "valkey.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and binary.exists()):
            print(f"No Redis server is on PATH. Fetching Valkey, once, into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            _fetch(prefix, cache / "downloads")
            complete.touch()
    return binary


def _fetch(prefix: Path, downloads: Path) -> None:
    import asyncio

    import rattler

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            ["valkey-server >=8"],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

    # On a thread of its own, since the caller's may already run an event loop.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, install()).result()
    shutil.rmtree(downloads, ignore_errors=True)
