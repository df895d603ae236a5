"""Waits in Gloo, c10d's stores and MPI."""

import os
import signal
import subprocess
import time

import pytest

from scenarios.checks import expect_hang, expect_healthy_end, expect_verdict
from scenarios.harness import JOBS_FOLDER
from scenarios.peers import OPEN_MPI, PATIENCE, SCRIPT, TIMEOUT, expect_quiet, report_text, steps_for
from scenarios.schema import expect_to_fit_the_schema

GLOO_AND_NCCL = "init nccl"


def test_a_rank_that_is_late_for_a_gloo_barrier_is_missing(torch_story, tmp_path):
    job = torch_story("barrier", "stuck", "barrier", first=GLOO_AND_NCCL)
    expect_hang(job, "missing", [1])
    text = report_text(job)
    assert "rank 1 has not come to the Gloo call" in text
    assert "in load_batch" in text
    assert "waiting in Gloo, at with_peers.py" in text
    report = job.analyze()
    expect_to_fit_the_schema(report)
    assert (report["operation"]["call"], report["undecided"]) == ("Gloo", False)
    assert report["operation"]["call_site"].endswith("in barrier")
    for verb in (
        ["show", "--rank", "0"],
        ["top", "--once"],
        ["metrics"],
        ["diff"],
        ["export", "--format", "html", "-o", tmp_path / "a.html"],
    ):
        done = job.build.hangtrace(*verb, job.dumps)
        assert done.returncode in (0, 1), done.stderr


def test_ranks_in_nccl_and_in_gloo_that_need_each_other_are_a_deadlock(torch_story):
    job = torch_story("barrier", "barrier", "sum", first=GLOO_AND_NCCL)
    expect_hang(job, "deadlock", [0, 1, 2])
    assert [link["operation"]["call"] for link in job.analyze()["chain"]] == ["AllReduce", "Gloo"]


def test_the_wait_is_followed_from_nccl_through_the_store(torch_story):
    job = torch_story("sum", "get:key", "stuck", first=GLOO_AND_NCCL, apart=True)
    expect_hang(job, "missing", [2])
    assert "rank 1 in the c10d store call" in report_text(job)


def test_where_several_ranks_may_be_needed_the_report_says_so(torch_story):
    job = torch_story("barrier", "stuck", "wait:never")
    expect_hang(job, "missing", [1, 2])
    assert job.analyze()["undecided"]
    assert "which of several ranks a call outside NCCL waits for" in report_text(job)


def test_a_wait_that_polls_a_file_is_one_wait(torch_story):
    expect_hang(torch_story("stuck", "get:key", first="file_store"), "missing", [0])


def test_a_wait_that_polled_until_just_before_a_clean_exit_is_over(torch_story):
    steps = "sleep:5 put:key", "get:key"
    expect_healthy_end(torch_story(*steps, first="file_store nccl", env={"HANGTRACE_TIMEOUT": "24"}))


@pytest.mark.parametrize(("first", "way"), [("init", "gloo"), ("init", "store"), ("file_store", "store")])
def test_many_short_waits_are_healthy(torch_story, first, way):
    expect_quiet(torch_story(*[f"serve:{way} wait:end"] * 2, first=first))


def test_a_long_wait_of_a_background_thread_is_healthy(torch_story):
    expect_quiet(torch_story("wait:end", "in_background:barrier wait:end"))


@pytest.mark.parametrize(("action", "exits"), [("abort", [0, 0]), ("abort-any", [75, 75])])
def test_only_abort_any_ends_a_job_that_waits_outside_nccl(torch_story, action, exits):
    job = torch_story(
        "sleep:9 barrier sleep:1", "barrier sleep:1", first=GLOO_AND_NCCL, env={"HANGTRACE_ON_HANG": action}
    )
    assert job.wait_for_exits() == exits
    assert job.reports() == ["missing", "recovered" if action == "abort" else "abort"]
    expect_verdict(job, *(("healthy", []) if action == "abort" else ("missing", [0])))


def test_a_rank_that_fails_on_the_librarys_own_timeout_is_not_blamed(torch_story):
    job = torch_story("stuck", "get:key", first="init:4", env={"HANGTRACE_TIMEOUT": "10"})
    assert job.wait_for_exits(1) == [1]
    job.send(signal.SIGTERM, 0)
    job.wait_for_exits()
    expect_verdict(job, "missing", [0])
    assert job.analyze()["before_timeout"] == "given-up"


def under_mpirun(launch, ranks, mpirun, command, env):
    env = {"HANGTRACE_TIMEOUT": f"{TIMEOUT:g}", "WORLD_SIZE": str(ranks), **env}
    job = launch(
        "", 1, command=["env", "-u", "RANK", *mpirun, "-n", str(ranks), *command], env=env, patience=PATIENCE
    )
    job.size = ranks
    return job


@pytest.fixture
def mpi_job(launch):
    jobs = []
    yield lambda *arguments: jobs.append(under_mpirun(launch, *arguments)) or jobs[-1]
    # Its ranks have process groups of their own.
    for job in jobs:
        job.send(signal.SIGTERM)
        job.wait_for_exits()


def test_the_wait_is_followed_from_nccl_through_mpi(mpi_job):
    job = mpi_job(3, OPEN_MPI, SCRIPT, steps_for(["sum", "mpi_recv:2", "stuck"], "mpi nccl"))
    job.wait_until(lambda: "in load_batch" in job.live_text(), "a report")
    expect_verdict(job, "missing", [2])
    assert "rank 1 in the MPI call, called at with_peers.py" in report_text(job)


def test_many_short_waits_in_mpi_are_healthy(mpi_job):
    job = mpi_job(2, OPEN_MPI, SCRIPT, steps_for(["serve:mpi"] * 2, "mpi nccl")).finish()
    assert "MPI" not in job.live_text()
    expect_verdict(job, "healthy", [])


@pytest.mark.parametrize("kind", ["openmpi", "mpich"])
def test_a_spinning_call_is_seen_without_sampling_and_names_its_peer(mpi_job, build, tmp_path, kind):
    program = tmp_path / "with_mpi"
    nccl = ["-Wl,--no-as-needed", build.simulation / "libnccl.so.2", f"-Wl,-rpath-link,{build.simulation}"]
    subprocess.run([f"mpicxx.{kind}", "-g", JOBS_FOLDER / "with_mpi.cc", *nccl, "-o", program], check=True)
    mpirun = OPEN_MPI if kind == "openmpi" else ["mpirun.mpich", "-launcher", "fork", "-hosts", "127.0.0.1"]
    job = mpi_job(3, mpirun, [program], {"PMI_JOBID": f"{os.getpid()}.{time.time()}"})
    job.wait_until(lambda: "rank 2 has not come to the MPI call" in job.live_text(), "a report")
    assert sorted(job.stdouts()[0].splitlines()) == [f"{n} got {(n + 2) % 3} with tag 7" for n in range(3)]
    expect_verdict(job, "missing", [2])
    text = report_text(job)
    assert "the MPI call, called at with_mpi.cc" in text
    assert "prepare_data" in text
