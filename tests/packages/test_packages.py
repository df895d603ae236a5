"""The tarball and the wheel work away from the checkout, on glibc 2.28 and with a CUDA 12 driver."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from scenarios.checks import expect_hang
from scenarios.harness import clean_environment

pytestmark = pytest.mark.skipif("TEST_TARBALL" not in os.environ, reason="tools/package runs these")


def output_of(*command):
    return subprocess.run(
        command, env=clean_environment(), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("anywhere")
    output_of("tar", "-xf", os.environ["TEST_TARBALL"], "--strip-components=1", "-C", folder)
    return folder


def test_no_file_asks_for_a_newer_glibc_or_a_folder_of_the_build(unpacked):
    files = [unpacked / "bin/hangtrace", *unpacked.glob("lib/**/*.so*")]
    assert len(files) == 11
    for file in files:
        text = output_of("readelf", "--dynamic", "--version-info", file)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", text))) <= 28
        assert not re.search(r"PATH\).*\[/|GLIBCXX|GCC_", text)


def test_a_hang_is_reported_and_analysed_under_the_loader_of_glibc_2_28(launch, build, unpacked, tmp_path):
    system = Path(os.environ["TEST_SYSROOT"], "lib64")
    # The job gets the toolchain's C++ libraries, but no libunwind from there or from this machine.
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        (tmp_path / name).symlink_to(system.parents[2] / "lib" / name)
    folders = f"{system}:{tmp_path}:{build.simulation}"
    loader = [system / "ld-2.28.so", "--inhibit-cache", "--inhibit-rpath", "", "--library-path", folders]
    env = {"LD_PRELOAD": str(unpacked / "lib/libhangtrace.so")}
    job = launch("late_rank", culprit=1, env=env, launcher=loader).start()
    assert job.wait_for_reports() == ["missing"]
    mapped = Path(f"/proc/{job.ranks[0].process.pid}/maps").read_text()
    assert "libc-2.28.so" in mapped
    assert f"{unpacked}/lib/hangtrace/libunwind" in mapped
    assert "blocked in read()" in job.live_text()
    assert "ranks 0, 2 inside cuStreamSynchronize" in job.live_text()
    command = [
        loader[0],
        "--inhibit-cache",
        "--library-path",
        system,
        unpacked / "bin/hangtrace",
        "analyze",
        "--json",
        job.dumps,
    ]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    assert (report["verdict"], report["culprits"]) == ("missing", [1])
    assert "all_reduce" in report["operation"]["call_site"]


def test_there_is_machine_code_for_every_gpu_from_sm_75(unpacked):
    known = re.findall(r"compute_(\d+)", output_of(os.environ["TEST_NVCC"], "--list-gpu-arch"))
    built = re.findall(rb"-arch sm_(\d+) ", (unpacked / "lib/libhangtrace.so").read_bytes())
    assert set(map(int, built)) == {number for number in map(int, known) if number >= 75}


@pytest.mark.parametrize(("target", "gpus"), [("sm_75", ["sm_75", "sm_80", "sm_90"]), ("sm_90", ["sm_90"])])
def test_the_assembler_of_cuda_12_0_takes_the_ptx(unpacked, tmp_path, target, gpus):
    library = (unpacked / "lib/libhangtrace.so").read_bytes()
    [ptx] = re.findall(rb"\.version 8\.0\n\.target " + target.encode() + rb"[^\0]*", library)
    (tmp_path / "marks.ptx").write_bytes(ptx)
    assert "release 12.0" in output_of(os.environ["TEST_PTXAS"], "--version")
    for gpu in gpus:
        output_of(os.environ["TEST_PTXAS"], "-arch", gpu, tmp_path / "marks.ptx", "-o", tmp_path / gpu)
        assert b"hangtrace_count" in (tmp_path / gpu).read_bytes()


def test_the_wheel_traces_a_job_from_a_new_environment(launch, tmp_path):
    new = tmp_path / "environment"
    output_of(sys.executable, "-m", "venv", new)
    output_of(new / "bin/pip", "install", "--no-index", os.environ["TEST_WHEEL"])
    run = [new / "bin/hangtrace", "run", "--"]
    assert output_of(*run, "printenv", "LD_PRELOAD") == f"{new}/lib/libhangtrace.so\n"
    expect_hang(launch("late_rank", culprit=1, preload=False, launcher=run).start(), "missing", [1])
    assert (new / "share/man/man1/hangtrace.1").exists()
    assert (new / "share/bash-completion/completions/hangtrace").exists()
