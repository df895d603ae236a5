"""`hangtrace stragglers` on simulated jobs. tests/unit/stragglers_test.cc has the finer cases."""

import json
import re
import signal

import pytest

from scenarios.harness import Job
from scenarios.pacing import paced
from scenarios.synthetic import synth

ROUNDS = 24
# A busy machine delays ranks too, though not by this many milliseconds time after time.
THRESHOLD = ("--threshold", "40")
SLOW = "sleep:100 "


def run(launch, *steps: str, marks: str = "all", **env: str) -> Job:
    """The job is left waiting at its end."""
    settings = {"JOB_ROUNDS": str(ROUNDS), "HANGTRACE_MARKS": marks, "HANGTRACE_TIMEOUT": "20", **env}
    job = paced(launch, *steps, env=settings)
    job.wait_at("end")
    return job


def end(job: Job) -> Job:
    job.release("end")
    job.finish().remove_live_files()
    return job


def stragglers(job: Job, where=None) -> dict:
    done = job.build.hangtrace("stragglers", "--json", *THRESHOLD, where or job.dumps)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def notes(found: dict) -> dict[str, str]:
    return {note["code"]: note["text"] for note in found["notes"]}


@pytest.mark.parametrize("marks", ["all", "auto"])
def test_a_slow_rank_is_named_while_the_job_runs_and_after(launch, marks):
    step = "gather sum sync"
    job = run(launch, step, SLOW + step, step, marks=marks)
    job.wait_until(lambda: job.analyze()["ranks_heard"] == 3, "heartbeats")
    for found in stragglers(job), stragglers(end(job)):
        assert (found["pattern"], found["stragglers"]) == ("same-rank", [1])
        rank = found["ranks"][0]
        assert ROUNDS / 2 < rank["late"] <= rank["compared"]
        assert rank["median_seconds"] == pytest.approx(0.1, rel=0.4)
        assert rank["sites"][0]["call"] == "AllGather"
        assert rank["sites"][0]["call_site"].startswith("paced.cc:")
    [gather] = [row for row in found["bandwidth"] if row["call"] == "AllGather"]
    assert gather["bytes"] == 3 * 64 * 4
    assert gather["median_seconds"] < 0.05
    text = job.build.hangtrace("stragglers", *THRESHOLD, job.dumps).stdout
    assert text.startswith("same-rank: rank 1 was late for ")
    assert re.search(r"^ +1 .* AllGather +\w{4} +paced\.cc:", text, re.M)
    assert "\x1b" not in text


def test_a_rank_that_passes_a_delay_on_is_not_named(launch):
    steps = ["sum:01 sum sync", "sum:12 sum:01 sum sync", SLOW + "sum:12 sum sync"]
    found = stragglers(end(run(launch, *steps, JOB_GROUPS="01 12")))
    assert found["stragglers"] == [2]
    assert [rank["held_up"] > ROUNDS / 2 for rank in found["ranks"] if rank["rank"] == 1] == [True]


def test_the_stages_of_a_pipeline_are_not_named(launch):
    steps = [SLOW + "send:1 sum sync", "recv:0 sync " + SLOW + "sum sync"]
    found = stragglers(end(run(launch, *steps, SIM_EAGER_SENDS="1")))
    assert found["stragglers"] == []
    assert [rank["held_up"] > ROUNDS / 2 for rank in found["ranks"] if rank["rank"] == 1] == [True]
    assert "point-to-point" in notes(found)


def test_without_marks_it_says_which_setting_would_tell(launch):
    found = stragglers(end(run(launch, "sum sync", "sleep:5 sum sync", marks="off")))
    assert (found["pattern"], found["ranks"], found["bandwidth"]) == ("unknown", [], [])
    assert "HANGTRACE_MARKS=all" in notes(found)["no-marks"]


def test_a_burst_beyond_the_budget_is_said_to_be_untimed(launch):
    found = stragglers(end(run(launch, "sum " * 50, "sum " * 50, marks="auto")))
    assert 0 < found["launches_timed"] < found["launches"]
    assert "HANGTRACE_MARKS=all" in notes(found)["budget"]


def test_heartbeats_alone_are_said_to_hold_no_history(launch):
    job = run(launch, "sum sync", "sleep:5 sum sync")
    job.wait_until(lambda: job.analyze()["ranks_heard"] == 2, "heartbeats")
    # The witness of a death would save the dead rank's history.
    job.send(signal.SIGSTOP)
    job.kill()
    job.remove_live_files()
    found = stragglers(job)
    assert (found["pattern"], found["ranks_with_history"]) == ("unknown", 0)
    assert notes(found)["no-history"].startswith("2 of 2 ranks")


def test_a_large_job_is_read_whole_and_fits_a_screen(build, tmp_path):
    synth(build, 1024, tmp_path / "dumps")
    found = json.loads(build.hangtrace("stragglers", "--json", tmp_path / "dumps").stdout)
    assert (found["ranks_with_history"], found["stragglers"]) == (1024, [])
    assert len(build.hangtrace("stragglers", tmp_path / "dumps").stdout.splitlines()) < 50


@pytest.mark.parametrize("words", [(), ("--threshold", "-1"), ("--threshold", "nan"), ("--rows", "0")])
def test_an_empty_folder_and_bad_options_are_refused(build, tmp_path, words):
    done = build.hangtrace("stragglers", *words, tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert (words[0] if words else "no dumps") in done.stderr
