"""Waits of other threads and processes, and in NCCL's host code."""

import pytest

from scenarios.checks import expect_hang
from scenarios.peers import report_text

# Rank 2 has a communicator of its own for what rank 0 will send it later.
LANES = "join:lane join:world sum sync wait:start "


def test_a_receive_in_the_background_does_not_make_a_stuck_rank_a_waiter(story):
    job = story("sum sync use:lane send:2", "sum sync", "use:lane listen:0 wait:load_batch", first=LANES)
    expect_hang(job, "missing", [2])


def test_nor_does_it_pass_the_blame_on_to_the_rank_that_it_listens_to(story):
    job = story("wait:never", "sum sync", "use:lane listen:0 wait:load_batch", first=LANES)
    expect_hang(job, "missing", [0, 2])


def test_a_receive_of_the_thread_that_is_needed_still_makes_a_deadlock(story):
    job = story("sum sync use:lane send:1", "use:lane recv:0 sync", first=LANES)
    expect_hang(job, "deadlock", [0, 1])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_the_loader_process_that_is_stuck_is_shown(torch_story, start):
    job = torch_story("wait:go sum", f"load:{start}", first="nccl")
    job.wait_until((job.folder / "shard").exists, "the loader")
    job.release("go", 0)
    expect_hang(job, "missing", [1])
    [stuck, others] = job.analyze()["culprit_details"][0]["children"]
    assert "blocked in openat(), at with_peers.py" in stuck
    assert stuck.endswith("in read_shard")
    assert others in ("other children: 1, of which 1 idle", "other children: 2, of which 2 idle")
    assert stuck in report_text(job)


def test_a_cycle_runs_through_groups_that_are_still_connecting(story):
    job = story(
        "group send:1 send:2 send:3 end_group sync",
        "recv:0 sync send:2",
        "group recv:0 recv:1 end_group sync",
        "recv:0 sync",
    )
    expect_hang(job, "deadlock", [0, 1, 2])
    chain = job.analyze()["chain"]
    assert [(link["ranks"], link["waiting_for"], link["operation"]["call"]) for link in chain] == [
        ([0], [2], "Send"),
        ([2], [1], "Recv"),
        ([1], [0], "Recv"),
    ]
    assert report_text(job).count("still connecting to its peers") == 2


def test_a_peer_of_a_group_that_is_connecting_waits_for_the_rank_that_has_not_come(story):
    job = story("group send:1 send:2 end_group sync", "recv:0 sync", "wait:never")
    expect_hang(job, "missing", [2])
    assert job.analyze()["summary"].startswith("rank 2 has not called Recv #1 from peer 0")


def test_a_destroy_that_waits_for_graphs_says_where_they_were_captured(story):
    steps = "begin_capture sum replay_capture sync destroy"
    job = story(steps, steps, env={"SIM_DESTROY_HANGS": "1"})
    expect_hang(job, "unknown", [])
    text = report_text(job)
    assert "CommDestroy is stuck on a communicator that CUDA graphs use" in text
    assert "graphs     AllReduce captured at" in text
