"""What keeps tracing cheap, short of timing it."""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from scenarios.checks import expect_stall_in_a_burst
from scenarios.harness import PATIENCE, SANITIZER, clean_environment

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


def peak_so_far(rank) -> int:
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{rank.process.pid}/status").read_text())[1])


def peak_at_exit(rank) -> int:
    """It is never below what this process had when it started the rank."""
    _, status, usage = os.wait4(rank.process.pid, 0)
    rank.process.returncode = os.waitstatus_to_exitcode(status)
    return 1024 * usage.ru_maxrss


@pytest.mark.skipif(bool(SANITIZER), reason="not under a sanitizer: it keeps what is freed")
def test_no_rank_grows_by_more_than_twice_its_ring_through_a_report_and_an_exit(launch):
    entries, ring = 400_000, 120 * 400_000
    fill = f"join:all small_sums:{entries + 5000} sync wait:full"
    env = {"HANGTRACE_ENTRIES": str(entries), "HANGTRACE_TIMEOUT": "5"}
    env["JOB_STEPS"] = f"wait:start {fill} sum sync wait:end destroy"
    late = {1: {"JOB_STEPS": f"wait:start {fill} wait:late sum sync wait:end destroy"}}
    untraced = peak_so_far(launch("scripted", 2, env=env, preload=False).wait_at("start")[0])
    job = launch("scripted", 2, env=env, env_of=late, patience=8 * PATIENCE).start()
    job.release("full")
    assert job.wait_for_verdicts() == ["missing"]
    assert max(map(peak_so_far, job.ranks)) - untraced <= 2 * ring
    saved = sum(path.stat().st_size for path in job.dumps.glob("*.hang"))
    assert saved > 2 * 40 * entries, "an operation takes at least 40 bytes, so some history is missing"

    job.release("late", 1)
    job.release("end")
    own = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert max(map(peak_at_exit, job.ranks)) <= max(untraced + 2 * ring, own)
    assert job.exits() == [0, 0]
