"""What happens after a first report, and in the moments around a job's end."""

import signal
import time

import pytest

from scenarios.checks import expect_verdict, let_timeouts_pass
from scenarios.harness import SANITIZER


def test_a_rank_that_was_late_to_join_does_not_keep_that_episode_alive(story):
    rest = "join:world sum sync wait:joined "
    job = story(rest + "sum sync", "wait:late " + rest + "sum sync", rest + "wait:never", first="wait:start ")
    assert job.wait_for_reports() == ["missing"]
    job.release("late", 1)
    job.release("joined")
    job.wait_at("never", 2)
    job.send(signal.SIGKILL, 2)
    assert sorted(job.wait_for_reports(3)) == ["dead", "missing", "recovered"]
    expect_verdict(job, "dead", [2])


def test_a_culprit_that_turns_up_is_no_longer_blamed(story):
    job = story("sum sync", "wait:late sum sync", "wait:never")
    job.wait_for_reports()
    expect_verdict(job, "missing", [1, 2])
    job.release("late", 1)
    assert job.wait_for_reports(2) == ["missing", "missing"]
    expect_verdict(job, "missing", [2])


def test_an_idle_receive_does_not_hide_a_death(story):
    connect = ["send:3 sync ", "", "", "recv:0 sync "]
    steps = ["wait:idle", "wait:next recv:2 sync", "wait:never", "recv:0 sync"]
    job = story(*(one + other for one, other in zip(connect, steps, strict=True)))
    job.wait_for_reports()
    expect_verdict(job, "missing", [0])
    job.send(signal.SIGKILL, 2)
    job.release("next", 1)
    assert job.wait_for_reports(2) == ["missing", "dead"]
    expect_verdict(job, "dead", [2])


def test_a_hang_while_starting_afresh_gets_its_own_culprit(story):
    job = story("sum wait:go abort join:again", "wait:go abort join:again", "sum wait:go abort wait:never")
    job.wait_for_reports()
    expect_verdict(job, "missing", [1])
    job.release("go")
    job.wait_until(
        lambda: "rank 2 has not called CommInitRank" in job.live_text(), "a report on the new hang"
    )
    expect_verdict(job, "missing", [2])


def test_a_failure_is_named_although_the_launcher_kills_the_others_at_once(story):
    job = story("sum wait:never", "wait:crash fail", "sum wait:never", env={"HANGTRACE_TIMEOUT": "60"})
    job.wait_at("never", 0, 2)
    job.fail_at("crash", 1)
    job.kill()
    expect_verdict(job, "missing", [1])


def test_the_dumps_alone_show_a_death_that_came_seconds_before_the_end(story):
    job = story("wait:go sum sync", "wait:never", "wait:go sum sync", env={"HANGTRACE_TIMEOUT": "60"})
    job.wait_until(lambda: list(job.dumps.glob("*.notice")), "a reporter")
    time.sleep(1.5)  # the reporter's next survey finds the ranks that started after it
    job.send(signal.SIGKILL, 1)
    job.release("go", 0, 2)
    time.sleep(2)
    job.kill()
    job.remove_live_files()
    expect_verdict(job, "dead", [1])


def test_a_mismatch_that_finished_does_not_hide_a_later_hang(story):
    then = " sync wait:next "
    job = story("sum" + then + "sum sync", "sum:int" + then + "sum sync", "sum" + then + "wait:late sum sync")
    assert job.wait_for_reports() == ["mismatch"]
    job.release("next")
    assert job.wait_for_reports(2) == ["mismatch", "mismatch"]
    assert "the wait also ends at rank 2" in job.live_text()
    expect_verdict(job, "mismatch", [1])


destroy_needs_time = pytest.mark.skipif(
    bool(SANITIZER),
    reason="not under a sanitizer: Destroy waits 250 ms for the dump, which a sanitizer may need",
)


@destroy_needs_time
def test_destroy_leaves_the_last_operation_in_the_dump_without_exit_handlers(story):
    end = " sync destroy vanish"
    job = story("sum" + end, "sum:int" + end, "sum" + end, env={"HANGTRACE_TIMEOUT": "60"}).finish()
    job.remove_live_files()
    expect_verdict(job, "mismatch", [1])


@destroy_needs_time
def test_destroy_waits_for_the_dump_when_the_reporter_hears_half_of_the_job(story, tmp_path):
    folders = [tmp_path / "nodes" / name for name in ("a", "b")]
    job = story(
        *[f"wait:go {step} sync destroy vanish" for step in ("sum", "sum:int")],
        env={"HANGTRACE_TIMEOUT": "8"},
        env_of={rank: {"HANGTRACE_DIR": str(folder)} for rank, folder in enumerate(folders)},
    )
    job.wait_until(
        lambda: all(list(folder.glob("*.notice")) for folder in folders), "a reporter on each node"
    )
    job.release("go")
    job.finish().remove_live_files()
    assert job.analyze(folders[0], options=[folders[1]])["verdict"] == "mismatch"


def test_another_culprit_at_a_routine_call_site_gets_a_whole_report(story):
    waits = "sum sync wait:next sum sync"
    job = story(waits, "wait:late " + waits, "sum sync wait:next wait:never")
    job.wait_for_reports()
    job.release("late", 1)
    job.wait_for_reports(2)
    job.release("next")
    assert job.wait_for_reports(3) == ["missing", "recovered", "missing"]
    assert job.live_text().count("heard from 3 of 3") == 2


def test_the_culprits_dumps_alone_do_not_say_that_all_is_well(story):
    job = story("sum sync", "wait:never", "sum sync", apart=True)
    job.wait_for_reports()
    job.kill()
    job.remove_live_files()
    for rank in 0, 2:
        for dump in job.dumps.glob(f"*-{job.ranks[rank].process.pid}-*"):
            dump.unlink()
    expect_verdict(job, "unknown", [], unheard=2)


def test_a_recovered_job_remembers_its_report(story, build):
    job = story("sum sync wait:end", "wait:late sum sync wait:end")
    job.wait_for_reports()
    job.release("late", 1)
    job.wait_for_reports(2)
    let_timeouts_pass(0.5)
    done = build.hangtrace("analyze", job.dumps)
    assert done.returncode == 0
    assert "a report of missing, naming rank 1" in done.stdout
