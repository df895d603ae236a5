"""Each kind of hang gets its verdict and its culprits, live and offline."""

import pytest

from scenarios.checks import expect_hang, expect_verdict


@pytest.mark.parametrize(
    ("name", "ranks", "culprit"),
    [
        ("late_rank", 2, 0),
        ("late_rank", 8, 5),
        ("late_for_the_first_operation", 3, 1),
        ("waiters_blocked_in_free", 3, 2),
        ("waiters_blocked_on_a_full_queue", 3, 1),
        ("one_step_short", 2, 1),
        ("one_step_short", 3, 0),
        ("through_ctypes.py", 3, 0),
    ],
)
def test_a_rank_that_does_not_call_is_missing(launch, name, ranks, culprit):
    job = launch(name, ranks, culprit=culprit).start()
    expect_hang(job, "missing", [culprit])
    assert f"hangtrace: missing: rank {culprit} " in job.live_text()
    assert "AllReduce" in job.live_text()
    assert f"heard from {ranks} of {ranks}" in job.live_text()


def test_the_rank_that_calls_another_operation_is_a_mismatch(launch):
    job = launch("different_operation", culprit=2).start()
    expect_hang(job, "mismatch", [2])
    assert "Broadcast" in job.live_text()
    assert "AllReduce" in job.live_text()


def test_two_ranks_that_disagree_are_both_named(launch):
    expect_hang(launch("different_operation", 2, culprit=1).start(), "mismatch", [0, 1])


def test_a_stream_that_never_reaches_the_operation_is_a_device_stall(launch):
    expect_hang(launch("stalled_stream", culprit=1).start(), "device-stall", [1])


def test_an_operation_that_all_reach_and_none_finish_is_transport(launch):
    expect_hang(launch("stopped_network", culprit=1).start(), "transport", [])


@pytest.mark.parametrize("nonblocking", ["", "1"])
def test_only_settings_that_should_be_alike_are_said_to_differ(launch, tmp_path, nonblocking):
    (tmp_path / "nccl.conf").write_text("NCCL_FROM_THE_FILE=1\n")
    env = {"NCCL_CONF_FILE": str(tmp_path / "nccl.conf"), "JOB_NONBLOCKING": nonblocking}
    env_of = {rank: {"NCCL_HOSTID": f"host{rank}", "NCCL_IB_DISABLE": str(rank // 2)} for rank in range(3)}
    job = launch("stopped_network", culprit=1, env=env, env_of=env_of).start()
    assert job.wait_for_reports() == ["transport"]
    assert [difference["name"] for difference in job.analyze()["differences"]] == ["NCCL_IB_DISABLE"]


def test_a_group_of_sends_and_receives_blames_only_the_late_rank(launch):
    expect_hang(launch("late_for_a_ring_exchange", 4, culprit=2).start(), "missing", [2])


def test_a_call_in_a_group_that_is_never_ended_is_missing(launch):
    expect_hang(launch("group_left_open", culprit=1).start(), "missing", [1])


def test_a_group_has_not_arrived_until_all_its_streams_have(launch):
    expect_hang(launch("stalled_second_stream_of_a_group", culprit=2).start(), "device-stall", [2])


@pytest.mark.parametrize("timeout", ["0.5", "500ms", "1s"])
def test_the_timeout_takes_fractions_and_units(launch, timeout):
    job = launch("late_rank", 2, culprit=1, env={"HANGTRACE_TIMEOUT": timeout}).start()
    assert job.wait_for_reports() == ["missing"]
    assert [rank.warnings() for rank in job.ranks] == [[], []]


def test_each_episode_is_reported_once_and_ends_with_a_recovery(launch):
    job = launch("late_rank", culprit=1).start()
    expected = []
    for _ in range(2):
        expected.append("missing")
        assert job.wait_for_reports(len(expected)) == expected
        job.release("load_batch", 1)
        expected.append("recovered")
        assert job.wait_for_reports(len(expected)) == expected
        expect_verdict(job, "healthy", [])
        job.release("end_of_step")
    job.finish()
    assert job.reports() == expected
    assert all(output.count("AllReduce 6\n") == 2 for output in job.stdouts())
    expect_verdict(job, "healthy", [])
