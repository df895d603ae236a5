"""Jobs on nodes that share only a store. Each node has two ranks."""

import contextlib
import signal
import time
from collections.abc import Mapping

import pytest

from scenarios.checks import expect_live_culprits, let_timeouts_pass
from scenarios.harness import REPORT
from scenarios.nodes import Cluster, faketime_library, strike, why_not

pytestmark = pytest.mark.skipif(bool(why_not()), reason=why_not())

HOUR = 3600
WAITS, IS_LATE = "sum sync wait:end", "wait:late sum sync wait:end"


@pytest.fixture
def cluster(tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as made:
        yield made


@pytest.fixture
def on_nodes(cluster, story, build):
    """Takes six ranks' steps. The second node's clocks are an hour ahead, and the third's date is behind."""

    def start(*steps, env: Mapping = {}, store=True, **options):
        launcher_of = {}
        for number, (ahead, date) in enumerate([(0, 0), (HOUR, HOUR), (2 * HOUR, -HOUR)]):
            preload = f"LD_PRELOAD={build.shim}:{faketime_library()}"
            clocks = [f"FAKETIME={date:+}", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
            launcher = [*cluster.add_node(ahead).enter, "env", preload, *clocks]
            launcher_of.update({2 * number: launcher, 2 * number + 1: launcher})
        shared = {"HANGTRACE_DIR": str(cluster.dumps), "HANGTRACE_STORE": cluster.store.url if store else ""}
        job = story(
            *steps, env={**shared, **env}, preload=False, launcher_of=launcher_of, start=False, **options
        )
        job.wait_at("start")
        # So that the reporter has seen everyone.
        let_timeouts_pass(1)
        return job

    return start


def with_late(*late: int) -> list[str]:
    return [IS_LATE if rank in late else WAITS for rank in range(6)]


def expect_in_store(job, cluster, verdict: str, culprits: list[int], heard: int = 6) -> dict:
    """Asks from a machine that has no rank."""
    report = job.analyze(cluster.store.url, launcher=cluster.switch.enter)
    assert (report["verdict"], report["culprits"], report["ranks_heard"]) == (verdict, culprits, heard)
    return report


def test_a_late_rank_is_named_although_the_clocks_are_hours_apart(on_nodes, cluster):
    job = on_nodes(*with_late(3))
    clocks = [float(node.run("python3 -c 'import time; print(time.monotonic())'")) for node in cluster.nodes]
    assert [round((clock - clocks[0]) / HOUR) for clock in clocks] == [0, 1, 2]
    assert job.reports() == []
    assert job.start().wait_for_verdicts() == ["missing"]
    expect_live_culprits(job, [3])
    report = expect_in_store(job, cluster, "missing", [3])
    assert report["culprit_details"][0]["host"] == "node1"
    assert round((report["started"] - time.time()) / HOUR) == -1
    job.release("late", 3)
    assert job.wait_for_reports(2) == ["missing", "recovered"]
    job.release("end")
    assert expect_in_store(job.finish(), cluster, "healthy", [])["ended"]
    assert [rank.warnings() for rank in job.ranks] == [[]] * 6


@pytest.mark.parametrize("node", [0, 2], ids=["the reporter's", "another"])
def test_the_ranks_of_a_node_that_is_cut_off_are_unresponsive(on_nodes, cluster, node):
    ranks = [2 * node, 2 * node + 1]
    job = on_nodes(*with_late(*ranks))
    cluster.plug(node, False)
    assert job.start().wait_for_verdicts() == ["unresponsive"]
    expect_live_culprits(job, ranks)
    expect_in_store(job, cluster, "unresponsive", ranks)
    cluster.plug(node, True)
    job.release("late", *ranks)
    job.wait_until(lambda: "hangtrace: recovered:" in job.live_text(), "the recovery")
    let_timeouts_pass(2)
    # Two ranks may have printed them, and then their order is lost.
    assert sorted(set(words := REPORT.findall(job.live_text())) - {"stuck"}) == ["recovered", "unresponsive"]
    assert words.count("recovered") == words.count("unresponsive") == 1
    expect_in_store(job, cluster, "healthy", [])


@pytest.mark.parametrize("node", [0, 2], ids=["the reporter's", "another"])
def test_a_node_that_works_on_without_the_store_is_not_blamed(on_nodes, cluster, tmp_path, node):
    job = on_nodes(*("wait:work sum sync sum sync sum sync " + steps for steps in with_late(3)))
    cluster.plug(node, False)
    job.start()
    let_timeouts_pass(5)
    assert job.verdicts() == []
    job.release("work")
    assert job.wait_for_verdicts() == ["missing"]
    expect_live_culprits(job, [3])
    expect_in_store(job, cluster, "missing", [3], heard=4)
    job.wait_until(lambda: job.reports().count("stuck") == 2, "a line from each rank of that node")
    let_timeouts_pass(2)
    report = job.analyze(cluster.gather(tmp_path / "gathered"))
    assert (report["verdict"], report["culprits"], report["ranks_heard"]) == ("missing", [3], 6)


def test_the_reporters_neighbour_tells_of_its_death(on_nodes, cluster):
    job = on_nodes(*with_late())
    strike(job, signal.SIGKILL, 0)
    job.release("start", *job.others(0))
    assert job.wait_for_verdicts() == ["dead"]
    expect_live_culprits(job, [0])
    expect_in_store(job, cluster, "dead", [0])


def test_another_node_reports_when_the_reporters_is_lost(on_nodes, cluster):
    job = on_nodes(*with_late())
    cluster.plug(0, False)
    strike(job, signal.SIGKILL, 0, 1)
    job.release("start", 2, 3, 4, 5)
    assert job.wait_for_verdicts() == ["unresponsive"]
    assert "hangtrace: unresponsive: ranks 0-1" in job.ranks[2].stderr()
    expect_in_store(job, cluster, "unresponsive", [0, 1])


def test_a_rank_that_is_frozen_on_another_node_is_unresponsive(on_nodes, cluster):
    job = on_nodes(*with_late())
    strike(job, signal.SIGSTOP, 4)
    job.release("start", *job.others(4))
    assert job.wait_for_verdicts() == ["unresponsive"]
    expect_in_store(job, cluster, "unresponsive", [4])


@pytest.mark.parametrize("saved", [False, True], ids=["empty", "with old heartbeats"])
def test_reports_resume_when_the_store_has_restarted(on_nodes, cluster, saved):
    job = on_nodes(*with_late(3))
    if saved:
        cluster.store.command("SAVE")
    cluster.store.close()
    job.start().wait_until(lambda: job.reports().count("stuck") >= 5, "a line from each stuck rank")
    cluster.store.start()
    assert job.wait_for_verdicts() == ["missing"]
    expect_live_culprits(job, [3])
    expect_in_store(job, cluster, "missing", [3])
    # Another restart, in the middle of the episode, brings no second report.
    cluster.store.close()
    cluster.store.start()
    let_timeouts_pass(3)
    job.release("late", 3)
    assert job.wait_for_verdicts(2) == ["missing", "recovered"]
    assert [len(rank.warnings()) for rank in job.ranks] == [1] * 6


def test_a_job_that_recovered_during_an_outage_is_not_ended_on_old_heartbeats(on_nodes, cluster, tmp_path):
    hook = tmp_path / "hook"
    hook.write_text(f"#!/bin/sh\nuntil [ -e '{tmp_path}/done' ]; do sleep 0.1; done\n")
    hook.chmod(0o700)
    job = on_nodes(*with_late(3), env={"HANGTRACE_ON_HANG": "abort", "HANGTRACE_HOOK": str(hook)}).start()
    job.wait_for_verdicts()
    cluster.store.command("SAVE")
    cluster.store.close()
    job.release("late", 3)
    job.wait_at("end")
    (tmp_path / "done").touch()
    # The last node is back later than the others.
    cluster.plug(2, False)
    let_timeouts_pass(1)
    cluster.store.start()
    let_timeouts_pass(4)
    cluster.plug(2, True)
    assert job.wait_for_verdicts(2) == ["missing", "recovered"]
    job.release("end")
    job.finish()


def test_abort_ends_every_rank_on_every_node(on_nodes, cluster):
    job = on_nodes(*with_late(3), env={"HANGTRACE_ON_HANG": "abort"}).start()
    assert job.wait_for_exits() == [75] * 6
    assert job.reports() == ["missing", "abort"]
    assert expect_in_store(job, cluster, "missing", [3])["ended"]


def test_nodes_that_share_nothing_leave_lines_and_dumps_that_give_the_verdict(on_nodes, cluster, tmp_path):
    job = on_nodes(*with_late(2, 3), store=False).start()
    job.wait_until(lambda: job.reports().count("stuck") >= 4, "a line from each stuck rank")
    job.wait_until(lambda: job.verdicts().count("unknown") == 2, "a report from each node that is stuck")
    let_timeouts_pass(2)
    assert job.verdicts() == ["unknown", "unknown"]
    (tmp_path / "job.log").write_text(job.transcript())
    for where in (tmp_path / "job.log", cluster.gather(tmp_path / "gathered")):
        report = job.analyze(where)
        assert (report["verdict"], report["culprits"]) == ("missing", [2, 3])
    assert all(culprit["threads"] for culprit in report["culprit_details"])
