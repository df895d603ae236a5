"""Waits that are given up, asked about or judged by another timeout, on one node."""

import os
import signal
import time

import pytest

from scenarios.checks import expect_healthy_end
from scenarios.nodes import blame, why_not

SLOW = {"HANGTRACE_TIMEOUT": "8"}
STUCK = ("sum sync wait:end", "wait:load_batch sum sync wait:end", "sum sync wait:end")


@pytest.fixture
def stuck(story):
    job = story(*STUCK, env={"HANGTRACE_TIMEOUT": "16"})
    time.sleep(3)
    return job


def test_healthy_says_who_waits_for_whom_and_how_to_ask(stuck, build):
    report = stuck.analyze()
    assert blame(report) == ("healthy", [])
    assert (report["longest_wait"]["behind"], report["longest_wait"]["seconds"] > 2) == ([1], True)
    text = build.hangtrace("analyze", stuck.dumps).stdout
    assert "in AllReduce #2 for rank 1; hangtrace dump asks the job now\n" in text
    assert text.endswith(f"  next       hangtrace dump {stuck.dumps}\n")
    assert "for rank 1; hangtrace dump" in build.hangtrace("top", "--once", stuck.dumps).stdout
    assert 'hangtrace_ranks_behind{job_name=""} 1\n' in build.hangtrace("metrics", stuck.dumps).stdout


def test_asking_runs_no_hook_and_ends_nothing(story, build, tmp_path):
    hook = tmp_path / "hook"
    hook.write_text(f"#!/bin/sh\ntouch '{tmp_path}/ran'\n")
    hook.chmod(0o700)
    env = {"HANGTRACE_TIMEOUT": "16", "HANGTRACE_HOOK": str(hook), "HANGTRACE_ON_HANG": "abort"}
    job = story(*STUCK, env=env)
    time.sleep(2.5)
    done = build.hangtrace("dump", "--stacks", job.dumps)
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.startswith("hangtrace: missing: rank 1 has not called AllReduce #2")
    assert "timeout    of 16 s had not passed" in done.stdout
    assert "\nrank 1, thread job: blocked in read()" in done.stdout
    job.release("load_batch", 1)
    assert blame(job.analyze(verb="dump")) == ("healthy", [])
    job.release("end")
    expect_healthy_end(job)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("frozen", [0, 1])
def test_a_frozen_rank_does_not_answer_and_does_not_silence_its_node(story, frozen):
    steps = ["wait:go sum sync"] * 3
    job = story(*steps, env={"HANGTRACE_TIMEOUT": "16"})
    job.wait_at("go")
    job.send(signal.SIGSTOP, frozen)
    job.release("go", *job.others(frozen))
    time.sleep(3)
    report = job.analyze(verb="dump")
    assert (blame(report), report["unanswered"]) == (("unresponsive", [frozen]), [frozen])


def test_asking_a_job_that_has_ended_or_a_file_says_so(story, build):
    job = story("sum sync", "sum sync").finish()
    done = build.hangtrace("dump", job.dumps)
    assert (done.returncode, "no running job" in done.stderr) == (0, True)
    done = build.hangtrace("dump", next(job.dumps.glob("*.dump")))
    assert (done.returncode, "this is neither" in done.stderr) == (2, True)


@pytest.mark.parametrize(("timeout", "expected"), [("2 s", ("missing", [1])), ("1Min", ("healthy", []))])
def test_a_running_job_is_judged_by_another_timeout(stuck, timeout, expected):
    assert blame(stuck.analyze(options=["--timeout", timeout])) == expected


def test_a_longer_timeout_clears_a_report(story):
    job = story(*STUCK)
    job.wait_for_reports()
    assert blame(job.analyze(options=["--timeout", "1h"])) == ("healthy", [])


@pytest.mark.parametrize("text", ["soon", "10:00", "0", ""])
def test_a_timeout_that_is_not_one_is_refused(build, tmp_path, text):
    done = build.hangtrace("analyze", "--timeout", text, tmp_path)
    assert (done.returncode, "--timeout: expected a duration" in done.stderr) == (2, True)


@pytest.mark.parametrize("end", ["", "vanish"])
def test_a_posted_receive_that_is_aborted_on_the_way_out_is_no_hang(story, end):
    job = story(f"recv:1 sync recv:1 wait:stop abort {end}", f"send:0 sync wait:stop abort {end}", env=SLOW)
    time.sleep(2)
    job.release("stop")
    job.finish()
    assert job.reports() == []
    assert blame(job.analyze()) == ("healthy", [])


def test_a_collective_that_is_aborted_is_a_hang_although_every_rank_exits_well(story):
    job = story("sum wait:stop abort", "wait:stop abort", env={"HANGTRACE_TIMEOUT": "60"})
    time.sleep(1.5)
    job.release("stop")
    report = job.finish().analyze()
    assert (blame(report), report["before_timeout"]) == (("missing", [1]), "given-up")


def test_an_episode_is_listed_although_the_job_was_quicker_than_the_report(story):
    again = " abort join:again sum sync"
    job = story("sum wait:stop" + again, "wait:stop" + again, env={"HANGTRACE_TIMEOUT": "60"})
    time.sleep(1.5)
    job.release("stop")
    report = job.finish().analyze()
    assert (blame(report), report["gave_up_earlier"]) == (("healthy", []), [0])


def test_a_rank_that_crashes_in_a_long_wait_is_dead_and_the_late_one_is_not_blamed(stuck):
    stuck.send(signal.SIGSEGV, 2)
    time.sleep(0.1)
    stuck.send(signal.SIGTERM, 0, 1)
    stuck.wait_for_exits()
    assert blame(stuck.analyze()) == ("dead", [2])


def test_a_rank_that_exits_with_an_error_is_named_although_nobody_waits_for_it(story):
    job = story("wait:never", "wait:fail fail", "wait:never", env=SLOW)
    job.release("fail", 1)
    job.wait_for_exits(1)
    job.send(signal.SIGTERM, 0, 2)
    job.wait_for_exits()
    report = job.analyze()
    assert blame(report) == ("missing", [1])
    assert report["summary"] == "rank 1 exited with an error, and the job was ended"


def test_an_idle_job_takes_its_stacks_once(story):
    job = story("wait:never", "wait:never")
    job.wait_until(lambda: list(job.dumps.glob("*.stacks")), "stacks")
    time.sleep(1)
    files = [*job.dumps.glob("*.stacks"), *(rank.live_files()[0].with_suffix(".hang") for rank in job.ranks)]
    written = [file.stat().st_mtime_ns for file in files]
    time.sleep(2)
    assert [file.stat().st_mtime_ns for file in files] == written


def test_stacks_outlive_a_kill_where_the_folder_cannot_be_written(story, tmp_path, build):
    (tmp_path / "file").touch()
    job = story(*STUCK, env={**SLOW, "HANGTRACE_DIR": f"{tmp_path}/file/dumps"})
    time.sleep(2.5)
    job.kill()
    (tmp_path / "copied").mkdir()
    for rank in job.ranks:
        for file in rank.live_files()[0], rank.live_files()[0].with_suffix(".hang"):
            (tmp_path / "copied" / file.name).write_bytes(file.read_bytes())
    job.remove_live_files()
    text = build.hangtrace("analyze", tmp_path / "copied").stdout
    assert text.startswith("hangtrace: missing: rank 1 ")
    assert "blocked in read()" in text


@pytest.mark.skipif(bool(why_not()), reason=why_not())
@pytest.mark.parametrize("counted", [True, False])
def test_a_kill_is_said_to_be_for_memory_if_the_cgroup_counted_one(story, tmp_path, counted):
    """Each rank sees a folder of the test's in place of the machine's cgroups."""
    counts = [tmp_path / "cgroups" / name for name in ("memory.events", "memory/memory.oom_control")]
    counts[1].parent.mkdir(parents=True)
    for file in counts:
        file.write_text("oom 4\noom_kill 4\n")
    mount = f"mount --bind '{counts[0].parent}' /sys/fs/cgroup && exec \"$@\""
    job = story(
        *STUCK, env={"HANGTRACE_TIMEOUT": "60"}, launcher=["unshare", "--mount", "sh", "-c", mount, "sh"]
    )
    time.sleep(1)
    for file in counts if counted else ():
        file.write_text("oom 5\noom_kill 5\n")
    os.kill(job.ranks[1].process.pid, signal.SIGKILL)
    job.ranks[1].may_fail = True
    # Its status can be read only until it is reaped.
    time.sleep(1)
    job.wait_for_verdicts()
    [culprit] = job.analyze()["culprit_details"]
    assert (culprit["rank"], culprit["signal"], culprit["out_of_memory"]) == (1, "SIGKILL", counted)
    assert ("count of out-of-memory kills went up" in job.live_text()) == counted
