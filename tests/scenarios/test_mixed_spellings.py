"""One rank's AlltoAll may pair with another's sends and receives."""

import pytest

from scenarios.checks import expect_hang, expect_no_alarm

EXPANDS = {"SIM_EXPANDS": "1"}
WHOLE, BY_HAND = "alltoall sum ", "alltoall_by_hand sum "


@pytest.mark.parametrize(
    "ranks",
    [(WHOLE * 3, BY_HAND * 3, WHOLE * 3), (WHOLE + BY_HAND, BY_HAND + WHOLE)],
    ids=["one rank by hand", "taking turns"],
)
def test_it_raises_no_alarm(story, ranks):
    expect_no_alarm(story(*(f"{steps} sync wait:end" for steps in ranks), env=EXPANDS))


@pytest.mark.parametrize("late", [0, 1])
def test_a_rank_that_is_late_afterwards_is_named(story, late):
    steps = [
        f"{own * 3} sync {'wait:never' * (rank == late)} sum sync"
        for rank, own in enumerate([WHOLE, BY_HAND, WHOLE])
    ]
    expect_hang(story(*steps, env=EXPANDS), "missing", [late])


def test_a_rank_that_leaves_an_alltoall_out_is_still_a_mismatch(story):
    steps = [f"{WHOLE} {BY_HAND} sync {last} sum sync" for last in ("alltoall", "", "alltoall")]
    expect_hang(story(*steps, env=EXPANDS), "mismatch", [1])


def test_so_is_another_type_in_a_plain_collective_while_the_job_runs(story):
    job = story(
        *(f"{WHOLE} {BY_HAND} {last} sync wait:end" for last in ("sum", "sum:int", "sum")), env=EXPANDS
    )
    expect_hang(job, "mismatch", [1])


def test_the_lines_in_a_log_say_enough_to_tell(story, tmp_path):
    (tmp_path / "file").touch()
    env = {**EXPANDS, "HANGTRACE_DIR": str(tmp_path / "file" / "dumps")}
    job = story(f"{WHOLE * 3} sync sum sync", f"{BY_HAND * 3} sync wait:never", env=env)
    job.wait_until(
        lambda: "stuck:" in job.live_text() and "idle:" in job.live_text(), "a line from each rank"
    )
    job.kill()
    job.remove_live_files()
    (tmp_path / "log").write_text(job.live_text())
    report = job.analyze(tmp_path / "log")
    assert (report["verdict"], report["culprits"]) == ("missing", [1])
