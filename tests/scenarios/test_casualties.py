"""Ranks that die, freeze, exit or fail, and what the job and its launcher do next."""

import time
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

import pytest

from scenarios.checks import expect_hang, expect_healthy_end, expect_verdict, let_timeouts_pass
from scenarios.harness import REPORT

victims = pytest.mark.parametrize("victim", [0, 2], ids=["the reporter", "another rank"])


def strike_before_the_request(job, number, victim: int) -> None:
    job.wait_at("request")
    job.send(number, victim)
    job.release("request", *job.others(victim))


def let_it_run(job) -> None:
    lines = job.ranks[0].stdout().count("\n")
    job.wait_until(lambda: job.ranks[0].stdout().count("\n") > lines + 1, "progress")


@victims
@pytest.mark.parametrize(("number", "verdict"), [(SIGKILL, "dead"), (SIGSTOP, "unresponsive")])
def test_a_rank_that_is_struck_while_idle_is_named(launch, victim, number, verdict):
    job = launch("idle").start()
    strike_before_the_request(job, number, victim)
    expect_hang(job, verdict, [victim])


@victims
@pytest.mark.parametrize(("number", "verdict"), [(SIGKILL, "dead"), (SIGSTOP, "unresponsive")])
def test_a_rank_that_is_struck_at_full_speed_is_named(launch, victim, number, verdict):
    job = launch("full_speed").start()
    let_it_run(job)
    job.send(number, victim)
    expect_hang(job, verdict, [victim])


@victims
@pytest.mark.parametrize("number", [SIGKILL, SIGSTOP])
def test_a_silent_rank_that_cannot_be_checked_is_unresponsive(launch, victim, number):
    job = launch("idle", apart=True).start()
    job.wait_at("request")
    let_timeouts_pass(1)
    job.remove_live_files()
    strike_before_the_request(job, number, victim)
    expect_hang(job, "unresponsive", [victim])


def test_a_culprit_whose_heartbeat_is_late_at_the_timeout_is_not_called_alive(story):
    job = story("sum sync", "wait:end", env={"HANGTRACE_TIMEOUT": "4"}, apart=True)
    job.remove_live_files()
    time.sleep(2.5)
    job.send(SIGSTOP, 1)
    assert job.wait_for_verdicts() == ["unresponsive"]


@victims
def test_a_frozen_rank_that_thaws_ends_the_episode(launch, victim):
    job = launch("full_speed").start()
    # By then the reporter has heard all ranks, so they do not speak for themselves.
    let_timeouts_pass(1)
    let_it_run(job)
    job.send(SIGSTOP, victim)
    assert job.wait_for_reports() == ["unresponsive"]
    job.send(SIGCONT, victim)
    job.wait_until(lambda: "hangtrace: recovered:" in job.live_text(), "the recovery")
    let_timeouts_pass(1.5)
    # Two ranks may have printed them, and then their order is lost.
    assert sorted(REPORT.findall(job.live_text())) == ["recovered", "unresponsive"]
    expect_verdict(job, "healthy", [])


@victims
@pytest.mark.parametrize("how", ["return", "destroy", "error"])
def test_a_rank_that_exits_early_is_missing(launch, victim, how):
    job = launch("early_exit", culprit=victim, env={"JOB_EXIT": how})
    job.ranks[victim].may_fail = True
    expect_hang(job.start(), "missing", [victim])
    assert f"exited with status {int(how == 'error')}" in job.live_text()


@victims
@pytest.mark.parametrize("timeout", ["1", "10m"])
def test_ranks_that_the_launcher_kills_next_are_not_blamed(launch, victim, timeout):
    job = launch("full_speed", env={"HANGTRACE_TIMEOUT": timeout}).start()
    let_it_run(job)
    job.send(SIGKILL, victim)
    time.sleep(1)
    job.send(SIGTERM, *job.others(victim))
    job.kill()
    assert job.reports() in ([], ["dead"])
    expect_verdict(job, "dead", [victim])


@victims
def test_waiters_that_abort_and_exit_leave_the_verdict_standing(launch, victim):
    job = launch("waiters_give_up", culprit=victim).start()
    job.wait_for_reports()
    job.fail_at("give_up", *job.others(victim))
    let_timeouts_pass(1)
    expect_hang(job, "missing", [victim])


def test_a_waiter_that_is_killed_after_the_report_is_not_blamed(launch):
    job = launch("late_rank", culprit=2).start()
    job.wait_for_reports()
    job.send(SIGKILL, 0)
    let_timeouts_pass(2)
    expect_hang(job, "missing", [2])


@victims
def test_errors_that_a_death_causes_point_at_the_dead_rank(launch, victim):
    job = launch("error_after_a_death").start()
    strike_before_the_request(job, SIGKILL, victim)
    job.wait_for_reports()
    job.fail_at("give_up", *job.others(victim))
    expect_hang(job, "dead", [victim])
    assert "ncclRemoteError" in job.build.hangtrace("analyze", job.dumps).stdout


def test_a_death_is_found_although_the_others_exit_on_their_errors_at_once(launch):
    job = launch("error_after_a_death", env={"HANGTRACE_TIMEOUT": "10m"}).start()
    strike_before_the_request(job, SIGKILL, 1)
    job.fail_at("give_up", 0, 2)
    expect_hang(job, "dead", [1])


@pytest.mark.parametrize("gives_up", [False, True], ids=["waiting on", "exiting"])
def test_errors_with_no_casualty_are_transport(launch, gives_up):
    job = launch("error_in_the_network", env={"HANGTRACE_TIMEOUT": "10m" if gives_up else "4"}).start()
    job.release("error")
    if gives_up:
        job.fail_at("give_up")
    expect_hang(job, "transport", [])
    assert "ncclRemoteError on ranks 0-2" in job.live_text()


def test_an_asynchronous_invalid_usage_is_a_failure(launch):
    job = launch("error_in_the_network", env={"HANGTRACE_TIMEOUT": "10m", "JOB_ERROR": "usage"}).start()
    job.release("error")
    job.fail_at("give_up")
    expect_hang(job, "transport", [])
    assert "ncclInvalidUsage on ranks 0-2" in job.live_text()


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("exits", [False, True], ids=["staying", "exiting"])
def test_a_gpu_fault_is_a_device_stall(launch, when, exits):
    job = launch("gpu_fault", culprit=1, env={"JOB_FAULT": when}).start()
    if exits:
        job.fail_at("synchronize", 1)
    assert job.wait_for_reports() == ["device-stall"]
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in job.live_text()
    expect_verdict(job, "device-stall", [1])
    let_timeouts_pass(1.5)
    job.kill()
    assert job.reports() == ["device-stall"]
    expect_verdict(job, "device-stall", [1])


@pytest.mark.parametrize("code", ["226", "721", "810", "911"])
def test_so_is_every_other_error_that_ends_a_context(launch, code):
    job = launch("gpu_fault", culprit=1, env={"JOB_FAULT": "after", "SIM_FAULT": code}).start()
    assert job.wait_for_reports() == ["device-stall"]
    assert job.analyze()["summary"].startswith("the GPU of rank 1 has faulted")


def test_a_job_that_is_stopped_and_continued_raises_no_alarm(launch):
    job = launch("full_speed").start()
    let_it_run(job)
    job.send(SIGSTOP)
    let_timeouts_pass(3)
    job.send(SIGCONT)
    let_it_run(job)
    let_timeouts_pass(2)
    assert job.reports() == []
    expect_verdict(job, "healthy", [])


def test_a_healthy_job_that_is_killed_whole_is_healthy(launch):
    job = launch("full_speed").start()
    let_it_run(job)
    job.kill()
    assert job.reports() == []
    expect_verdict(job, "healthy", [])


def test_a_frozen_rank_that_nobody_needs_raises_no_alarm(launch):
    job = launch("idle").start()
    job.wait_at("request")
    job.send(SIGSTOP, 0)
    let_timeouts_pass(3)
    job.send(SIGCONT, 0)
    job.release("request")
    expect_healthy_end(job)
