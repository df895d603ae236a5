"""Runs the benchmarks and prints one table. Rows that need a GPU or PyTorch are left out without them."""

import argparse
import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from figures import Row
from programs import Failure, Setup
from pytorch_rows import Workers
from rows import host_rows, link_rows, memory_rows, profile_rows, raw_rows

GPU_GROUPS = ["memory", "raw", "links", "profile", "pytorch"]
GROUPS = [*GPU_GROUPS, "host"]


def succeeds(*command: str) -> bool:
    return (
        bool(shutil.which(command[0]))
        and subprocess.run(command, capture_output=True, check=False).returncode == 0
    )


def what_groups_lack() -> dict[str, str]:
    if not succeeds("nvidia-smi", "-L"):
        return dict.fromkeys(GPU_GROUPS, "no GPU")
    if not succeeds("python3", "-c", "import importlib.metadata as m; m.version('torch')"):
        return {"pytorch": "no PyTorch"}
    return {}


def rows_of(groups: list[str], setup: Setup) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        workers = stack.enter_context(contextlib.closing(Workers(setup))) if "pytorch" in groups else None
        # This alone is not timed, so it runs while the workers import.
        if "memory" in groups:
            yield from memory_rows(setup)
        if workers:
            workers.wait_until("imported")
        if "raw" in groups:
            yield from raw_rows(setup)
        if "links" in groups:
            yield from link_rows(setup)
        if "profile" in groups:
            yield from profile_rows(setup)
        if workers:
            yield from workers.rows()
    if "host" in groups:
        yield from host_rows(setup)


def print_rows(rows: Iterable[Row]) -> bool:
    """Prints each as soon as it is known, and returns whether all had figures."""
    whole = True
    for work, wait_for_cells in rows:
        try:
            untraced, traced = wait_for_cells()
        except Failure as failure:
            untraced, traced, whole = "", f"failed: {failure}", False
        print(f"| {work} | {untraced} | {traced} |", flush=True)
    return whole


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=float, default=16, help="for each main comparison (default: 16)")
    parser.add_argument(
        "--only", choices=[*GROUPS, "gpu"], action="append", help="run only this group; gpu is all but host"
    )
    options = parser.parse_args()
    if not 0 < options.seconds < float("inf"):
        parser.error("--seconds must be a positive number")
    chosen = options.only or GROUPS
    groups = [name for name in GROUPS if name in chosen or ("gpu" in chosen and name in GPU_GROUPS)]
    lacks = {name: reason for name, reason in what_groups_lack().items() if name in groups}
    print("| Work | Untraced | Traced |\n| --- | --- | --- |", flush=True)
    for name, reason in lacks.items():
        print(f"| The {name} rows | | skipped: {reason} |", flush=True)
    with tempfile.TemporaryDirectory() as dumps:
        setup = Setup(options.build.resolve(), Path(dumps), options.seconds)
        return 0 if print_rows(rows_of([name for name in groups if name not in lacks], setup)) else 1


if __name__ == "__main__":
    sys.exit(main())
