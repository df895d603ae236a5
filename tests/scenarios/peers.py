"""Jobs of the real PyTorch and MPI, on the CPU. TEST_TORCH_PYTHON names another Python that has PyTorch."""

import os
import socket
import time

import pytest

from scenarios.harness import JOBS_FOLDER, Job

PYTHON = os.environ.get("TEST_TORCH_PYTHON", "/usr/bin/python3")
SCRIPT = [PYTHON, "-B", JOBS_FOLDER / "with_peers.py"]
TIMEOUT = 2.0
PATIENCE = 90.0
OPEN_MPI = [
    "mpirun.openmpi",
    "--allow-run-as-root",
    "--oversubscribe",
    "--bind-to",
    "none",
    "--mca",
    "btl",
    "self,vader",
]


def steps_for(steps, first):
    return {f"JOB_STEPS_{rank}": f"{first} {own}" for rank, own in enumerate(steps)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.fixture
def torch_story(launch):
    """Takes each rank's steps, as in tests/jobs/with_peers.py. All import PyTorch and do `first` before."""

    def spawn(*steps, first="init", env=None, **options) -> Job:
        env = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": free_port(),
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
            "HANGTRACE_TIMEOUT": f"{TIMEOUT:g}",
            **steps_for(steps, f"torch wait:imported {first} wait:start"),
            **(env or {}),
        }
        job = launch("", len(steps), command=SCRIPT, env=env, patience=PATIENCE, **options)
        job.release("imported")
        return job.start()

    return spawn


def report_text(job):
    return job.build.hangtrace("analyze", job.dumps).stdout


def expect_quiet(job):
    time.sleep(2 * TIMEOUT)
    assert job.reports() == []
    assert job.analyze()["verdict"] == "healthy"
