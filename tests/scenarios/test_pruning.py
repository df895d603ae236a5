"""A job that starts clears ended jobs out of the default folder."""

import os
import time
from pathlib import Path
from signal import SIGCONT, SIGSTOP

import pytest

from scenarios.checks import let_timeouts_pass

MONTH = 30 * 24 * 3600


@pytest.fixture
def folder(tmp_path) -> Path:
    return tmp_path / f"hangtrace-{os.geteuid()}"


@pytest.fixture
def by_default(tmp_path) -> dict[str, str]:
    return {"HANGTRACE_DIR": "", "TMPDIR": str(tmp_path)}


def files_of(job, folder: Path) -> list[Path]:
    return [file for rank in job.ranks for file in folder.glob(f"*-{rank.process.pid}-*")]


def make_old(folder: Path) -> None:
    then = time.time() - MONTH
    for file in folder.iterdir():
        os.utime(file, (then, then))


def is_stopped(rank) -> bool:
    tasks = Path(f"/proc/{rank.process.pid}/task").iterdir()
    return all((task / "stat").read_text().rpartition(") ")[2].startswith("T") for task in tasks)


def test_old_jobs_go_and_a_frozen_one_stays(launch, folder, by_default):
    clean = launch("tour", env=by_default).start().finish()
    hung = launch("late_rank", culprit=1, env=by_default).start()
    hung.wait_for_reports()
    hung.kill()
    frozen = launch("idle", env=by_default).start()
    frozen.wait_at("request")
    frozen.wait_until(lambda: files_of(frozen, folder), "a heartbeat")
    let_timeouts_pass(0.5)
    frozen.send(SIGSTOP)
    frozen.wait_until(lambda: all(map(is_stopped, frozen.ranks)), "the freeze")
    make_old(folder)
    kept = files_of(frozen, folder)
    assert files_of(clean, folder)
    assert files_of(hung, folder)

    later = launch("tour", env=by_default).start()
    later.wait_until(lambda: not files_of(clean, folder) + files_of(hung, folder), "the pruning")
    later.finish()
    assert sorted(files_of(frozen, folder)) == sorted(kept)
    assert later.analyze(folder)["ranks_heard"] == 3
    frozen.send(SIGCONT)
    frozen.release("request")
    frozen.finish()


def test_a_full_folder_loses_its_clean_job_and_keeps_an_older_hang(launch, folder, by_default):
    hung = launch("late_rank", culprit=1, env=by_default).start()
    hung.wait_for_reports()
    hung.kill()
    clean = launch("tour", env=by_default).start().finish()
    # Sparse, so it takes no room.
    os.truncate(files_of(clean, folder)[0], 2 << 30)

    later = launch("tour", env=by_default).start()
    later.wait_until(lambda: not files_of(clean, folder), "the pruning")
    later.finish()
    assert [job["verdict"] for job in later.analyze(folder)["jobs"]] == ["missing", "healthy"]


def test_a_folder_that_the_user_named_is_left_alone(launch):
    earlier = launch("tour").start().finish()
    make_old(earlier.dumps)
    launch("tour", env={"HANGTRACE_DIR": str(earlier.dumps)}).start().finish()
    assert len(earlier.analyze()["jobs"]) == 2
