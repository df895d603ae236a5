"""An export appears whole or not at all, only for its owner, and never in place of the evidence."""

import json
import os
import shutil
import stat
import subprocess

import pytest

from export.dumps import RECORDED

JOB = RECORDED / "missing"
FORMATS = ["html", "perfetto"]


def run(build, out, kind="perfetto", source=JOB, **options):
    return build.hangtrace("export", "--format", kind, source, "-o", out, **options)


def expect_refusal(done, words: str) -> None:
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


@pytest.mark.parametrize("kind", FORMATS)
def test_only_the_owner_can_read_it_even_where_it_replaces_a_public_file(build, tmp_path, kind):
    out = tmp_path / "out"
    out.write_text("old")
    out.chmod(0o666)
    done = run(build, out, kind, launcher=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    assert (done.returncode, done.stderr) == (0, "")
    assert "rank 1 has not called AllReduce #2" in out.read_text()
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_write_that_fails_halfway_leaves_the_old_file_and_nothing_else(build, tmp_path, kind):
    out = tmp_path / "out"
    out.write_text("old")
    done = run(build, out, kind, launcher=["sh", "-c", 'ulimit -f 2; exec "$@"', "sh"])
    expect_refusal(done, f"cannot write {out}: File too large")
    assert (os.listdir(tmp_path), out.read_text()) == (["out"], "old")


@pytest.mark.parametrize("out", ["absent/out", "folder", "new/", "file/out"])
def test_a_place_that_cannot_take_a_file_is_named(build, tmp_path, out):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    expect_refusal(run(build, f"{tmp_path}/{out}"), f"cannot write {tmp_path}/{out}: ")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "folder"]


def test_a_dash_is_standard_output(build):
    assert json.loads(run(build, "-").stdout)["otherData"]["verdict"] == "missing"


def test_a_pipe_is_written_to_and_not_replaced(build, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with subprocess.Popen(["cat", pipe], stdout=subprocess.PIPE) as reader:
        try:
            assert run(build, pipe).returncode == 0
            assert pipe.is_fifo()
            assert json.load(reader.stdout)["otherData"]["culprits"] == [1]
        finally:
            reader.kill()


def test_a_link_stays_a_link(build, tmp_path):
    (tmp_path / "real").touch()
    (tmp_path / "link").symlink_to("real")
    assert run(build, tmp_path / "link").returncode == 0
    assert (tmp_path / "link").is_symlink()
    assert "traceEvents" in (tmp_path / "real").read_text()


def test_it_replaces_neither_a_dump_nor_an_input(build, tmp_path):
    dumps = shutil.copytree(JOB, tmp_path / "dumps")
    log = tmp_path / "job.log"
    shutil.copy(RECORDED.parent / "scenarios" / "missing.log", log)
    for source, out in [(dumps, next(dumps.glob("*.hang"))), (log, log)]:
        before = out.read_bytes()
        expect_refusal(run(build, out, source=source), "will not replace")
        assert out.read_bytes() == before


def test_bad_usage_and_unreadable_input_write_nothing(build, tmp_path):
    out = tmp_path / "out"
    expect_refusal(run(build, out, kind="pdf"), "perfetto")
    expect_refusal(run(build, out, source=tmp_path), "no dumps")
    expect_refusal(build.hangtrace("export", "--format", "html", JOB), "--output")
    assert os.listdir(tmp_path) == []


def test_a_corrupt_dump_is_named_and_the_rest_are_exported(build, tmp_path):
    dumps = shutil.copytree(JOB, tmp_path / "dumps")
    (dumps / "torn.dump").write_bytes(next(JOB.glob("*.hang")).read_bytes()[:100])
    done = run(build, "-", "html", dumps)
    assert (done.returncode, "torn.dump" in done.stderr) == (0, True)
    assert "<dt>Unreadable inputs</dt><dd>1</dd>" in done.stdout


def test_job_chooses_among_several(build, export):
    jobs = json.loads(build.hangtrace("analyze", "--json", RECORDED / "dead", JOB).stdout)["jobs"]
    for job in jobs:
        trace = json.loads(export("perfetto", RECORDED / "dead", JOB, "--job", job["job"]).read_text())
        assert trace["otherData"]["verdict"] == job["verdict"]
    assert len(jobs) == 2
