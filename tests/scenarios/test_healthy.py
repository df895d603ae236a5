"""A healthy job runs as it would untraced, and raises no alarm."""

import pytest

from scenarios.checks import (
    expect_healthy_end,
    expect_no_alarm_for_a_backlog,
    expect_rings_to_agree,
    expect_verdict,
    let_timeouts_pass,
)

JOBS = ["tour", "burst", "nested_groups_on_two_streams", "no_clean_up", "through_ctypes.py"]


@pytest.mark.parametrize("name", JOBS)
def test_tracing_changes_no_output(launch, name):
    plain = launch(name, preload=False).start().finish()
    assert all("AllReduce 6\n" in output for output in plain.stdouts())
    traced = launch(name).start()
    expect_healthy_end(traced)
    assert traced.stdouts() == plain.stdouts()
    assert traced.live_text() == ""
    assert [rank.warnings() for rank in traced.ranks] == [[], [], []]


@pytest.mark.parametrize("name", ["tour", "no_clean_up"])
def test_exit_does_not_wait_for_the_next_heartbeat(launch, name):
    # Heartbeats are then 75 s apart, which is longer than the harness waits.
    expect_healthy_end(launch(name, env={"HANGTRACE_TIMEOUT": "10m"}).start())


def test_exit_does_not_wait_for_a_stuck_operation(launch):
    job = launch("exit_with_an_operation_stuck", 2, culprit=1, env={"HANGTRACE_TIMEOUT": "10m"}).start()
    job.wait_until(lambda: job.exits()[0] is not None, "the exit of rank 0")
    assert job.exits() == [0, None]


def test_an_idle_job_is_healthy(launch):
    job = launch("idle").start()
    job.wait_at("request")
    let_timeouts_pass(3)
    expect_verdict(job, "healthy", [])
    job.release("request")
    expect_healthy_end(job)


def test_a_wait_shorter_than_the_timeout_is_not_reported(launch):
    job = launch("through_ctypes.py", culprit=1, env={"HANGTRACE_TIMEOUT": "90s"}).start()
    job.wait_at("load_batch", 1)
    let_timeouts_pass(2)
    expect_verdict(job, "healthy", [])
    job.release("load_batch", 1)
    expect_healthy_end(job)


def test_a_backlog_longer_than_the_timeout_is_not_reported(launch):
    # With a long history a snapshot takes long enough for the GPU to move meanwhile.
    expect_no_alarm_for_a_backlog(launch, milliseconds=20, earlier=4000)


def test_the_device_ring_and_its_pinned_copy_hold_the_same_marks(launch):
    expect_rings_to_agree(launch("read_back_the_ring", 2, env={"HANGTRACE_MARKS": "all"}).start())
