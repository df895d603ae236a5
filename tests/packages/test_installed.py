"""What tools/install leaves in the prefix that TEST_PREFIX names."""

import os
import subprocess
from pathlib import Path

import pytest
from scenarios.checks import expect_hang

pytestmark = pytest.mark.skipif("TEST_PREFIX" not in os.environ, reason="TEST_PREFIX names no installation")
PREFIX = Path(os.environ.get("TEST_PREFIX", ""))


def test_it_takes_25_mib_at_most():
    assert sum(file.stat().st_size for file in PREFIX.rglob("*") if file.is_file()) <= 25 << 20


def test_the_library_holds_no_assertion_that_could_abort_the_job():
    library = PREFIX / "lib/libhangtrace.so"
    assert [
        text for text in (b"__glibcxx_assert_fail", b"this->size()\0") if text in library.read_bytes()
    ] == []
    assert "__assert_fail" not in subprocess.check_output(
        ["readelf", "--wide", "--dyn-syms", library], text=True
    )


def test_it_reports_a_hang(launch):
    run = [PREFIX / "bin/hangtrace", "run", "--"]
    expect_hang(launch("late_rank", culprit=1, preload=False, launcher=run).start(), "missing", [1])


def test_the_inspector_loads_its_own_copy_of_elfutils_and_links_none(launch):
    job = launch("late_rank", culprit=1).start()
    job.wait_for_reports()
    command = [PREFIX / "bin/hangtrace", "analyze", job.dumps]
    done = subprocess.run(command, env={"LD_DEBUG": "files"}, capture_output=True, text=True)
    assert "kit.cc" in done.stdout
    loaded = {
        Path(line.split()[-1]).resolve() for line in done.stderr.splitlines() if "calling init:" in line
    }
    assert {(PREFIX / "lib/hangtrace" / name).resolve() for name in ("libdw.so.1", "libelf.so.1")} <= loaded
    assert b"invalid DWARF" not in (PREFIX / "bin/hangtrace").read_bytes()
