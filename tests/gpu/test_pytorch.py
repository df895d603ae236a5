"""Healthy PyTorch jobs give the same results under the library, and no alarm."""

from pathlib import Path

import pytest
from scenarios.checks import expect_healthy_end, expect_verdict


@pytest.mark.usefixtures("pytorch")
@pytest.mark.parametrize("name", ["fsdp", "pipeline", "all_reduce_in_a_graph"])
def test_a_healthy_job_is_unchanged(launch_on_gpu, name):
    options = {"program": Path(__file__).with_name("pytorch_jobs.py"), "patience": 120}
    plain = launch_on_gpu(name, 2, preload=False, **options)
    traced = launch_on_gpu(name, 2, env={"HANGTRACE_TIMEOUT": "10"}, **options)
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
