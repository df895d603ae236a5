"""Jobs on two nodes that end before the timeout: they give up, are killed, or lose a rank."""

import time
from signal import SIGABRT, SIGKILL, SIGSEGV, SIGSTOP, SIGTERM

import pytest

from scenarios.nodes import blame, strike, why_not

pytestmark = pytest.mark.skipif(bool(why_not()), reason=why_not())

TIMEOUT = 8
EIGHTH = TIMEOUT / 8
WAITER = "sum sync wait:end"
LATE = "wait:load_batch sum sync wait:end"


def names_the_line(report: dict) -> bool:
    return any("blocked in read()" in thread for thread in report["culprit_details"][0]["threads"])


def after_the_heartbeats_have_stopped(nodes, job) -> dict:
    job.wait_for_exits()
    time.sleep(TIMEOUT / 2 + 0.5)
    return nodes.from_a_login_node(job)


@pytest.mark.parametrize("signal", [SIGKILL, SIGTERM])
def test_a_job_that_is_cancelled_while_stuck_gets_its_verdict_and_stacks(nodes, signal):
    job = nodes.tell(WAITER, WAITER, WAITER, LATE, timeout=TIMEOUT)
    time.sleep(3 * EIGHTH)
    if signal == SIGKILL:
        # On a busy machine the kills would lie far enough apart for the first to be named.
        strike(job, SIGSTOP, 0, 1, 2, 3)
    strike(job, signal, 0, 1, 2, 3)
    report = after_the_heartbeats_have_stopped(nodes, job)
    assert (blame(report), report["before_timeout"]) == (("missing", [3]), "killed")
    assert names_the_line(report)


def test_a_job_that_is_preempted_while_it_trains_is_healthy(nodes):
    job = nodes.start("full_speed", 4, TIMEOUT)
    time.sleep(2 * EIGHTH)
    strike(job, SIGTERM, 0, 1, 2, 3)
    assert blame(after_the_heartbeats_have_stopped(nodes, job)) == ("healthy", [])
    assert job.verdicts() == []


@pytest.mark.parametrize(("stay", "expected"), [(2, ("healthy", [])), (5, ("missing", [3]))])
def test_a_checkpoint_counts_only_once_it_is_longer_than_the_earlier_ones(nodes, stay, expected):
    job = nodes.tell(*["sum sync " * 3] * 3, "wait:save sum sync " * 3, timeout=TIMEOUT)
    for _ in range(2):
        time.sleep(3.2 * EIGHTH)
        job.release("save", 3)
    time.sleep(stay * EIGHTH)
    strike(job, SIGTERM, 0, 1, 2, 3)
    assert blame(after_the_heartbeats_have_stopped(nodes, job)) == expected


@pytest.mark.parametrize("timeout", [TIMEOUT, 60])
def test_a_framework_that_times_out_and_crashes_is_not_the_culprit(nodes, timeout):
    job = nodes.tell(WAITER, WAITER, WAITER, LATE, timeout=timeout)
    time.sleep(2.5 if timeout == TIMEOUT else 5.5)
    strike(job, SIGABRT, 0, 2)
    time.sleep(0.3)
    strike(job, SIGTERM, 1, 3)
    job.wait_for_exits()
    report = nodes.from_a_login_node(job)
    assert (blame(report), report["before_timeout"]) == (("missing", [3]), "given-up")
    assert names_the_line(report)
    assert set(job.verdicts()) <= {"missing"}


def test_an_abort_is_reported_at_once_and_a_restart_is_healthy_again(nodes):
    again = " wait:again join:again sum sync wait:end"
    job = nodes.tell(*["sum wait:give_up abort" + again] * 3, "wait:late abort" + again, timeout=60)
    time.sleep(1.5)
    job.release("give_up", 0, 1, 2)
    gave_up = time.monotonic()
    assert job.wait_for_verdicts() == ["missing"]
    assert time.monotonic() - gave_up < 20
    assert "timeout    of 60 s had not passed: the job gave the wait up" in job.live_text()
    report = nodes.from_a_login_node(job)
    assert blame(report) == ("missing", [3])
    assert names_the_line(report)
    job.release("late", 3)
    job.release("again")
    job.release("end")
    report = nodes.from_a_login_node(job.finish())
    assert blame(report) == ("healthy", [])
    assert (blame(report["earlier"]), report["gave_up_earlier"]) == (("missing", [3]), [0, 1, 2])


@pytest.mark.parametrize("rest", [SIGTERM, SIGKILL])
def test_the_first_death_is_named_although_the_launcher_ends_the_rest_at_once(nodes, rest):
    job = nodes.tell(WAITER, WAITER, WAITER, LATE, timeout=60)
    time.sleep(1)
    strike(job, SIGKILL, 3)
    time.sleep(0.1)
    strike(job, rest, 0, 1, 2)
    job.wait_for_exits()
    gathered = nodes.cluster.gather_live_files(job.folder / "live")
    assert blame(job.analyze(gathered)) == ("dead", [3])


def test_a_death_is_told_while_its_witness_is_saving_its_stacks(nodes):
    job = nodes.tell(WAITER, WAITER, WAITER, LATE, timeout=2 * TIMEOUT)
    nodes.cluster.nodes[1].run("touch /dev/shm/hangtrace-$(id -u).stalled")
    time.sleep(3 * EIGHTH)
    strike(job, SIGSEGV, 3)
    time.sleep(0.3)
    strike(job, SIGTERM, 2)
    assert job.wait_for_verdicts() == ["dead"]
    assert blame(nodes.from_a_login_node(job)) == ("dead", [3])


def test_a_job_is_asked_from_a_login_node(nodes):
    job = nodes.tell(WAITER, WAITER, WAITER, LATE, timeout=2 * TIMEOUT)
    time.sleep(3 * EIGHTH)
    began = time.monotonic()
    report = job.analyze(nodes.where, nodes.cluster.switch.enter, verb="dump")
    assert time.monotonic() - began < 2 * TIMEOUT / 4
    assert (blame(report), report["before_timeout"], report["unanswered"]) == (("missing", [3]), "asked", [])
    assert names_the_line(report)
    job.release("load_batch", 3)
    job.release("end")
    job.finish()
    assert (job.reports(), nodes.hook_calls()) == ([], [])


def test_a_node_that_does_not_answer_is_listed(nodes):
    job = nodes.tell(WAITER, WAITER, WAITER, WAITER, timeout=2 * TIMEOUT)
    strike(job, SIGSTOP, 2, 3)
    began = time.monotonic()
    report = job.analyze(nodes.where, nodes.cluster.switch.enter, verb="dump")
    assert time.monotonic() - began < 2 * TIMEOUT / 4
    assert report["unanswered"] == [2, 3]
