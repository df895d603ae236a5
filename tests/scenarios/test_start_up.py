"""The time before the first communicator, when ranks meet by their launcher's job."""

import subprocess
import sys
import time
from signal import SIGCONT, SIGSTOP

import pytest

from scenarios.checks import expect_hang, expect_verdict, let_timeouts_pass
from scenarios.harness import clean_environment
from scenarios.peers import PATIENCE, PYTHON, TIMEOUT, expect_quiet, free_port, report_text


def launched():
    return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}


@pytest.mark.parametrize("late", [0, 1])
def test_a_rank_that_is_late_for_the_rendezvous_is_missing(torch_story, late):
    job = torch_story(*["stuck" if rank == late else "init" for rank in range(2)], first="", apart=late == 1)
    expect_hang(job, "missing", [late])
    assert "the c10d store call" in report_text(job)
    assert "in load_batch" in report_text(job)


def test_a_job_that_gets_past_a_slow_start_recovers_as_one_job(torch_story):
    job = torch_story("wait:data init nccl wait:end", "init nccl wait:end", first="")
    assert job.wait_for_reports() == ["missing"]
    job.release("data", 0)
    assert job.wait_for_reports(2) == ["missing", "recovered"]
    job.release("end")
    expect_verdict(job.finish(), "healthy", [])
    assert len(job.analyze()["jobs"]) == 1


def test_ranks_that_all_prepare_data_are_healthy_and_leave_nothing(torch_story):
    job = torch_story("wait:end", "helper wait:end", first="")
    job.wait_at("end")
    expect_quiet(job)
    assert "python" in job.stdouts()[1]
    assert "hangtrace" not in job.stdouts()[1]
    assert [(each["ranks_heard"], each["ranks_expected"]) for each in job.analyze()["jobs"]] == [(2, 2)]
    job.release("end")
    job.finish()
    assert [*job.dumps.glob("*.dump"), *job.dumps.glob("*.stacks"), *job.ranks[0].live_files()] == []


def test_settings_that_a_script_makes_after_its_imports_count(torch_story):
    job = torch_story(
        "sum", "stuck", first="setenv:HANGTRACE_TIMEOUT=1 nccl", env={"HANGTRACE_TIMEOUT": "600"}
    )
    expect_hang(job, "missing", [1])
    assert len(job.analyze()["jobs"]) == 1


def test_a_child_that_is_forked_before_the_first_communicator_is_traced(torch_story):
    job = torch_story("fork nccl sum", "fork nccl stuck", first="")
    assert job.wait_for_reports() == ["missing"]
    expect_verdict(job, "missing", [1])


def test_a_script_that_spawns_the_ranks_is_none(torch_story):
    job = torch_story("spawn", "spawn", first="")
    job.wait_until(lambda: not list(job.dumps.glob("*.dump")), "the heartbeats to be withdrawn")
    time.sleep(TIMEOUT)
    assert list(job.dumps.glob("*.dump")) == []


def test_torchrun_under_srun_is_no_rank_and_its_workers_are(build, tmp_path):
    look = "ls /proc/{}/task/*/comm | xargs cat | grep -c hangtrace-pulse"
    worker = tmp_path / "worker.py"
    worker.write_text(
        f"import os, torch\nos.system({look!r}.format(os.getppid()) + ';' + {look!r}.format(os.getpid()))"
    )
    env = {
        **clean_environment(),
        **dict.fromkeys(["SLURM_PROCID", "SLURM_STEP_ID"], "0"),
        **{
            "SLURM_JOB_ID": "5",
            "SLURM_NTASKS": "2",
            "LD_PRELOAD": str(build.shim),
            "HANGTRACE_DIR": str(tmp_path),
        },
    }
    torchrun = [PYTHON, "-m", "torch.distributed.run", "--nproc_per_node=2", f"--master_port={free_port()}"]
    # Debian's cannot read its own defaults for these.
    torchrun += ["--redirects=2", "--tee=2", f"--log_dir={tmp_path}/logs"]
    done = subprocess.run([*torchrun, worker], env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert sorted(done.stdout.split()) == ["0", "0", "1", "1"], done.stderr


def test_a_shell_into_which_nccl_is_preloaded_is_no_rank(build, tmp_path):
    env = {
        **launched(),
        **{
            "RANK": "0",
            "WORLD_SIZE": "2",
            "HANGTRACE_DIR": str(tmp_path),
            "LD_LIBRARY_PATH": str(build.simulation),
        },
        "LD_PRELOAD": f"{build.shim} {build.simulation}/libnccl.so.2",
    }
    look = "import os, ctypes; print(len(os.listdir('/proc/self/task')))"
    done = subprocess.run([sys.executable, "-c", look], env=env, capture_output=True, text=True)
    assert (done.stdout, list(tmp_path.iterdir())) == ("1\n", [])


@pytest.mark.parametrize("apart", [False, True])
def test_a_rank_that_never_joins_has_its_stack_in_the_report(story, apart):
    job = story("join:world", "join:world", "wait:never", first="wait:start ", env=launched(), apart=apart)
    expect_hang(job, "missing", [2])
    assert "blocked in read()" in job.live_text()


@pytest.mark.parametrize("apart", [False, True])
def test_tasks_of_one_launcher_that_share_no_communicator_become_jobs_of_their_own(story, apart):
    first, second = "pair:0 sum sync wait:go ", "pair:2 sum sync wait:go "
    job = story(
        first + "wait:end",
        first + "wait:end",
        second + "sum sync",
        second + "wait:end",
        first="wait:start ",
        env=launched(),
        start=False,
        apart=apart,
    )
    job.wait_at("start")
    let_timeouts_pass(1)
    job.start().release("go")
    assert job.wait_for_reports() == ["missing"]
    let_timeouts_pass(2)
    assert job.reports() == ["missing"]
    assert sorted((each["verdict"], each["culprits"]) for each in job.analyze()["jobs"]) == [
        ("healthy", []),
        ("missing", [3]),
    ]


def test_tasks_that_are_still_starting_do_not_tie_two_jobs_together(story):
    job = story(
        "wait:join pair:1 sum sync wait:end",
        "pair:1 sum sync wait:end",
        "wait:join pair:3 sum sync sum sync",
        "pair:3 sum sync wait:end",
        first="wait:start ",
        env={**launched(), "HANGTRACE_TIMEOUT": "4"},
    )
    job.wait_until(lambda: len(list(job.folder.glob("pair*.id"))) == 2, "the ids of both pairs")
    time.sleep(0.25)
    # They are inside ncclCommInitRank, so each is known by its pair and by the launcher's job.
    job.send(SIGSTOP, 1, 3)
    job.release("join", 0, 2)
    time.sleep(0.5)
    job.send(SIGCONT, 1, 3)
    assert job.wait_for_reports() == ["missing"]
    assert sorted(each["verdict"] for each in job.analyze()["jobs"]) == ["healthy", "missing"]


def test_a_run_that_was_killed_while_it_started_does_not_confuse_the_next(story):
    env = launched()
    first = story("join:world", "wait:never", first="wait:start ", env=env)
    expect_hang(first, "missing", [1])
    env["HANGTRACE_DIR"] = str(first.dumps)
    second = story(
        "join:world sum sync wait:end", "wait:data join:world sum sync wait:end", first="wait:start ", env=env
    )
    assert second.wait_for_reports() == ["missing"]
    second.release("data", 1)
    assert second.wait_for_reports(2) == ["missing", "recovered"]
    assert [(each["verdict"], each["ranks_heard"]) for each in second.analyze()["jobs"]] == [
        ("missing", 2),
        ("healthy", 2),
    ]
