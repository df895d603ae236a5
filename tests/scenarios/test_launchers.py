"""The launcher's variables number ranks and name jobs, and never decide who is in a job."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from scenarios.checks import expect_hang

RANKS = 3
SBATCH = {
    "SLURM_JOB_ID": "81",
    "SLURM_JOB_NAME": "train",
    "SLURM_PROCID": "0",
    "SLURM_NTASKS": "3",
    "ENVIRONMENT": "BATCH",
}
SRUN = {**SBATCH, "SLURM_STEP_ID": "2", "SLURM_STEP_NUM_TASKS": "3"}


def hang_under(launch, shared: dict[str, str], variable: str | None = None, numbers=(1, 2, 0), **options):
    """NCCL's rank 1 is late. The launcher gives NCCL's ranks these numbers."""
    env_of = {}
    for rank in range(RANKS):
        # The job reads a sign, and the library takes such a RANK for unset.
        env_of[rank] = {"RANK": f"+{rank}", **({variable: str(numbers[rank])} if variable else {})}
    return launch("late_rank", RANKS, culprit=1, env=shared, env_of=env_of, **options).start()


@pytest.mark.parametrize(
    ("shared", "variable", "name", "restart"),
    [
        ({**SRUN, "SLURM_RESTART_COUNT": "1"}, "SLURM_PROCID", "train-81.2", 1),
        ({"OMPI_COMM_WORLD_SIZE": "3", "PMIX_NAMESPACE": "a@1"}, "OMPI_COMM_WORLD_RANK", "a@1", 0),
        ({"PMI_SIZE": "3"}, "PMI_RANK", None, 0),
        ({**SBATCH, "OMPI_COMM_WORLD_SIZE": "3"}, "OMPI_COMM_WORLD_RANK", "train-81", 0),
    ],
    ids=["srun", "Open MPI", "MPICH", "mpirun in sbatch"],
)
def test_the_launchers_numbers_and_name_are_used(launch, shared, variable, name, restart):
    job = hang_under(launch, shared, variable)
    expect_hang(job, "missing", [2])
    report = job.analyze()
    assert (report["name"], report["restart"]) == (name, restart)
    assert report["culprit_details"][0]["pid"] == job.ranks[1].process.pid


@pytest.mark.parametrize("shared", [{}, SBATCH, SRUN], ids=["no launcher", "sbatch", "one task for all"])
def test_without_numbers_of_their_own_ranks_have_nccls(launch, shared):
    expect_hang(hang_under(launch, shared), "missing", [1])


def test_a_launcher_that_counts_fewer_ranks_than_there_are_is_not_believed(launch):
    job = hang_under(launch, {"PMI_SIZE": "2"}, "PMI_RANK", numbers=(0, 0, 1), apart=True)
    expect_hang(job, "missing", [1])
    # Without the first of the two that share a number, the rest look well numbered.
    job.remove_live_files()
    for file in job.dumps.glob(f"*-{job.ranks[0].process.pid}-*"):
        file.unlink()
    assert job.analyze()["culprits"] == [1]


def test_restarts_and_neighbours_with_one_name_stay_apart(launch):
    def run(culprit: int, restart: int, **more: str):
        env = {"TORCHELASTIC_RUN_ID": "tuesday", "TORCHELASTIC_RESTART_COUNT": str(restart), **more}
        return launch("late_rank", culprit=culprit, env=env).start()

    first = run(0, 0)
    expect_hang(first, "missing", [0])
    together = [run(culprit, 1, HANGTRACE_DIR=str(first.dumps)) for culprit in (1, 2)]
    for job in together:
        assert job.wait_for_reports() == ["missing"]
    jobs = [
        (job["name"], job["restart"], job["culprits"], job["ranks_heard"]) for job in first.analyze()["jobs"]
    ]
    assert jobs == [("tuesday", 0, [0], 3), ("tuesday", 1, [1], 3), ("tuesday", 1, [2], 3)]


def test_ranks_with_different_names_are_still_one_job(launch):
    env_of = {rank: {"TORCHELASTIC_RUN_ID": f"node{rank}"} for rank in range(RANKS)}
    job = launch("late_rank", culprit=1, env_of=env_of).start()
    expect_hang(job, "missing", [1])
    assert [each["name"] for each in job.analyze()["jobs"]] == ["node0"]


@pytest.mark.parametrize("hung", [True, False], ids=["a frozen rank", "another failure"])
def test_the_slurm_recipe_requeues_only_a_job_that_hung(story, build, tmp_path, hung):
    manual = (Path(__file__).parents[2] / "docs/launchers.md").read_text()
    [recipe] = re.findall(r"(?s)```sh\n(#!/bin/bash\n#SBATCH.*?)```", manual)
    env = {"HANGTRACE_DIR": str(tmp_path / "hangtrace/81/0"), "HANGTRACE_ON_HANG": "abort"}
    job = story("wait:go sum sync" if hung else "wait:go fail", "wait:never", env=env)
    if hung:
        job.send(signal.SIGSTOP, 1)
    job.release("go", 0)
    job.wait_for_exits(0)
    job.kill()
    # As Slurm 22.05 does where it has had to kill a rank.
    stubs = 'srun() { [[ $1 == --kill-on-bad-exit ]] && return 143; }; scontrol() { echo "$@"; }\n'
    env = {
        "PATH": f"{build.cli.parent}:/usr/bin:/bin",
        "SLURM_JOB_ID": "81",
        "SLURM_SUBMIT_DIR": str(tmp_path),
    }
    done = subprocess.run(["bash", "-c", stubs + recipe], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == ((75, "requeue 81\n") if hung else (143, ""))
