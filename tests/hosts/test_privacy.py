"""Dumps are private to their user, and the default folder cannot be planted."""

import os
import stat

import pytest
from scenarios.checks import expect_one_warning_per_rank
from scenarios.harness import LIVE_FOLDER

from hosts.steering import late


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("folder", ["default", "named"])
def test_files_are_private_under_any_umask(story, tmp_path, folder):
    dumps = tmp_path / (f"hangtrace-{os.geteuid()}" if folder == "default" else "new/dumps")
    env = {"TMPDIR": str(tmp_path), "HANGTRACE_DIR": "" if folder == "default" else str(dumps)}
    job = story(*late(), env=env, launcher=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    assert job.wait_for_verdicts() == ["missing"]
    job.kill()
    files = [*dumps.iterdir(), *job.ranks[0].live_files()]
    assert {".dump", ".hang", ".notice", ".live"} <= {file.suffix for file in files}
    assert {mode_of(file) for file in files} == {0o600}
    assert (mode_of(dumps), mode_of(LIVE_FOLDER)) == (0o700, 0o700)


@pytest.mark.parametrize("planted", ["a link", "open to all", "another user's"])
def test_a_planted_default_folder_is_refused(story, tmp_path, planted):
    default = target = tmp_path / f"hangtrace-{os.geteuid()}"
    if planted == "a link":
        target = tmp_path / "elsewhere"
        default.symlink_to(target)
    target.mkdir(0o700)
    if planted == "open to all":
        target.chmod(0o777)
    if planted == "another user's":
        if os.geteuid() != 0:
            pytest.skip("only root can give a folder away")
        os.chown(target, 65534, 65534)
    job = story(*late(), env={"TMPDIR": str(tmp_path), "HANGTRACE_DIR": ""})
    job.wait_until(lambda: "stuck" in job.reports(), "the stuck rank's line")
    job.release("load_batch", 1)
    expect_one_warning_per_rank(job.finish(), str(default))
    assert list(target.iterdir()) == []


def test_a_link_in_place_of_a_dump_is_replaced_and_not_followed(story, tmp_path):
    victim = tmp_path / "victim"
    victim.write_text("kept")
    job = story("wait:end")
    job.wait_until(lambda: list(job.dumps.glob("*.dump")), "a heartbeat")
    [dump] = job.dumps.glob("*.dump")
    (job.dumps / "link").symlink_to(victim)
    (job.dumps / "link").replace(dump)
    job.wait_until(lambda: not dump.is_symlink(), "the next heartbeat")
    assert victim.read_text() == "kept"
