"""NVIDIA's compute-sanitizer watches the library's kernels."""

import shutil

import pytest

TOOL = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
# NCCL probes the driver with calls that fail, and its kernels are not the subject.
ONLY_OURS = ["--report-api-errors", "no", "--kernel-name", "kns=hangtrace_"]
PATIENCE = 300  # the tool takes long to load NCCL's kernels


@pytest.mark.skipif(TOOL is None, reason="no GPU tool: compute-sanitizer is absent")
@pytest.mark.parametrize("check", ["memcheck", "racecheck", "synccheck"])
@pytest.mark.parametrize("name", ["tour", "replayed_ring_exchange"])
def test_the_kernels_are_clean(launch_on_gpu, build, name, check):
    launcher = [TOOL, "--tool", check, "--error-exitcode", "1", *ONLY_OURS, build.cli, "run", "--"]
    env = {"HANGTRACE_MARKS": "all", "HANGTRACE_TIMEOUT": "10m"}
    job = launch_on_gpu(name, 1, env=env, preload=False, launcher=launcher, patience=PATIENCE).start()
    if name != "tour":
        job.release("end")
    job.finish()
    assert "SUMMARY: 0 " in job.ranks[0].stdout()
    assert job.ranks[0].warnings() == []
    assert job.analyze()["verdict"] == "healthy"
