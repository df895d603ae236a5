"""Ranks that have reached operations of two communicators. The simulation runs a group as NCCL 2.25 does."""

import pytest

from scenarios.checks import expect_hang

FIRST = "join:a sum sync join:b sum sync wait:start "
AB, BA = "use:a sum use:b sum", "use:b sum use:a sum"


@pytest.mark.parametrize(
    ("version", "verdict", "culprits"), [("22501", "deadlock", [0, 1, 2]), ("22602", "unknown", [])]
)
def test_opposite_order_in_a_group_is_not_the_network(story, version, verdict, culprits):
    steps = [f"group {order} end_group sync" for order in (AB, BA, AB)]
    job = story(*steps, first=FIRST, env={"SIM_NCCL_VERSION": version})
    expect_hang(job, verdict, culprits)
    assert "order      ranks 0, 2: first AllReduce #2" in job.live_text()
    assert "rank 1: first AllReduce #2" in job.live_text()


@pytest.mark.parametrize(("other", "verdict"), [(BA, "unknown"), (AB, "transport")], ids=["opposite", "same"])
def test_on_two_streams_only_the_same_order_points_at_the_network(story, other, verdict):
    steps = [f"stop_network {order.replace('sum', 'new_stream sum')} sync" for order in (AB, other)]
    expect_hang(story(*steps, first=FIRST), verdict, [])


def test_a_group_in_the_same_order_that_is_stuck_is_transport(story):
    steps = f"stop_network group {AB} end_group sync"
    expect_hang(story(steps, steps, first=FIRST, env={"SIM_NCCL_VERSION": "22501"}), "transport", [])


def test_opposite_order_in_a_replayed_group_is_unknown(story):
    steps = [f"begin_capture group {order} end_group replay_capture sync" for order in (AB, BA)]
    expect_hang(story(*steps, first=FIRST, env={"SIM_NCCL_VERSION": "22501"}), "unknown", [])
