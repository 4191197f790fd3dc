"""Print the table of times and ratios: python -m benchmarks [--repeats N] [ROW ...]"""

import argparse
import functools
import math
import statistics
import subprocess
import sys

from benchmarks import ours

WORKLOADS = {"calls": 1000, "chain": 200, "fanout": 1000, "runs": 300, "resume": 1000}


def peer(module, workload, n):
    command = [sys.executable, "-m", f"benchmarks.peers.{module}", workload, str(n)]
    return float(subprocess.check_output(command, text=True).split()[-1])


ROWS = {
    "orchestrator": ours.seconds,
    "temporal": functools.partial(peer, "temporal"),
    "celery-canvas": functools.partial(peer, "canvas"),
    "dbos": functools.partial(peer, "dbos_steps"),
    "langgraph": functools.partial(peer, "langgraph_sqlite"),
    "bare-celery": functools.partial(peer, "floor"),
    "without-task-events": functools.partial(ours.seconds, task_events=False),
    "one-in-flight": functools.partial(ours.seconds, in_flight=1),
    "with-everysec": functools.partial(ours.seconds, fsync="everysec"),
}
WITHOUT_CALLS = {"celery-canvas", "langgraph", "bare-celery", "one-in-flight"}


def cell(seconds, base):
    return "not run" if math.isnan(seconds) else f"{seconds:.3g} ({seconds / base:.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; default: all")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    times = {row: {workload: [] for workload in WORKLOADS} for row in ["orchestrator", *(options.rows or ROWS)]}
    for _ in range(options.repeats):  # In rounds, so that a slow minute of the machine falls on every row alike.
        for workload, n in WORKLOADS.items():
            for row in times:
                skipped = workload == "calls" and row in WITHOUT_CALLS
                times[row][workload].append(math.nan if skipped else ROWS[row](workload, n))
                print(f"{row} {workload} {n}: {times[row][workload][-1]:.3f} s", file=sys.stderr)
    base = {workload: statistics.median(found) for workload, found in times["orchestrator"].items()}
    print("| Seconds (and times ours) |", " | ".join(f"{workload} {n}" for workload, n in WORKLOADS.items()), "|")
    print("|---" * (len(WORKLOADS) + 1) + "|")
    for row, found in times.items():
        medians = {workload: statistics.median(found[workload]) for workload in WORKLOADS}
        print(f"| {row} |", " | ".join(cell(s, base[workload]) for workload, s in medians.items()), "|")
    print("Our range:", ", ".join(f"{min(found):.3g} to {max(found):.3g}" for found in times["orchestrator"].values()))


main()
