"""Earlier releases, each built from its commit and installed beside this code."""

import fcntl
import functools
import io
import subprocess
import sys
import sysconfig
import tarfile
import venv
from pathlib import Path

from tests.support.cluster import ROOT

RELEASE = "8f522b9"


@functools.cache
def release_bin(commit=RELEASE):
    """The folder with the release's `python` and `orchestrator`. Keep the checkout off their PYTHONPATH.

    It borrows this environment's libraries, so nothing but the release's own wheel is installed.
    """
    home = Path(sys.prefix, "releases", commit)
    home.parent.mkdir(exist_ok=True)
    with open(home.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "bin" / "orchestrator").exists():
            _install(commit, home)
    return home / "bin"


def _install(commit, home):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, f"The tests need the commit {commit}: run `git fetch --unshallow`."
    venv.create(home, clear=True, symlinks=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(home / "source", filter="data")
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    Path(sysconfig.get_path("purelib", vars={"base": home}), "libraries.pth").write_text("\n".join(libraries))
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", home / "bin" / "python"]
    subprocess.run([*pip, "install", "--no-deps", "--ignore-installed", "--compile", home / "source"], check=True)


def release_path(folder):
    """A PYTHONPATH on which the release finds this checkout's `tests`, and not its `orchestrator`."""
    path = Path(folder, "release-path")
    path.mkdir(exist_ok=True)
    if not (path / "tests").exists():
        (path / "tests").symlink_to(ROOT / "tests")
    return str(path)
