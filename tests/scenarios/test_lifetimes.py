"""Hangs in the calls that create and end communicators, blocking or not."""

import pytest

from scenarios.checks import expect_hang, expect_no_alarm, expect_recovery, expect_verdict

NEIGHBOURS_WAIT = {"SIM_DESTROY_WAITS": "1"}
NONBLOCKING = {"JOB_NONBLOCKING": "1", "SIM_LAUNCH_DELAY_MS": "20"}
modes = pytest.mark.parametrize("mode", [{}, NONBLOCKING], ids=["blocking", "non-blocking"])


@modes
@pytest.mark.parametrize(
    "name",
    ["init", "second_init", "split", "shrink", "window_register", "finalize", "destroy", "abort_when_idle"],
)
def test_a_healthy_call_raises_no_alarm(launch, name, mode):
    expect_no_alarm(launch(name, env={**NEIGHBOURS_WAIT, **mode}).start())


def test_a_healthy_growth_raises_no_alarm(launch):
    job = launch("grow").start()
    expect_no_alarm(job)
    assert len(job.analyze()["jobs"]) == 1


@modes
@pytest.mark.parametrize(
    ("name", "culprit", "call"),
    [
        ("second_init", 1, "CommInitRank"),
        ("split", 1, "CommSplit"),
        ("split", 3, "CommSplit"),
        ("shrink", 2, "CommShrink"),
        ("window_register", 0, "CommWindowRegister"),
        ("finalize", 1, "CommFinalize"),
        ("destroy", 2, "CommDestroy"),
        ("destroy_behind_an_operation", 1, "AllReduce"),
    ],
)
def test_a_rank_that_is_late_for_the_call_is_missing(launch, name, culprit, call, mode):
    job = launch(name, 4, culprit=culprit, env={**NEIGHBOURS_WAIT, **mode}).start()
    expect_hang(job, "missing", [culprit])
    assert f"has not called {call}" in job.live_text()


@pytest.mark.parametrize("name", ["second_init", "split", "shrink", "window_register", "finalize", "destroy"])
def test_a_late_call_ends_the_episode(launch, name):
    expect_recovery(launch(name, culprit=1, env=NEIGHBOURS_WAIT).start(), "missing", 1)


@modes
@pytest.mark.parametrize("culprit", [1, 2])
def test_a_rank_that_never_called_nccl_is_missing_from_init(launch, culprit, mode):
    job = launch("init", culprit=culprit, env=mode).start()
    expect_hang(job, "missing", [culprit], unheard=1)
    assert "never called NCCL, or cannot be seen from here" in job.live_text()


@pytest.mark.parametrize(("culprit", "unheard"), [(1, 0), (2, 1)], ids=["a member", "the newcomer"])
def test_a_rank_that_is_late_for_growth_is_missing(launch, culprit, unheard):
    job = launch("grow", culprit=culprit).start()
    expect_hang(job, "missing", [culprit], unheard)
    assert "CommGrow" in job.live_text()


def test_an_abort_that_hangs_with_nothing_pending_blames_no_peer(launch):
    job = launch("abort_when_idle", env_of={1: {"SIM_ABORT_HANGS": "1"}}).start()
    expect_hang(job, "unknown", [])
    assert "CommAbort" in job.live_text()
    assert job.analyze()["waiting"] == [1]


@pytest.mark.parametrize("marks", ["auto", "all"])
def test_aborts_that_hang_behind_an_operation_blame_the_rank_it_lacks(launch, marks):
    env = {"SIM_ABORT_HANGS": "1", "HANGTRACE_MARKS": marks}
    job = launch("abort_behind_an_operation", culprit=2, env=env).start()
    expect_hang(job, "missing", [2])


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("late_rank", "missing"),
        ("late_for_the_first_operation", "missing"),
        ("late_for_a_ring_exchange", "missing"),
        ("different_operation", "mismatch"),
        ("stalled_stream", "device-stall"),
    ],
)
def test_non_blocking_operations_get_the_same_verdicts(launch, name, verdict):
    expect_hang(launch(name, culprit=1, env=NONBLOCKING).start(), verdict, [1])


def test_a_non_blocking_operation_that_all_reach_is_transport(launch):
    expect_hang(launch("stopped_network", culprit=1, env=NONBLOCKING).start(), "transport", [])


def test_cuda_is_left_alone_at_exit_after_a_creation_in_a_group(story):
    job = story("join_in_a_group sync", first="wait:start ").finish()
    assert job.stdouts()[0].splitlines()[-1] == "0 driver calls after CUDA's handler"


@pytest.mark.parametrize("call", ["bad_revoke", "bad_shrink"])
def test_an_abort_that_is_rejected_ends_nothing(story, call):
    job = story(f"sum {call} sync wait:end", "wait:late sum sync wait:end")
    assert job.wait_for_reports() == ["missing"]
    job.release("late", 1)
    assert job.wait_for_reports(2) == ["missing", "recovered"]
    expect_verdict(job, "healthy", [])


@pytest.mark.parametrize(
    ("join", "env"),
    [("join_sharing", {}), ("join", {"NCCL_COMM_SPLIT_SHARE_RESOURCES": "1"})],
    ids=["configured", "by variable"],
)
def test_an_abort_ends_the_work_of_communicators_that_share_resources(story, join, env):
    first = f"{join}:parent split:child sum sync wait:start "
    job = story("sum wait:give_up use:parent abort sync wait:end", "wait:never", first=first, env=env)
    assert job.wait_for_reports() == ["missing"]
    job.release("give_up", 0)
    job.wait_at("end", 0)
    expect_hang(job, "missing", [1])


def test_an_abort_leaves_alone_a_split_that_shares_nothing(story):
    steps = "use:parent abort use:child sum sync wait:end"
    expect_no_alarm(story(steps, steps, first="join:parent split:child sum sync wait:start "))


def test_ranks_that_each_make_the_id_of_an_address_are_one_job(story):
    env = {"NCCL_COMM_ID": "127.0.0.1:1"}  # the simulation only hashes it
    expect_hang(
        story("sum sync", "wait:never", first="join_by_address sum sync wait:start ", env=env), "missing", [1]
    )
