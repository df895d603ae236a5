"""The script that compares the table of wrappers with a release finds each kind of fault."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools/scripts/check_table.py"
SEND = "ncclResult_t ncclSend(const void* data, size_t count, {}, ncclComm_t comm, cudaStream_t stream);\n"
RIGHT = (
    SEND.format("ncclDataType_t type, /* a rank */ int peer") + "ncclResult_t ncclGetVersion(int* version);\n"
)


def check(folder, header, exports=""):
    (folder / "nccl.h").write_text(header)
    (folder / "exports.txt").write_text(exports)
    return subprocess.run([sys.executable, "-B", SCRIPT, folder], capture_output=True, text=True)


def test_wrapped_and_ignored_calls_pass(tmp_path):
    done = check(tmp_path, RIGHT, "ncclSend\npncclSend\n")
    assert (done.returncode, done.stderr) == (0, "")
    assert "2 calls, 1 wrapped, 1 ignored" in done.stdout


@pytest.mark.parametrize(
    ("header", "exports", "fault"),
    [
        (
            RIGHT + "ncclResult_t ncclBarrier(ncclComm_t comm);",
            "",
            "ncclBarrier is neither wrapped nor ignored",
        ),
        (RIGHT, "ncclBarrier", "ncclBarrier is neither wrapped nor ignored"),
        (RIGHT, "ncclRecv", "no header declares it"),
        (SEND.format("int peer, ncclDataType_t type"), "", "ncclSend takes (pointer, size, peer, type,"),
        (SEND.format("ncclDataType_t type, int peer, int tag"), "", "ncclSend takes"),
    ],
)
def test_a_fault_is_named(tmp_path, header, exports, fault):
    done = check(tmp_path, header, exports)
    assert done.returncode == 1
    assert fault in done.stderr
