"""Runs the benchmarks and prints one table. Rows that need a GPU or PyTorch are left out without them."""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from runs import Comparison, Setup, alternate

Row = tuple[str, str, str]  # the work, its cost untraced, and its cost traced
RECORDER_OFF = {"TORCH_FR_BUFFER_SIZE": "0", "TORCH_NCCL_TRACE_BUFFER_SIZE": "0"}
RECORDER_ON = {"TORCH_FR_BUFFER_SIZE": "2000", "TORCH_NCCL_TRACE_BUFFER_SIZE": "2000"}


def ratio(work: str, times: Comparison) -> Row:
    plain = f"{times.plain / 1000:.2f} ms" if times.plain > 1000 else f"{times.plain:.1f} us"
    return work, plain, f"{times.traced / times.plain:.3f}x ± {times.error / times.plain:.3f}"


def extra(work: str, times: Comparison) -> Row:
    return work, f"{times.plain:.1f} us", f"{times.traced - times.plain:+.2f} us ± {times.error:.2f}"


def named(figures: dict[str, float], name: str) -> Comparison:
    return Comparison(figures[f"{name}_plain"], figures[f"{name}_traced"], figures[f"{name}_error"])


def raw_rows(setup: Setup, seconds: float) -> Iterator[Row]:
    auto = setup.raw(seconds)
    yield ratio("Blocking 8-byte send and receive, raw NCCL", named(auto, "blocking"))
    for marks in "all", "off":
        figures = setup.raw(seconds / 8, HANGTRACE_MARKS=marks)
        yield ratio(f"... with `HANGTRACE_MARKS={marks}`", named(figures, "blocking"))
    yield extra("The same in a burst, with no wait between", named(auto, "queued"))
    yield extra("The same inside a CUDA graph", named(auto, "graph"))
    yield "Watchdog, at full speed", "", f"{auto['watchdog_percent']:.3f}% of a core"
    yield "Memory with marks", "", f"{auto['host_mib']:.1f} MiB host, {auto['gpu_mib']:.1f} MiB GPU"


def pytorch_rows(setup: Setup, seconds: float) -> Iterator[Row]:
    # Flight Recorder is set up once in a process, so each of its settings has one of its own.
    with (
        setup.pytorch(**RECORDER_OFF) as off,
        setup.pytorch(**RECORDER_ON) as on,
        setup.pytorch(**RECORDER_ON, TORCH_NCCL_ENABLE_TIMING="1") as timing,
    ):
        sides = [(off, False), (off, True), (on, False), (timing, False)]
        traced, recorded, timed = alternate(sides, "exchange", 1000, seconds)
        yield ratio("Blocking 8-byte all-to-all through PyTorch, Flight Recorder off", traced)
        yield ratio("... Flight Recorder on, in place of hangtrace", recorded)
        yield ratio("... Flight Recorder with timing, in place of hangtrace", timed)
        [step] = alternate(sides[:2], "step", 2, seconds)
        yield ratio("Training step of a small transformer under DDP", step)


def host_rows(setup: Setup, seconds: float) -> Iterator[Row]:
    off = setup.host("time_wrapped_calls", HANGTRACE_MARKS="off")
    effects = setup.host("count_side_effects", HANGTRACE_MARKS="off")
    calls = {0: "no system call", 1: "SYSTEM CALLS", -1: "system calls not counted"}[
        int(effects["system_calls"])
    ]
    cost = f"{off['traced_ns'] - off['plain_ns']:+.0f} ns, {effects['allocations']:.0f} allocations, {calls}"
    yield "A call with `HANGTRACE_MARKS=off`, 40 native and 20 Python frames deep", "", cost
    yield (
        "... from two threads on two communicators, native frames only",
        "",
        f"{off['two_threads_ns'] - off['plain_ns']:+.0f} ns",
    )
    disabled = setup.host("time_wrapped_calls", HANGTRACE_ENABLE="0")
    yield "A call with `HANGTRACE_ENABLE=0`", "", f"{disabled['traced_ns'] - disabled['plain_ns']:+.1f} ns"
    operations, communicators = int(seconds * 6_250_000), int(seconds * 625)
    memory = setup.host("measure_memory", operations, communicators, HANGTRACE_MARKS="off")
    growth = f"{memory['early_mib']:.1f} MiB after a tenth, {memory['late_mib']:.1f} MiB after all"
    yield f"Host memory over {operations:,} operations on {communicators:,} communicators", "", growth


def succeeds(*command: str) -> bool:
    return (
        bool(shutil.which(command[0]))
        and subprocess.run(command, capture_output=True, check=False).returncode == 0
    )


def main() -> None:
    groups = {"raw": raw_rows, "pytorch": pytorch_rows, "host": host_rows}
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=float, default=16, help="for each main comparison (default: 16)")
    parser.add_argument("--only", choices=groups, action="append", help="run only this group")
    options = parser.parse_args()
    lacks = {}
    if not succeeds("nvidia-smi", "-L"):
        lacks = {"raw": "no GPU", "pytorch": "no GPU"}
    elif not succeeds("python3", "-c", "import importlib.metadata as m; m.version('torch')"):
        lacks = {"pytorch": "no PyTorch"}
    print("| Work | Untraced | Traced |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as dumps:
        for name in options.only or groups:
            if name in lacks:
                print(f"| The {name} rows | | skipped: {lacks[name]} |")
                continue
            for row in groups[name](Setup(options.build.resolve(), Path(dumps)), options.seconds):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
