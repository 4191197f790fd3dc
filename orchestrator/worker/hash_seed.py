"""Make sets of text iterate alike in every worker, so that a parent which loops over one replays."""

import os
import sys


def fix_hash_seed() -> None:
    """Start this process over with a fixed seed, unless one was chosen."""
    if not os.environ.get("PYTHONHASHSEED"):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONHASHSEED": "0"})
