"""The scenarios whose verdict depends on how the real CUDA and NCCL behave."""

import pytest
from scenarios.checks import expect_hang, expect_no_alarm, expect_no_alarm_for_a_backlog, expect_recovery

NONBLOCKING = {"JOB_NONBLOCKING": "1"}


@pytest.mark.parametrize(
    ("name", "env"),
    [
        ("replayed_all_reduce", {"JOB_CAPTURE": "thread", "JOB_EAGER": "1"}),
        ("replayed_ring_exchange", {"JOB_CAPTURE": "relaxed"}),
        ("replayed_on_forked_streams", {}),
        ("split", {}),
        ("split", NONBLOCKING),
        ("shrink", {}),
        ("finalize", NONBLOCKING),
    ],
    ids=str,
)
def test_a_healthy_job_raises_no_alarm(launch_on_gpu, name, env):
    expect_no_alarm(launch_on_gpu(name, env=env).start())


def test_a_backlog_longer_than_the_timeout_is_not_reported(launch_on_gpu):
    expect_no_alarm_for_a_backlog(launch_on_gpu, milliseconds=30)


@pytest.mark.parametrize(
    ("name", "ranks", "culprit", "env"),
    [
        ("replayed_all_reduce", 2, 1, {}),
        ("replayed_all_reduce", 2, 1, {"JOB_EAGER": "0"}),
        ("replayed_ring_exchange", 3, 0, {}),
        ("late_rank", 2, 1, NONBLOCKING),
        ("late_for_the_first_operation", 2, 0, NONBLOCKING),
        ("split", 3, 2, {}),
        ("split", 3, 1, NONBLOCKING),
        ("shrink", 3, 2, {}),
        ("destroy_behind_an_operation", 2, 1, {}),
    ],
    ids=str,
)
def test_a_late_rank_is_missing(launch_on_gpu, name, ranks, culprit, env):
    expect_hang(launch_on_gpu(name, ranks, culprit=culprit, env=env).start(), "missing", [culprit])


@pytest.mark.parametrize("name", ["replayed_all_reduce", "split"])
def test_a_late_call_ends_the_episode(launch_on_gpu, name):
    expect_recovery(launch_on_gpu(name, culprit=1).start(), "missing", 1)


def test_replaying_another_graph_is_a_mismatch(launch_on_gpu):
    job = launch_on_gpu("wrong_graph", culprit=2, env={"JOB_DIFFERENCE": "type"}).start()
    expect_hang(job, "mismatch", [2])
    assert "#7" in job.live_text()
