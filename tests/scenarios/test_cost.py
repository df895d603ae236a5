"""What keeps tracing cheap, short of timing it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from scenarios.checks import expect_stall_in_a_burst
from scenarios.harness import PATIENCE, clean_environment

BENCHMARKS = Path(__file__).parents[2] / "tools/benchmarks"


def host_figures(build, tmp_path, *arguments):
    built = build.folder / "tools/benchmarks"
    env = {
        **clean_environment(),
        "LD_PRELOAD": f"{built / 'libwitness.so'}:{build.shim}",
        "HANGTRACE_DIR": str(tmp_path),
        "HANGTRACE_MARKS": "off",
    }
    command = [sys.executable, BENCHMARKS / "host.py", built / "libhost.so", *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=4 * PATIENCE, check=True)
    return {name: float(value) for name, value in map(str.split, done.stdout.splitlines())}


@pytest.mark.parametrize("fault", ["gpu", "network"])
def test_a_stall_in_a_burst_is_named_exactly(launch, fault):
    expect_stall_in_a_burst(launch, fault, {})


def test_a_call_from_a_known_site_neither_allocates_nor_enters_the_kernel(build, tmp_path):
    figures = host_figures(build, tmp_path, "count_side_effects")
    assert figures["allocations"] == 0
    if figures["system_calls"] < 0:
        pytest.skip("the kernel forbids counting system calls")
    assert figures["system_calls"] == 0


def test_memory_stays_flat_as_communicators_come_and_go(build, tmp_path):
    figures = host_figures(build, tmp_path, "measure_memory", "5000000", "10000")
    assert figures["late_mib"] <= 16
    assert figures["late_mib"] - figures["early_mib"] < 2


@pytest.mark.parametrize(("marks", "timed"), [("all", True), ("off", False)])
def test_kernel_marks_give_durations_on_the_gpu(launch, marks, timed):
    job = launch("one_step_short", 2, culprit=1, env={"HANGTRACE_MARKS": marks}).start()
    job.wait_for_reports()
    assert bool(re.search(r"last finished #4 in \d+ [um]s", job.live_text())) == timed
    assert ("no GPU marks" in job.live_text()) != timed
