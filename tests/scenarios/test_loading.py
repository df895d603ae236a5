"""How the library gets into a process, and when it stays out of the way."""

import re
from pathlib import Path

from scenarios.checks import expect_hang, let_timeouts_pass


def test_run_traces_a_job(launch, build):
    job = launch("late_rank", culprit=1, preload=False, launcher=[build.cli, "run", "--"]).start()
    expect_hang(job, "missing", [1])


def test_a_program_that_is_started_through_the_loader_has_its_call_sites(launch):
    [loader] = set(re.findall(r"/\S*/ld-[\w.-]+$", Path("/proc/self/maps").read_text(), re.MULTILINE))
    job = launch("late_rank", culprit=1, launcher=[loader]).start()
    job.wait_for_verdicts()
    assert "kit.cc" in job.analyze()["operation"]["call_site"]


def test_run_keeps_what_is_already_preloaded(build):
    done = build.hangtrace("run", "--", "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
    preloaded = re.split("[: ]", done.stdout.strip())
    assert sorted(Path(library).name for library in preloaded) == ["libhangtrace.so", "libm.so.6"]
    assert (done.returncode, done.stderr) == (0, "")


def test_run_gives_the_commands_exit_status(build):
    assert build.hangtrace("run", "--", "sh", "-c", "exit 7").returncode == 7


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
