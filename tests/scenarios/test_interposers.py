"""The library shares NCCL's calls with other preloaded libraries."""

import subprocess
import sys

import pytest

from scenarios.harness import PATIENCE, clean_environment

# With RTLD_LOCAL, RTLD_NEXT does not find NCCL, and the library has to search for it.
PROGRAM = """
import ctypes, sys
ctypes.CDLL("libnccl.so.2", mode=getattr(ctypes, sys.argv[1]))
process, comm = ctypes.CDLL(None), ctypes.c_void_p()
assert process.ncclCommInitAll(ctypes.byref(comm), 1, None) == 0
assert process.ncclCommDestroy(comm) == 0
print(process.bypass_take_nanoseconds() != 0)
"""


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_a_call_passes_through_an_earlier_interposer_and_reaches_nccl(build, tmp_path, scope):
    env = {
        **clean_environment(),
        "LD_PRELOAD": f"{build.folder / 'tools/benchmarks/libbypass.so'}:{build.shim}",
        "LD_LIBRARY_PATH": str(build.simulation),
        "SIM_DIR": str(tmp_path),
        "HANGTRACE_DIR": str(tmp_path),
    }
    command = [sys.executable, "-c", PROGRAM, scope]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, "True\n", "")
    assert list(tmp_path.glob("*.dump"))
