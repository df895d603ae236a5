"""Ranks that disagree are reported whether or not they hang, and legal differences are not."""

import time

import pytest

from scenarios.checks import (
    expect_hang,
    expect_healthy_end,
    expect_live_culprits,
    expect_no_alarm,
    expect_verdict,
)

SMALL_RING = {"HANGTRACE_ENTRIES": "64"}


def sides(job, field: str) -> dict:
    """The ranks on each side of the mismatch, by that side's value of the field."""
    return {side["operation"][field]: side["ranks"] for side in job.analyze()["mismatch"]["sides"]}


def expect_the_wrong_type_at_1237(job, culprit: int) -> None:
    assert job.reports() == ["mismatch"]
    expect_live_culprits(job, [culprit])
    for words in ("#1237", "x float32", "x int32"):
        assert words in job.live_text()
    expect_verdict(job, "mismatch", [culprit])
    assert sides(job, "type") == {"float32": job.others(culprit), "int32": [culprit]}
    assert list(sides(job, "position")) == [1237]


@pytest.mark.parametrize(
    ("difference", "field", "usual", "odd", "finishes"),
    [
        ("operation", "call", "Reduce", "AllReduce", False),
        ("count", "count", 64, 32, False),
        ("count", "count", 64, 32, True),
        ("width", "type", "float32", "float16", False),
        ("type", "type", "float32", "int32", True),
        ("root", "root", 0, 1, True),
        ("reduction", "reduction", "sum", "max", True),
    ],
)
def test_the_minority_is_named_beside_the_majority(launch, difference, field, usual, odd, finishes):
    env = {"JOB_DIFFERENCE": difference, "SIM_IGNORE_SIZES": str(int(finishes))}
    job = launch("odd_collective", culprit=1, env=env).start()
    if finishes:
        job.wait_at("end")
    expect_hang(job, "mismatch", [1])
    assert sides(job, field) == {usual: [0, 2], odd: [1]}
    assert list(sides(job, "position")) == [5]
    assert f"on the {'type' if difference == 'width' else difference} " in job.live_text()
    assert finishes or "the data is wrong" not in job.live_text()


def test_a_finished_mismatch_outlives_a_clean_end(launch):
    job = launch("odd_collective", culprit=0, env={"JOB_DIFFERENCE": "reduction"}).start()
    job.release("end")
    job.finish()
    assert job.reports() == ["mismatch"]
    expect_verdict(job, "mismatch", [0])
    assert job.analyze()["mismatch"]["finished"]


@pytest.mark.parametrize(
    "env",
    [{}, {"SIM_EAGER_SENDS": "1"}, {"SIM_IGNORE_SIZES": "1"}],
    ids=["both hang", "one hangs", "both finish"],
)
def test_a_send_and_its_receive_of_another_size_are_both_named(launch, env):
    job = launch("odd_receive", env=env).start()
    expect_hang(job, "mismatch", [0, 1])
    assert sides(job, "call") == {"Send": [0], "Recv": [1]}
    assert sides(job, "count") == {64: [0], 32: [1]}
    assert list(sides(job, "position")) == [3]


def test_order_inside_a_group_counts(launch):
    expect_hang(launch("swapped_in_a_group", culprit=2).start(), "mismatch", [2])


def test_a_call_left_out_is_named(launch):
    job = launch("broadcast_left_out", culprit=1).start()
    expect_hang(job, "mismatch", [1])
    skipped = job.analyze()["skipped_call"]
    assert (skipped["rank"], skipped["operation"]["position"]) == (1, 6)
    assert "rank 1 seems to have skipped Broadcast #6" in job.live_text()


@pytest.mark.parametrize("timeout", [1, 16])
def test_one_wrong_type_is_pinpointed_in_a_job_that_runs_on(launch, timeout):
    job = launch("full_speed", culprit=2, env={**SMALL_RING, "HANGTRACE_TIMEOUT": str(timeout)}).start()
    job.wait_until(lambda: "finished 2000\n" in job.ranks[0].stdout(), "a dozen turns of the ring")
    began = time.monotonic()
    job.wait_for_reports()
    # A loaded machine can take a second over anything.
    assert time.monotonic() - began < max(timeout, 10)
    progress = job.ranks[0].stdout()
    job.wait_until(lambda: job.ranks[0].stdout().count("\n") > progress.count("\n") + 2, "more progress")
    expect_the_wrong_type_at_1237(job, 2)
    job.kill()
    expect_the_wrong_type_at_1237(job, 2)


@pytest.mark.parametrize("last", [1237, 5000])
def test_one_wrong_type_is_pinpointed_in_a_job_that_ends_at_once(launch, last):
    env = {**SMALL_RING, "HANGTRACE_TIMEOUT": "10m", "JOB_LAST": str(last)}
    expect_the_wrong_type_at_1237(launch("full_speed", culprit=1, env=env).start().finish(), 1)


def test_the_same_job_with_no_culprit_is_healthy(launch):
    expect_healthy_end(launch("full_speed", env={**SMALL_RING, "JOB_LAST": "5000"}).start())


@pytest.mark.parametrize(
    "difference",
    [
        "user_defined_reductions",
        "equal_bytes",
        "old_name_of_broadcast",
        "empty_collective",
        "rejected_calls",
        "simulated_group",
    ],
)
def test_a_legal_difference_raises_no_alarm(launch, difference):
    expect_no_alarm(launch("legal_difference", culprit=1, env={"JOB_DIFFERENCE": difference}).start())


def expect_stacks(job):
    [culprit] = job.analyze()["culprit_details"]
    assert culprit["threads"]
    assert job.analyze()["operation"]["call_site"]
    assert "cuStreamSynchronize" in job.build.hangtrace("analyze", "--stacks", job.dumps).stdout
    assert "cuStreamSynchronize" in job.build.hangtrace("show", "--rank", "1", job.dumps).stdout


def test_a_mismatch_that_hangs_keeps_its_stacks_past_the_timeout(launch):
    job = launch("different_operation", culprit=1, env={"HANGTRACE_TIMEOUT": "4"}).start()
    assert job.wait_for_reports() == ["mismatch"]
    early = {file: file.read_bytes() for file in job.dumps.glob("*.hang")}
    job.wait_until(lambda: (job.analyze(job.latest_hang_file())["waited_seconds"] or 0) >= 4, "fresh dumps")
    expect_stacks(job)
    job.kill()
    assert job.reports() == ["mismatch"]
    expect_stacks(job)
    # As where the job was killed before it had saved them.
    job.latest_hang_file().unlink()
    for file, dump in early.items():
        file.write_bytes(dump)
    expect_stacks(job)


def test_a_hang_with_no_culprit_after_a_mismatch_that_finished_gets_a_report(story):
    job = story(*(f"{first} sync wait:next stop_network sum sync" for first in ("sum", "sum:int", "sum")))
    assert job.wait_for_reports() == ["mismatch"]
    assert "waited" not in job.live_text()
    job.release("next")
    assert job.wait_for_reports(2) == ["mismatch", "mismatch"]
    assert "AllReduce #3" in job.live_text()
