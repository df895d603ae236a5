"""How the library gets into a process, and when it stays out of the way."""

import re
import subprocess
from pathlib import Path

from scenarios.checks import expect_hang, let_timeouts_pass
from scenarios.harness import PATIENCE, clean_environment


def test_run_traces_a_job(launch, build):
    job = launch("late_rank", culprit=1, preload=False, launcher=[build.cli, "run", "--"]).start()
    expect_hang(job, "missing", [1])


def test_run_keeps_what_is_already_preloaded(build):
    done = build.hangtrace("run", "--", "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
    preloaded = re.split("[: ]", done.stdout.strip())
    assert sorted(Path(library).name for library in preloaded) == ["libhangtrace.so", "libm.so.6"]
    assert (done.returncode, done.stderr) == (0, "")


def test_run_gives_the_commands_exit_status(build):
    assert build.hangtrace("run", "--", "sh", "-c", "exit 7").returncode == 7


def test_a_process_that_never_calls_nccl_is_left_alone(build, tmp_path):
    settings = {
        "LD_PRELOAD": str(build.shim),
        "HANGTRACE_DIR": str(tmp_path / "dumps"),
        "HANGTRACE_MARKS": "?",
    }
    done = subprocess.run(
        ["ls", "/proc/self/task"],
        env={**clean_environment(), **settings},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert len(done.stdout.split()) == 1
    assert not (tmp_path / "dumps").exists()


def test_a_disabled_library_passes_every_call_through(launch):
    job = launch("through_ctypes.py", culprit=1, env={"HANGTRACE_ENABLE": "0"}).start()
    job.wait_at("load_batch", 1)
    let_timeouts_pass(2.5)
    assert [rank.live_files() for rank in job.ranks] == [[], [], []]
    job.release("load_batch", 1)
    job.finish()
    assert not job.dumps.exists()
    for rank in job.ranks:
        assert rank.stdout().endswith("AllReduce 6\n")
        assert rank.stderr() == ""
        assert not rank.driver_calls()
