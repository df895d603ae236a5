"""A process that never calls NCCL gets no thread, file or output."""

import subprocess
import sys

import pytest
from scenarios.harness import PATIENCE, clean_environment

# A shell blocks signals while it starts a program, so it reads its own status.
LOOK = """ls /proc/$$/task | wc -l; ls /proc/$$/fd; grep -c /dev/shm /proc/$$/maps
while read -r line; do case $line in Sig[BIC]*) echo "$line" ;; esac; done </proc/$$/status"""
PYTHON_LOOK = "import os; print(len(os.listdir('/proc/self/task')), os.listdir('/proc/self/fd')); exit(3)"
UNWIND = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).unwind_twice());"
USE_NCCL = "import ctypes, sys; print(ctypes.CDLL(sys.argv[2]).use_nccl());"


@pytest.fixture
def compare(build, tmp_path):
    def run(*command):
        env = {
            **clean_environment(),
            "TMPDIR": str(tmp_path),
            "SIM_DIR": str(tmp_path),
            "LD_LIBRARY_PATH": str(build.simulation),
        }
        outcomes = []
        for more in ({}, {"LD_PRELOAD": str(build.shim)}):
            done = subprocess.run(command, env=env | more, capture_output=True, text=True, timeout=PATIENCE)
            outcomes.append((done.returncode, done.stdout, done.stderr))
        assert outcomes[1] == outcomes[0]
        return done

    return run


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_shell_is_left_alone(compare, tmp_path, shell):
    done = compare("env", "HANGTRACE_MARKS=?", shell, "-c", f"{LOOK}; exit 3")
    assert (done.returncode, done.stdout.split()[0]) == (3, "1")
    assert list(tmp_path.iterdir()) == []


def test_python_is_left_alone(compare, tmp_path):
    done = compare(sys.executable, "-c", PYTHON_LOOK)
    assert (done.returncode, done.stdout.split()[0]) == (3, "1")
    assert list(tmp_path.iterdir()) == []


def test_an_extension_of_python_throws_and_exits_a_thread(compare, build, tmp_path):
    done = compare(sys.executable, "-c", UNWIND + PYTHON_LOOK, build.host("libthrower.so"))
    assert done.stdout.split()[:2] == ["2", "1"]
    assert list(tmp_path.iterdir()) == []


def test_it_does_so_too_once_tracing_has_loaded_libunwind(compare, build, tmp_path):
    user = build.folder / "tests/jobs/libnccl_user.so"
    done = compare(sys.executable, "-c", USE_NCCL + UNWIND, build.host("libthrower.so"), user)
    assert (done.returncode, done.stdout) == (0, "1\n2\n")
    assert list(tmp_path.glob("hangtrace-*/*.dump"))
