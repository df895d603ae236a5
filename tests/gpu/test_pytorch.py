"""Healthy PyTorch jobs give the same results under the library, and no alarm."""

from pathlib import Path

import pytest
from scenarios import harness
from scenarios.checks import expect_healthy_end, expect_verdict


@pytest.mark.usefixtures("pytorch")
@pytest.mark.parametrize("name", ["fsdp", "pipeline", "all_reduce_in_a_graph"])
def test_a_healthy_job_is_unchanged(launch_on_gpu, monkeypatch, name):
    monkeypatch.setattr(harness, "PATIENCE", 120)
    script = Path(__file__).with_name("pytorch_jobs.py")
    monkeypatch.setattr(harness.Build, "job_command", lambda _build, job: ["python3", script, job])
    plain = launch_on_gpu(name, 2, preload=False)
    traced = launch_on_gpu(name, 2, env={"HANGTRACE_TIMEOUT": "10"})
    traced.wait_at("end")
    expect_verdict(traced, "healthy", [])
    for job in plain, traced:
        job.release("end")
    expect_healthy_end(traced)
    assert traced.stdouts() == plain.finish().stdouts()
    assert all(
        output.startswith("result 0x") or output.startswith("result -0x") for output in traced.stdouts()
    )
    assert [rank.warnings() for rank in traced.ranks] == [[], []]
