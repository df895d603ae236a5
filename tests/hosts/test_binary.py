"""What the library exports, and what it needs."""

import re
import subprocess
from pathlib import Path

GLIBC = re.compile(r"(libc|libm|libdl|librt|libpthread|ld-linux[-\w]*)\.so\.\d+")


def read_elf(*arguments):
    return subprocess.run(
        ["readelf", "--wide", *arguments], capture_output=True, text=True, check=True
    ).stdout


def test_it_exports_the_wrappers_dlsym_and_getenv_alone(build):
    rows = [line.split() for line in read_elf("--dyn-syms", build.shim).splitlines()]
    exported = {
        row[7] for row in rows if len(row) > 7 and row[4] in ("GLOBAL", "WEAK", "UNIQUE") and row[6] != "UND"
    }
    table = (Path(__file__).parents[2] / "shim/nccl/table.h").read_text()
    collectives = re.findall(r"HANGTRACE_COLLECTIVE\(X, ([A-Z]\w+)", table)
    wrappers = {f"nccl{name}{form}" for name in collectives for form in ("", "Config")}
    wrappers.update(re.findall(r"(?:X\(|\(X, )(nccl\w+)[,)]", table))
    wrappers.update(re.findall(r"X\((MPI_\w+)", (Path(__file__).parents[2] / "shim/mpi/table.h").read_text()))
    assert exported == {"dlsym", "getenv", *wrappers}
    assert "ncclAllReduce" in exported


def test_it_needs_no_library_beyond_glibcs(build):
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", read_elf("--dynamic", build.shim))
    assert "libc.so.6" in needed
    assert [name for name in needed if not GLIBC.fullmatch(name)] == []


def test_it_does_not_make_the_stack_executable(build):
    assert re.search(r"GNU_STACK.* RW +0x", read_elf("--segments", build.shim))
