"""Waits are followed across communicators and through sends, to the end of a chain or around a cycle."""

import pytest

from scenarios.checks import expect_hang, let_timeouts_pass

routes = pytest.mark.parametrize("name", ["relay_through_communicators", "relay_through_sends"])
waits = pytest.mark.parametrize("wait", ["host", "stream", "connect"])


@routes
@waits
def test_only_the_end_of_a_chain_is_blamed(launch, name, wait):
    job = launch(name, 4, culprit=1, env={"JOB_RING": "4", "JOB_WAIT": wait}).start()
    expect_hang(job, "missing", [1])
    report = job.analyze()
    assert report["waiting"] == [0, 2, 3]
    assert 1 in report["chain"][-1]["waiting_for"]


def test_a_rank_that_began_to_wait_later_is_listed_too(launch):
    job = launch("idle", env={"HANGTRACE_TIMEOUT": "6"}).start()
    job.wait_at("request")
    job.release("request", 0)
    let_timeouts_pass(2)
    job.release("request", 2)
    expect_hang(job, "missing", [1])
    assert "ranks 0, 2 (heard from 3 of 3)" in job.live_text()
    assert job.analyze()["waiting"] == [0, 2]


@routes
def test_the_chain_is_printed_link_by_link(launch, name):
    job = launch(name, 4, culprit=0, env={"JOB_RING": "4", "JOB_WAIT": "host"}).start()
    expect_hang(job, "missing", [0])
    for waiter in (1, 2, 3):
        assert f"rank {waiter} waits for rank {waiter - 1} " in job.live_text()


@routes
@waits
@pytest.mark.parametrize(("ranks", "ring"), [(2, 2), (4, 3)])
def test_a_cycle_is_a_deadlock_of_its_members_alone(launch, name, wait, ranks, ring):
    job = launch(name, ranks, env={"JOB_RING": str(ring), "JOB_WAIT": wait}).start()
    expect_hang(job, "deadlock", list(range(ring)))
    for waiter in range(ring):
        assert f"rank {waiter} waits for rank {(waiter - 1) % ring} " in job.live_text()
