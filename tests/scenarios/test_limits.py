"""Past a limit the job runs on, each process warns once, and the report says so."""

import pytest

from scenarios.checks import expect_one_warning_per_rank

PATIENT = {"HANGTRACE_TIMEOUT": "4"}


def limits(job):
    return {limit["name"]: limit["ranks"] for limit in job.analyze()["limits"]}


@pytest.mark.parametrize(
    ("make", "nonblocking"),
    [("join:extra", ""), ("join:extra", "1"), ("split:child", ""), ("join:extra split:child", "")],
)
def test_a_hang_past_the_table_of_communicators_is_unknown(story, make, nonblocking):
    first = f"join:world solos:1030 {make} sum sync wait:start "
    env = {**PATIENT, "JOB_NONBLOCKING": nonblocking}
    job = story("sum sync wait:end", "wait:late sum sync wait:end", first=first, env=env)
    assert job.wait_for_reports() == ["unknown"]
    assert "on ranks 0-1, the table of 1024 communicators is full" in job.live_text()
    assert "kit.cc" in job.analyze()["operation"]["call_site"]
    assert limits(job) == {"communicators": [0, 1]}
    job.release("late", 1)
    assert job.wait_for_reports(2) == ["unknown", "recovered"]
    job.release("end")
    expect_one_warning_per_rank(job.finish(), "1024 communicators")


def test_a_rank_that_waits_past_the_table_is_not_blamed(story):
    first = "join:world solos:1030 join:extra sum sync wait:start "
    job = story("sum sync use:world sum", "use:world sum sync", first=first, env=PATIENT)
    assert job.wait_for_reports() == ["unknown"]


def test_two_creations_in_progress_past_the_table_raise_no_alarm(story):
    job = story("solos:1030 two_at_once", env={"JOB_NONBLOCKING": "1", "SIM_LAUNCH_DELAY_MS": "20"})
    assert job.finish().reports() == []


def test_splits_past_the_table_warn_too(story):
    job = story("solos:1020 split:a split:b split:c split:d sum sync", env=PATIENT).finish()
    expect_one_warning_per_rank(job, "1024 communicators")


def test_graphs_past_their_channels_warn(story):
    job = story("captured_solos:200", env=PATIENT).finish()
    expect_one_warning_per_rank(job, "512 channels")
    assert limits(job) == {"graph-channels": [0]}


def test_streams_past_their_marks_warn_and_the_culprit_is_still_named(story):
    job = story("sums_on_streams:70 wait:never", "wait:never")
    assert job.wait_for_reports() == ["missing"]
    assert limits(job) == {"streams": [0]}
    assert [len(rank.warnings()) for rank in job.ranks] == [1, 0]


def test_a_gpu_past_those_with_marks_warns(story):
    job = story("solo:15 solo:16 solo:16").finish()
    expect_one_warning_per_rank(job, "first 16")
    assert list(limits(job)) == ["gpus"]
