"""The real NCCL's slot for a profiler, and the real driver's cores."""

from pathlib import Path

import pytest
from scenarios.checks import expect_healthy_end, expect_verdict


@pytest.mark.parametrize("variable", ["NCCL_PROFILER_PLUGIN", "NCCL_CONF_FILE"])
def test_a_users_profiler_gets_the_same_events(build, launch_on_gpu, tmp_path, variable):
    plugin = build.simulation / "libusers_profiler.so"
    (tmp_path / "nccl.conf").write_text(f"NCCL_PROFILER_PLUGIN={plugin}\n")
    env = {variable: str(plugin if variable == "NCCL_PROFILER_PLUGIN" else tmp_path / "nccl.conf")}
    traced, plain = (
        launch_on_gpu("links_of_a_ring", 2, env=env, preload=preload).start().finish()
        for preload in (True, False)
    )
    assert traced.stdouts() == plain.stdouts()
    assert all("profiler: " in output and "profiler: 0 " not in output for output in traced.stdouts())
    expect_healthy_end(traced)


@pytest.mark.usefixtures("pytorch")
def test_a_core_names_the_kernel_that_spins(launch_on_gpu):
    env = {"HANGTRACE_GPU_CORE": "1", "HANGTRACE_ON_HANG": "abort", "HANGTRACE_TIMEOUT": "10"}
    job = launch_on_gpu(
        "spins", 2, program=Path(__file__).with_name("spinning_job.py"), env=env, patience=120
    )
    assert job.wait_for_exits() == [75, 75]
    expect_verdict(job, "device-stall", [1])
    [kernel] = [each for each in job.analyze()["kernels"] if "spin_kernel" in each["name"]]
    assert (kernel["rank"], kernel["grid"]) == (1, [1, 1, 1])
