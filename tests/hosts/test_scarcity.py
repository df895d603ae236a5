"""Machines that lack space, rights, descriptors or libunwind."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from scenarios.checks import expect_one_warning_per_rank, let_timeouts_pass
from scenarios.harness import Build, Job

from hosts.steering import for_two_timeouts, late, until_reported

NOBODY = 65534
OWN_MOUNTS = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]


@functools.cache
def can_mount():
    command = [*OWN_MOUNTS, "mount", "-t", "tmpfs", "none", "/dev/shm"]
    return shutil.which("unshare") and subprocess.run(command, capture_output=True).returncode == 0


def after_mounting(script):
    """A launcher that gives a rank mounts of its own."""
    if not can_mount():
        pytest.skip("this user may not create a mount namespace")
    return [*OWN_MOUNTS, "sh", "-ec", f'{script}; exec "$@"', "sh"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('mount -t tmpfs -o size=4k none "$HANGTRACE_DIR"; echo >"$HANGTRACE_DIR/filler"', "No space left"),
        ('mount -t tmpfs -o ro none "$HANGTRACE_DIR"', "Read-only"),
    ],
    ids=["full", "read-only"],
)
def test_a_folder_that_takes_nothing_leaves_the_stuck_rank_to_speak(both_ways, script, cause):
    def steer(job, traced):
        job.wait_until(lambda: not traced or "stuck" in job.reports(), "the stuck rank's line")
        job.release("load_batch", 1)

    job = both_ways(*late(), steer=steer, launcher=after_mounting(f'mkdir -p "$HANGTRACE_DIR"; {script}'))
    expect_one_warning_per_rank(job, cause)
    assert job.exits() == [0, 0]


@pytest.mark.parametrize(
    "script",
    [
        "mount -t tmpfs -o size=4k none /dev/shm; echo >/dev/shm/filler",
        "mount -t tmpfs -o ro none /dev/shm",
        "mount -t tmpfs none /dev",
    ],
    ids=["full", "read-only", "absent"],
)
def test_a_hang_is_reported_without_shared_memory(both_ways, script):
    job = both_ways(*late(), steer=until_reported, launcher=after_mounting(script))
    expect_one_warning_per_rank(job, "/dev/shm")
    assert job.exits() == [0, 0]


@pytest.mark.parametrize(
    "script",
    [
        'ln -s "$JOB_DIR/elsewhere" /dev/shm/hangtrace-0',
        "mkdir -m 777 /dev/shm/hangtrace-0",
        f"mkdir /dev/shm/hangtrace-0; chown {NOBODY} /dev/shm/hangtrace-0",
    ],
    ids=["a link", "open to all", "another user's"],
)
def test_live_files_are_kept_out_of_a_planted_folder(story, script):
    if "chown" in script and os.geteuid():
        pytest.skip("only root can give a folder away")
    mounts = f'mount -t tmpfs none /dev/shm; mkdir -p "$JOB_DIR/elsewhere"; {script}'
    job = story(*late(), launcher=after_mounting(mounts))
    assert job.wait_for_verdicts() == ["missing"]
    expect_one_warning_per_rank(job, "/dev/shm")
    assert list((job.folder / "elsewhere").iterdir()) == []
    assert os.listdir(f"/proc/{job.ranks[0].process.pid}/root/dev/shm/hangtrace-0") == []


def test_a_limit_on_file_size_below_the_live_files_raises_no_signal(both_ways):
    job = both_ways(*late(), steer=until_reported, launcher=["prlimit", f"--fsize={1 << 20}"])
    expect_one_warning_per_rank(job, "limit on file size")
    assert job.exits() == [0, 0]


def test_nor_does_one_below_a_dumps_size(both_ways):
    def steer(job, traced):
        job.wait_at("limit")
        for rank in job.ranks:
            subprocess.run(["prlimit", f"--pid={rank.process.pid}", "--fsize=100"], check=True)
        job.release("limit")
        for_two_timeouts(job, traced)

    job = both_ways(*late(before="wait:limit"), steer=steer, env={"SIM_CALLS_FILE": ""})
    assert job.exits() == [0, 0]
    assert list(job.dumps.glob(".*")) == []


def test_tracing_resumes_after_the_job_has_used_every_descriptor(both_ways):
    def steer(job, traced):
        job.wait_at("full")
        let_timeouts_pass(1.5 * traced)
        job.release("full")
        until_reported(job, traced)

    assert both_ways(*late(before="use_every_descriptor:full"), steer=steer).exits() == [0, 0]


def test_a_job_with_few_descriptors_gets_its_report(both_ways):
    job = both_ways(*late(), steer=until_reported, launcher=["prlimit", "--nofile=16"])
    assert job.exits() == [0, 0]


def test_without_libunwind_a_hang_is_reported_with_call_sites(both_ways, build, tmp_path):
    (tmp_path / "libunwind.so.8").touch()

    def steer(job, traced):
        if traced:
            job.wait_for_verdicts()
            assert "/libunwind" not in Path(f"/proc/{job.ranks[0].process.pid}/maps").read_text()
            assert "kit.cc" in job.analyze()["operation"]["call_site"]
        until_reported(job, traced)

    job = both_ways(*late(), steer=steer, env={"LD_LIBRARY_PATH": f"{tmp_path}:{build.simulation}"})
    assert [rank.warnings() for rank in job.ranks] == [[], []]


def test_without_elfutils_the_inspector_gives_the_verdict_and_the_doctor_says_what_is_lacking(
    story, build, tmp_path
):
    (tmp_path / "libdw.so.1").touch()
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    job = story(*late())
    job.wait_for_verdicts()
    text = build.hangtrace("analyze", job.dumps, env=env).stdout
    assert text.startswith("hangtrace: missing: rank 1")
    assert "job+0x" in text
    assert "no libdw" in build.hangtrace("doctor", env=env).stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test runs as an ordinary user already")
def test_an_ordinary_user_gets_a_report_with_stacks(build):
    # pytest's own folders, and perhaps the build, are closed to other users.
    with tempfile.TemporaryDirectory() as name:
        copy = Path(name)
        for file in [
            "shim/libhangtrace.so",
            "tests/jobs/job",
            "tests/sim/libnccl.so.2",
            "tests/sim/libcuda.so.1",
        ]:
            (copy / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(build.folder / file, copy / file)
        subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
        become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        outputs = []
        for traced in (False, True):
            job = Job(Build(copy), copy / f"job{traced}")
            job.folder.chmod(0o777)
            try:
                steps = {
                    rank: {"JOB_STEPS": f"join:world sum sync wait:start {own}"}
                    for rank, own in enumerate(late())
                }
                mounts = after_mounting("mount -t tmpfs none /dev/shm")
                job.spawn("scripted", 2, env_of=steps, preload=traced, launcher=[*mounts, *become])
                until_reported(job.start(), traced)
                outputs.append(job.finish().stdouts())
            finally:
                job.close()
        assert outputs[1] == outputs[0]
        assert "blocked in read()" in job.live_text()
        assert [rank.warnings() for rank in job.ranks] == [[], []]
        assert {file.stat().st_uid for file in job.dumps.iterdir()} == {NOBODY}
