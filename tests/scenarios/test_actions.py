"""HANGTRACE_ON_HANG and HANGTRACE_HOOK."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from scenarios.checks import expect_healthy_end, expect_verdict, let_timeouts_pass

ABORT = {"HANGTRACE_ON_HANG": "abort"}
STATUS = 75


@pytest.fixture
def hook(tmp_path):
    """Takes a shell script, which runs in the test's folder, and gives the setting that names it."""

    def write(script: str = "cat >>calls") -> dict[str, str]:
        program = tmp_path / "on hang; $(no shell)"
        program.write_text(f"#!/bin/sh\ncd '{tmp_path}'\n{script}\n")
        program.chmod(0o700)
        return {"HANGTRACE_HOOK": str(program)}

    return write


def calls(folder: Path) -> list[dict]:
    text = (folder / "calls").read_text() if (folder / "calls").exists() else ""
    return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]


@pytest.mark.parametrize(
    ("name", "verdict", "culprits"),
    [
        ("late_rank", "missing", [1]),
        ("late_for_the_first_operation", "missing", [1]),
        ("different_operation", "mismatch", [1]),
        ("stalled_stream", "device-stall", [1]),
        ("stopped_network", "transport", []),
    ],
)
def test_abort_ends_every_rank_and_leaves_the_verdict(launch, name, verdict, culprits):
    job = launch(name, culprit=1, env=ABORT).start()
    assert job.wait_for_exits() == [STATUS] * 3
    assert job.reports() == [verdict, "abort"]
    assert len(list(job.dumps.glob("*.hang"))) == 1 or verdict == "mismatch"
    assert job.analyze(job.latest_hang_file())["ranks_heard"] == 3
    assert [file for rank in job.ranks for file in rank.live_files()] == []
    expect_verdict(job, verdict, culprits)


def test_abort_ends_the_survivors_of_the_reporter(launch):
    job = launch("idle", env=ABORT).start()
    job.wait_at("request")
    job.send(signal.SIGKILL, 0)
    job.release("request", 1, 2)
    assert job.wait_for_exits() == [-signal.SIGKILL, STATUS, STATUS]
    expect_verdict(job, "dead", [0])


def test_a_rank_that_fails_while_the_job_is_being_ended_has_the_same_exit_code(story):
    job = story("sum sync", "wait:late fail", "sum sync", env=ABORT)
    job.wait_for_reports(2)
    let_timeouts_pass(0.3)
    job.release("late", 1)
    assert job.wait_for_exits() == [STATUS] * 3


def test_abort_spares_a_job_that_is_idle_or_disagrees_without_hanging(story):
    job = story("sum sync wait:end", "sum:int sync wait:end", "sum sync wait:end", env=ABORT)
    assert job.wait_for_reports() == ["mismatch"]
    let_timeouts_pass(3)
    job.release("end")
    assert job.finish().reports() == ["mismatch"]


def test_abort_ends_a_job_that_hangs_after_a_disagreement(story):
    job = story(
        "sum sync wait:next sum sync", "sum:int sync wait:never", "sum sync wait:next sum sync", env=ABORT
    )
    job.wait_for_reports()
    job.release("next", 0, 2)
    assert job.wait_for_exits() == [STATUS] * 3
    expect_verdict(job, "mismatch", [1])


def test_a_later_hang_gets_its_own_report_before_the_abort(story):
    job = story(
        "sum sync wait:next sum sync", "sum:int sync wait:next sum sync", "sum sync wait:never", env=ABORT
    )
    job.wait_for_reports()
    job.release("next", 0, 1)
    assert job.wait_for_exits() == [STATUS] * 3
    assert job.reports() == ["mismatch", "mismatch", "abort"]


def test_a_job_that_the_hook_sets_free_is_not_ended(story, hook, tmp_path):
    env = {**ABORT, **hook("echo >/proc/$(cat culprit)/fd/0"), "HANGTRACE_TIMEOUT": "4"}
    job = story("sum sync wait:end", "wait:late sum sync wait:end", "sum sync wait:end", env=env)
    (tmp_path / "culprit").write_text(str(job.ranks[1].process.pid))
    assert job.wait_for_reports(2) == ["missing", "recovered"]
    let_timeouts_pass(2)
    job.release("end")
    job.finish()


@pytest.mark.parametrize("delay", [0, 0.5])
@pytest.mark.parametrize(
    ("waiter", "culprit"),
    [("sum sync", "wait:late sum sync"), ("join:second sum sync", "wait:late join:second sum sync")],
    ids=["in an operation", "in Init"],
)
def test_abort_is_called_off_when_the_job_moves_on(story, waiter, culprit, delay):
    env = {**ABORT, "HANGTRACE_TIMEOUT": "8"}
    job = story(f"{waiter} wait:end", f"{culprit} wait:end", f"{waiter} wait:end", env=env)
    assert job.wait_for_reports(2) == ["missing", "abort"]
    time.sleep(delay)
    job.release("late", 1)
    job.wait_until(lambda: "abort: called off" in job.live_text(), "the word")
    let_timeouts_pass(4)
    job.release("end")
    report = job.finish().analyze()
    assert (report["verdict"], report["ended_by_hangtrace"]) == ("healthy", False)


@pytest.mark.parametrize("how", ["late for Init", "frozen"])
def test_abort_is_called_off_when_the_lowest_rank_comes_back(story, how):
    steps = "join_by_address wait:go" if how == "frozen" else "wait:go join_by_address"
    env = {**ABORT, "HANGTRACE_TIMEOUT": "8", "NCCL_COMM_ID": "127.0.0.1:1"}  # the simulation only hashes it
    job = story(*[f"{steps} sum sync wait:end"] * 3, first="wait:start ", env=env)
    job.wait_at("go")
    if how == "frozen":
        job.wait_until(lambda: list(job.dumps.glob("*.notice")), "a reporter")
        job.send(signal.SIGSTOP, 0)
    job.release("go", 1, 2)
    job.wait_until(lambda: "abort" in job.reports(), "the order")
    job.release("go", 0)
    job.send(signal.SIGCONT, 0)
    job.wait_until(lambda: "abort: called off" in job.live_text(), "the word")
    let_timeouts_pass(5)
    job.release("end")
    assert job.wait_for_exits() == [0] * 3


def test_ranks_end_without_the_last_word_of_a_reporter_that_freezes(story):
    job = story("sum sync", "wait:never", "sum sync", env={**ABORT, "HANGTRACE_TIMEOUT": "8"})
    job.wait_for_reports(2)
    let_timeouts_pass(0.3)
    job.send(signal.SIGSTOP, 0)
    assert job.wait_for_exits(1, 2) == [STATUS] * 2


def test_a_job_that_gets_to_its_own_end_during_the_countdown_exits_as_it_would(story):
    job = story("sum sync", "wait:late sum sync", "sum sync", env={**ABORT, "HANGTRACE_TIMEOUT": "8"})
    job.wait_for_reports(2)
    job.release("late", 1)
    assert job.wait_for_exits() == [0] * 3


def test_the_status_of_an_abort_is_not_taken_for_the_culprits_own(launch):
    job = launch("late_rank", culprit=1, env=ABORT, apart=True).start()
    job.wait_for_exits()
    for file in job.dumps.glob("*.hang"):
        file.unlink()
    report = job.analyze()
    assert report["summary"].startswith("rank 1 has not called")
    assert report["ended_by_hangtrace"]
    assert "status 75" not in job.build.hangtrace("analyze", job.dumps).stdout
    # With the waiters' dumps gone too, nothing shows the hang.
    for rank in job.ranks[0], job.ranks[2]:
        [file] = job.dumps.glob(f"*-{rank.process.pid}-*.dump")
        file.unlink()
    assert job.analyze()["verdict"] == "unknown"


def test_the_hook_and_the_abort_work_while_standard_error_is_blocked(launch, hook, tmp_path):
    os.mkfifo(tmp_path / "full")
    with open(os.open(tmp_path / "full", os.O_RDWR | os.O_NONBLOCK), "wb", buffering=0) as pipe:
        while pipe.write(bytes(4096)):
            pass
        launcher = ["sh", "-c", 'exec "$@" 2>"$0"', tmp_path / "full"]
        job = launch("late_rank", culprit=1, env={**ABORT, **hook()}, launcher=launcher).start()
        assert job.wait_for_exits() == [STATUS] * 3
    assert [(call["verdict"], call["culprits"]) for call in calls(tmp_path)] == [("missing", [1])]


def test_a_report_waits_for_room_in_a_non_blocking_standard_error(launch, build, hook, tmp_path):
    os.mkfifo(tmp_path / "full")
    with open(os.open(tmp_path / "full", os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as pipe:
        while pipe.write(bytes(4096)):
            pass
        redirect = "import os, sys; os.dup2(os.open(sys.argv[1], os.O_WRONLY | os.O_NONBLOCK), 2)"
        library = "os.environ['LD_PRELOAD'] = sys.argv[2]; os.execv(sys.argv[3], sys.argv[3:])"
        launcher = [sys.executable, "-c", f"{redirect}; {library}", tmp_path / "full", build.shim]
        job = launch("late_rank", culprit=1, env=hook(), launcher=launcher, preload=False).start()
        job.wait_until(lambda: calls(tmp_path), "the hook")
        job.wait_until(lambda: b"hangtrace: missing:" in (pipe.read(1 << 20) or b""), "the report")


def test_abort_does_not_end_the_restart_that_reuses_the_ids(launch):
    env = {**ABORT, "NCCL_COMM_ID": "127.0.0.1:1"}  # the simulation only hashes it
    first = launch("late_rank", culprit=1, env=env).start()
    assert first.wait_for_exits() == [STATUS] * 3
    second = launch("idle", env={**env, "HANGTRACE_DIR": str(first.dumps)}).start()
    let_timeouts_pass(3)
    second.release("request")
    expect_healthy_end(second)


def test_without_an_exchange_abort_ends_the_stuck_ranks_once_they_have_spoken(launch, tmp_path):
    (tmp_path / "file").touch()
    job = launch(
        "late_rank", culprit=1, env={**ABORT, "HANGTRACE_DIR": str(tmp_path / "file" / "dumps")}
    ).start()
    assert job.wait_for_exits(0, 2) == [STATUS, STATUS]
    for number in (0, 2):
        assert "hangtrace: stuck:" in job.ranks[number].stderr()
        assert len(job.ranks[number].live_files()) == 1


def test_the_hook_gets_each_report_once_with_the_culprits_host_and_gpu(launch, hook, tmp_path):
    job = launch("late_rank", culprit=1, env=hook("ls */dumps/*.hang >saved; cat >>calls")).start()
    for episode in (1, 2):
        job.wait_until(lambda count=episode: len(calls(tmp_path)) == count, "the hook")
        offline = job.analyze()
        job.release("load_batch", 1)
        job.wait_for_reports(2 * episode)
        job.release("end_of_step")
    job.finish()
    assert [(call["verdict"], call["culprits"]) for call in calls(tmp_path)] == [("missing", [1])] * 2
    [given], [found] = calls(tmp_path)[1]["culprit_details"], offline["culprit_details"]
    assert (given["host"], given["gpu_uuid"], given["pid"]) == (
        found["host"],
        found["gpu_uuid"],
        found["pid"],
    )
    assert given["gpu_uuid"].startswith("GPU-")
    assert len((tmp_path / "saved").read_text().split()) == 1
    assert [rank.warnings() for rank in job.ranks] == [[]] * 3


def test_the_hook_runs_for_a_report_that_is_made_at_exit(story, hook, tmp_path):
    env = {**hook("sleep 0.5; cat >>calls"), "HANGTRACE_TIMEOUT": "1h"}
    job = story("sum sync", "sum:int sync", "sum sync", env=env).finish()
    job.wait_until(lambda: calls(tmp_path), "the hook")
    assert [call["verdict"] for call in calls(tmp_path)] == job.reports() == ["mismatch"]


def test_abort_waits_for_the_hook_but_not_past_its_limit(launch, hook, tmp_path):
    env = {**ABORT, **hook("sleep 2; cat >>calls; sleep 1000"), "HANGTRACE_HOOK_TIMEOUT": "4"}
    job = launch("late_rank", culprit=1, env=env).start()
    job.wait_until(lambda: calls(tmp_path), "the hook")
    assert job.exits() == [None] * 3
    assert job.wait_for_exits() == [STATUS] * 3
    assert [len(rank.warnings()) for rank in job.ranks] == [1, 0, 0]
    assert "HANGTRACE_HOOK" in job.ranks[0].warnings()[0]


def test_a_job_that_recovers_while_the_hook_runs_is_not_ended_or_kept_waiting(story, hook, tmp_path):
    env = {**ABORT, **hook("cat >>calls; sleep 10")}
    job = story("sum sync wait:end", "wait:late sum sync wait:end", "sum sync wait:end", env=env)
    job.wait_until(lambda: calls(tmp_path), "the hook")
    job.release("late", 1)
    assert job.wait_for_reports(2) == ["missing", "recovered"]
    began = time.monotonic()
    job.release("end")
    job.finish()
    assert time.monotonic() - began < 5


def test_a_hook_that_does_not_exist_gets_a_warning_and_the_report_stands(launch, tmp_path):
    job = launch("late_rank", culprit=1, env={"HANGTRACE_HOOK": str(tmp_path / "absent")}).start()
    job.wait_until(job.ranks[0].warnings, "a warning")
    assert job.reports() == ["missing"]
    assert "absent" in job.ranks[0].warnings()[0]
