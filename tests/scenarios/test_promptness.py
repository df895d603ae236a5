"""How soon a report comes, and what a folder that stalls can hold up."""

import time
from signal import SIGCONT, SIGSTOP

import pytest

from scenarios.checks import expect_live_culprits, let_timeouts_pass

LONG_TIMEOUT = 12.0  # so that a busy machine's delays are small beside its quarter


@pytest.mark.parametrize("exchange", ["folder", "store", "none"])
@pytest.mark.parametrize("name", ["late_rank", "stopped_network"])
def test_a_report_comes_within_a_quarter_of_the_timeout_after_it(launch, store, tmp_path, exchange, name):
    (tmp_path / "file").touch()
    env = {
        "folder": {},
        "store": {"HANGTRACE_STORE": store.url},
        "none": {"HANGTRACE_DIR": f"{tmp_path}/file/x"},
    }
    job = launch(name, culprit=1, env={**env[exchange], "HANGTRACE_TIMEOUT": f"{LONG_TIMEOUT:g}"})
    job.wait_at("start")
    began = time.monotonic()
    job.start().wait_until(lambda: set(job.reports()) - {"idle"}, "a report")
    assert 0.98 * LONG_TIMEOUT < time.monotonic() - began < 1.25 * LONG_TIMEOUT


@pytest.fixture
def stalling(build, tmp_path) -> dict[str, str]:
    """The folder stalls while dumps.stalled exists beside it."""
    return {"HANGTRACE_DIR": str(tmp_path / "dumps"), "LD_PRELOAD": f"{build.shim}:{build.staller}"}


def test_a_stalled_folder_stops_neither_the_job_nor_its_exit(launch, stalling, tmp_path):
    (tmp_path / "dumps.stalled").touch()
    job = launch("tour", 2, env=stalling).start().finish()
    assert job.stdouts() == launch("tour", 2, preload=False).start().finish().stdouts()
    assert not job.dumps.exists()
    assert all(rank.live_files() for rank in job.ranks)


def test_a_reporter_that_begins_to_exit_prints_the_report_that_it_has_claimed(story, stalling, tmp_path):
    held = tmp_path / "dumps.claims"
    held.touch()
    end = " sync wait:end"
    job = story("sum" + end, "sum:int" + end, "sum" + end, env={**stalling, "HANGTRACE_TIMEOUT": "8"})
    job.wait_until(lambda: list(tmp_path.glob("dumps/*.claim")), "the claim")
    job.release("end")
    time.sleep(0.7)  # an exit waits 2 s for the exchange
    held.unlink()
    assert job.finish().reports() == ["mismatch"]
    expect_live_culprits(job, [1])


def test_a_reporter_that_steps_down_prints_the_report_that_it_has_claimed(story, stalling, tmp_path):
    held = tmp_path / "dumps.claims"
    held.touch()
    job = story("wait:go sum sync", "wait:go sum sync", env=stalling)
    job.wait_at("go")
    let_timeouts_pass(1)
    job.send(SIGSTOP, 0)
    job.release("go", 1)
    job.wait_until(lambda: list(tmp_path.glob("dumps/*.claim")), "the claim")
    job.send(SIGCONT, 0)
    let_timeouts_pass(0.5)
    held.unlink()
    job.wait_until(lambda: "unresponsive" in job.reports(), "the report")
    assert "unresponsive" in job.ranks[1].stderr()


def test_stuck_ranks_speak_while_the_folder_stalls_and_the_report_follows(launch, stalling, tmp_path):
    job = launch("late_rank", 4, culprit=2, env=stalling, apart=True)
    job.wait_at("start")
    let_timeouts_pass(0.5)
    (tmp_path / "dumps.stalled").touch()
    job.start().wait_until(lambda: job.reports().count("stuck") >= 3, "a line from each stuck rank")
    let_timeouts_pass(1)
    (tmp_path / "dumps.stalled").unlink()
    job.wait_until(lambda: "missing" in job.reports(), "the report")
    let_timeouts_pass(1.5)
    assert job.verdicts() == ["missing"]
    expect_live_culprits(job, [2])


def test_the_next_rank_reports_when_only_the_lowest_is_stalled(launch, stalling):
    job = launch("late_rank", culprit=2, env_of={0: {"LD_PRELOAD": stalling["LD_PRELOAD"]}})
    job.wait_at("start")
    let_timeouts_pass(1)
    job.dumps.with_suffix(".stalled").touch()
    assert job.start().wait_for_verdicts() == ["missing"]
    assert "hangtrace: missing: rank 2 " in job.ranks[1].stderr()
