"""One process speaks for each node, and its neighbours take over."""

import time
from signal import SIGABRT, SIGKILL, SIGSTOP, SIGTERM

import pytest

from scenarios.checks import expect_verdict, let_timeouts_pass


def authors(job) -> list[int]:
    """The ranks that have written a heartbeat lately."""
    fresh = [file.name for file in job.dumps.glob("*.dump") if time.time() - file.stat().st_mtime < 0.4]
    return [n for n, rank in enumerate(job.ranks) if any(f"-{rank.process.pid}-" in name for name in fresh)]


def test_a_node_has_one_file_that_tells_of_all_its_ranks(launch):
    job = launch("idle", 4).start()
    job.wait_at("request")
    # At first there is one file because the others have not been written.
    let_timeouts_pass(1)
    job.wait_until(lambda: len(list(job.dumps.glob("*.dump"))) == 1, "the other heartbeats to be withdrawn")
    job.remove_live_files()
    let_timeouts_pass(1)
    job.wait_until(lambda: authors(job) == [0], "rank 0 as the only author")
    expect_verdict(job, "healthy", [])


@pytest.mark.parametrize("number", [SIGKILL, SIGSTOP])
def test_the_next_rank_speaks_when_the_spokesman_cannot(launch, number):
    job = launch("idle", 4).start()
    job.wait_at("request")
    let_timeouts_pass(0.5)
    job.send(number, 0)
    let_timeouts_pass(1.5)
    job.wait_until(lambda: authors(job) == [1], "a single new spokesman")


def test_ranks_that_are_linked_only_through_a_neighbour_are_one_node(story):
    job = story("", "", "", first="solo wait:alone join:world sum sync wait:start ", start=False)
    job.wait_until(lambda: len(list(job.dumps.glob("*.dump"))) == 3, "a heartbeat from each")
    job.release("alone")
    job.wait_until(lambda: len(list(job.dumps.glob("*.dump"))) == 1, "one heartbeat for all")


def test_nodes_whose_first_communicators_differ_find_each_other_in_a_folder(story):
    job = story(
        "sum sync", "sum sync", "wait:never", first="solo join:world sum sync wait:start ", apart=True
    )
    assert job.wait_for_verdicts() == ["missing"]
    assert "heard from 3 of 3" in job.live_text()


@pytest.mark.parametrize("number", [SIGABRT, SIGKILL, SIGTERM])
def test_the_report_says_how_a_rank_died(story, number):
    job = story("wait:go sum sync", "wait:never", "wait:go sum sync", env={"HANGTRACE_TIMEOUT": "60"})
    job.wait_at("go", 0, 2)
    time.sleep(0.5)
    job.send(number, 1)
    # The test reaps it at its next look.
    time.sleep(0.2)
    job.release("go", 0, 2)
    assert job.wait_for_verdicts() == ["dead"]
    assert f"gone, killed by {number.name}" in job.live_text()
    assert job.analyze()["culprit_details"][0]["signal"] == number.name


@pytest.mark.parametrize("busy", [False, True])
def test_the_last_rank_to_join_has_a_witness_at_once(story, build, tmp_path, busy):
    env = {
        "HANGTRACE_TIMEOUT": "600",
        "HANGTRACE_DIR": str(tmp_path / "shared"),
        "LD_PRELOAD": f"{build.staller}:{build.shim}",
        "NCCL_COMM_ID": "127.0.0.1:1",  # the simulation only hashes it
    }
    stalled = tmp_path / "shared.stalled"
    if busy:
        stalled.touch()
    steps = "join_by_address wait:never"
    job = story(f"wait:late {steps}", steps, first="wait:start ", env=env)
    job.wait_at("late", 0)
    time.sleep(0.5)
    job.release("late", 0)
    job.wait_at("never")
    time.sleep(0.5)
    stalled.unlink(missing_ok=True)
    time.sleep(1)
    job.send(SIGABRT, 0)
    time.sleep(0.5)
    assert job.wait_for_verdicts() == ["dead"]
    assert "gone, killed by SIGABRT" in job.live_text()


def test_a_crash_is_reported_before_anybody_needs_the_rank(launch):
    job = launch("idle", env={"HANGTRACE_TIMEOUT": "60"}).start()
    job.wait_at("request")
    time.sleep(0.5)
    job.send(SIGABRT, 2)
    time.sleep(0.2)
    assert job.wait_for_verdicts() == ["dead"]
    job.release("request", 0, 1)
    time.sleep(2)
    assert job.verdicts() == ["dead"]
    expect_verdict(job, "dead", [2])


def test_a_rank_that_is_killed_while_nobody_needs_it_raises_no_alarm(launch):
    job = launch("idle").start()
    job.wait_at("request")
    let_timeouts_pass(0.5)
    job.send(SIGKILL, 2)
    let_timeouts_pass(2.5)
    assert job.reports() == []
    expect_verdict(job, "healthy", [])
