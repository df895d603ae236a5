"""Times the analysis of synthetic jobs, and prints a table in Markdown."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# Each size, and the largest that is at most a tenth of it and has groups of the same sizes: a multiple of 64.
TENTHS = {16384: 1600, 131072: 13056}
SIZES = sorted([*TENTHS, *TENTHS.values()])
COMMON_SIZE = 16384
FAULTS = [
    "missing", "dead", "unresponsive", "device-stall", "mismatch", "discord", "deadlock", "transport",
    "unmarked", "outage", "no-show", "teardown", "none",
]  # fmt: skip
SEED = "1"


@dataclass(frozen=True)
class Run:
    wall: float
    cpu: float
    mebibytes: float
    lines: int


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def analyze(inspector: Path, folder: str) -> Run:
    """One text report. Its peak memory counts this process's own, which therefore has to stay small."""
    start = time.perf_counter()
    with subprocess.Popen([inspector, "analyze", folder], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        text = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    wall = time.perf_counter() - start
    if process.returncode not in (0, 1):
        sys.exit(f"analyze ended with status {process.returncode}")
    return Run(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text.count(b"\n"))


def check_answer(inspector: Path, folder: str, planted: str) -> None:
    verdict, culprits = planted.splitlines()[-2:]
    done = subprocess.run([inspector, "jobs", "--json", folder], stdout=subprocess.PIPE, check=True)
    [job] = json.loads(done.stdout)["jobs"]
    if (f"verdict: {job['verdict']}", job["culprits"]) != (verdict, [int(rank) for rank in culprits.split()]):
        sys.exit(f"the planted fault was not found: {job['summary']}")


def measure(build: Path, fault: str, ranks: int, repeats: int) -> Run:
    """Prints a row, and returns its medians."""
    inspector = build / "tools/hangtrace"
    synth = [str(build / "tools/synth"), str(ranks), "--fault", fault, "--seed", SEED]
    with tempfile.TemporaryDirectory(prefix="hangtrace-scale-") as folder:
        check_answer(inspector, folder, output_of(*synth, folder))
        runs = [analyze(inspector, folder) for _ in range(repeats)]
    live = statistics.median(float(output_of(*synth, "--time")) for _ in range(repeats))
    run = Run(
        statistics.median(run.wall for run in runs),
        statistics.median(run.cpu for run in runs),
        max(run.mebibytes for run in runs),
        runs[0].lines,
    )
    cells = f"{run.wall:.2f} | {run.cpu:.2f} | {run.mebibytes:.0f} | {run.lines} | {live:.3f}"
    print(f"| {fault} | {ranks:,} | {cells} |", flush=True)
    return run


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench scale", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--fault", nargs="+", choices=FAULTS, default=FAULTS, metavar="NAME", help="default: all"
    )
    parser.add_argument(
        "--ranks",
        nargs="+",
        type=int,
        metavar="N",
        help=f"default: {SIZES} for missing, {COMMON_SIZE} for the rest",
    )
    parser.add_argument(
        "--repeats", type=int, choices=range(1, 100), default=5, metavar="N", help="default: 5"
    )
    options = parser.parse_args()

    print("| Fault | Ranks | Wall, s | CPU, s | Peak, MiB | Lines | Heartbeats alone, CPU s |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    growth = []
    for fault in options.fault:
        sizes = options.ranks or (SIZES if fault == "missing" else [COMMON_SIZE])
        runs = {ranks: measure(options.build, fault, ranks, options.repeats) for ranks in sizes}
        for ranks, large in runs.items():
            tenth = TENTHS.get(ranks, ranks // 10)
            if small := runs.get(tenth):
                wall, cpu = large.wall / small.wall, large.cpu / small.cpu
                times = f"{wall:.1f} times the wall time and {cpu:.1f} times the CPU time"
                growth.append(f"{fault}: {ranks:,} ranks take {times} of {tenth:,}")
    print("", *growth, sep="\n")


if __name__ == "__main__":
    main()
