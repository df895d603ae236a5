"""Legal uses of NCCL that are easy for a tracer to get wrong."""

import os
import subprocess
import sys

import pytest

from scenarios.checks import expect_hang, expect_no_alarm
from scenarios.harness import PATIENCE, clean_environment

NONBLOCKING = {"JOB_NONBLOCKING": "1"}


def test_a_stream_destroyed_before_its_launch_was_polled_is_not_touched(launch):
    expect_no_alarm(launch("destroys_a_stream_unpolled", 2, env=NONBLOCKING).start())


def test_a_per_thread_stream_is_not_confused_with_the_pollers(launch):
    expect_hang(launch("polls_from_another_thread", 2, culprit=1, env=NONBLOCKING).start(), "missing", [1])


def test_a_rejected_split_does_not_change_the_next_childs_identity(launch):
    job = launch("retries_a_rejected_split", 2, culprit=1).start()
    expect_hang(job, "missing", [1])
    assert "rejected" in job.ranks[1].stdout()


@pytest.mark.parametrize("enable", ["0", "1"])
def test_each_library_reaches_its_own_copy_of_nccl(build, tmp_path, enable):
    user = build.folder / "tests/jobs/libnccl_user.so"
    for source, copy in [(user, "second.so"), (build.simulation / "libnccl.so.2", "libnccl.so.3")]:
        (tmp_path / copy).write_bytes(source.read_bytes().replace(b"libnccl.so.2\0", b"libnccl.so.3\0"))
    host = "import ctypes, sys; print([ctypes.CDLL(path).use_nccl() for path in sys.argv[1:]])"
    env = {
        **clean_environment(),
        "LD_LIBRARY_PATH": os.pathsep.join([str(build.simulation), str(tmp_path)]),
        "LD_PRELOAD": str(build.shim),
        "HANGTRACE_DIR": str(tmp_path / "dumps"),
        "HANGTRACE_ENABLE": enable,
        "SIM_DIR": str(tmp_path),
    }
    command = [sys.executable, "-c", host, user, tmp_path / "second.so", user]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout) == (0, "[1, 1, 1]\n"), done.stderr
    assert done.stderr.count("a second copy of NCCL") == int(enable)
