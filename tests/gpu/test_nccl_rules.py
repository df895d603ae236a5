"""What the simulation assumes of NCCL holds for the real one."""

import functools
import time

import pytest
from scenarios.checks import expect_hang, expect_no_alarm
from scenarios.harness import GPU_TIMEOUT


@pytest.fixture
def story_on_gpu(story):
    return functools.partial(story, on_gpu=True)


def test_an_alltoall_pairs_with_sends_and_receives(story_on_gpu):
    expect_no_alarm(
        story_on_gpu("alltoall sum " * 3 + "sync wait:end", "alltoall_by_hand sum " * 3 + "sync wait:end")
    )


def test_an_abort_ends_the_work_of_a_split_that_shares_resources(story_on_gpu):
    first = "join_sharing:parent split:child sum sync wait:start "
    job = story_on_gpu("sum wait:give_up use:parent abort sync wait:end", "wait:never", first=first)
    assert job.wait_for_reports() == ["missing"]
    job.release("give_up", 0)
    job.wait_at("end", 0)
    expect_hang(job, "missing", [1])


def test_the_configuration_file_is_no_difference(launch_on_gpu, tmp_path):
    (tmp_path / "nccl.conf").write_text("NCCL_IB_TIMEOUT=20\n")
    env = {"NCCL_CONF_FILE": str(tmp_path / "nccl.conf"), "JOB_FAULT": "network", "NCCL_SET_THREAD_NAME": "1"}
    job = launch_on_gpu("stalls_in_a_burst", 2, culprit=1, env=env).start()
    assert job.wait_for_reports() == ["transport"]
    assert job.analyze()["differences"] == []
    assert all(b"NCCL_IB_TIMEOUT=20" in file.read_bytes() for file in job.dumps.glob("*.hang"))


def test_a_mismatch_that_hangs_has_stacks_before_and_after_the_timeout(launch_on_gpu):
    job = launch_on_gpu("different_operation", 3, culprit=1).start()
    assert job.wait_for_reports() == ["mismatch"]
    for _ in range(6):
        assert job.analyze()["culprit_details"][0]["threads"]
        time.sleep(GPU_TIMEOUT / 3)
    assert job.analyze()["waited_seconds"] > GPU_TIMEOUT
    assert job.reports() == ["mismatch"]
