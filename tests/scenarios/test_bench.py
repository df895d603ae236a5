"""The benchmarks run, on the simulation. What they measure there means nothing."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

from scenarios.harness import PATIENCE, clean_environment

BENCHMARKS = Path(__file__).parents[2] / "tools/benchmarks"


def table(build, tmp_path, folder, *groups, **settings):
    """The exit status, and the last cell of each row by its first."""
    (tmp_path / "nvidia-smi").symlink_to(shutil.which("true"))
    env = {
        **clean_environment(),
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(build.simulation),
        "SIM_DIR": str(tmp_path),
        **settings,
    }
    command = [sys.executable, "-B", BENCHMARKS / "table.py", "--build", folder, "--seconds", "0.1"]
    command += [f"--only={group}" for group in groups]
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, timeout=4 * PATIENCE)
    cells = [[cell.strip() for cell in line.split("|")] for line in done.stdout.splitlines()[2:]]
    return done.returncode, {row[1]: row[3] for row in cells}


def test_every_row_without_pytorch_gets_figures(build, tmp_path):
    status, rows = table(build, tmp_path, build.folder, "memory", "raw", "profile")
    assert status == 0
    assert " us ± " in rows["The same inside a CUDA graph, `light`"]
    assert " us ± " in rows["... and both, as marks do"]
    assert rows["... marks on one stream taken for overlap"] == "none"
    host, gpu = map(float, re.findall(r"([\d.]+) MiB", rows["... after 125, and 6,250 operations"]))
    assert 0 < host <= 16
    assert 0 < gpu <= 4


def test_links_are_timed_only_between_ranks_that_have_some(build, tmp_path):
    status, rows = table(build, tmp_path, build.folder, "links", SIM_NETWORK="1")
    assert (status, "x ± " in rows["... and of 64 MiB"]) == (0, True)
    (tmp_path / "nvidia-smi").unlink()
    assert table(build, tmp_path, build.folder, "links")[0] == 1


def test_a_program_that_fails_costs_only_its_own_rows(build, tmp_path):
    partial = tmp_path / "build"
    (partial / "tools/benchmarks").mkdir(parents=True)
    (partial / "shim").symlink_to(build.shim.parent)
    (partial / "tools/benchmarks/raw").symlink_to(shutil.which("false"))
    (partial / "tools/benchmarks/profile").symlink_to(build.folder / "tools/benchmarks/profile")
    status, rows = table(build, tmp_path, partial, "memory", "raw", "profile")
    assert status == 1
    assert rows["... after 125, and 6,250 operations"].startswith("failed: cannot run footprint")
    assert rows["The same inside a CUDA graph, `light`"] == "failed: its program ended with status 1"
    assert " us ± " in rows["... and both, as marks do"]


def test_pairing_cancels_drift_and_the_mean_counts_a_rare_slow_round():
    figures = runpy.run_path(str(BENCHMARKS / "figures.py"))
    assert figures["ratio"]([10, 20, 30], [11, 22, 33]) == ("20.0 us", "1.100x ± 0.000 (median 1.100x)")
    assert figures["extra"]([10, 20, 30], [10, 20, 39]) == ("20.0 us", "+3.00 us ± 3.00 (median +0.00)")
