"""A file server that says only at close that there was no room."""

from scenarios.checks import expect_one_warning_per_rank, expect_verdict


def on_the_server(build):
    return {"LD_PRELOAD": f"{build.staller}:{build.shim}"}


def test_a_dump_that_does_not_fit_leaves_the_last_good_one(launch, build):
    job = launch("idle", env=on_the_server(build), apart=True).start()
    job.wait_until(lambda: len(list(job.dumps.glob("*.dump"))) == 3, "a dump from each rank")
    job.dumps.with_suffix(".quota").write_text("0")
    job.wait_until(lambda: all(rank.warnings() for rank in job.ranks), "a warning from each rank")
    expect_one_warning_per_rank(job, "quota")
    job.kill()
    job.remove_live_files()
    expect_verdict(job, "healthy", [])


def test_abort_does_not_say_that_dumps_are_saved_when_only_heartbeats_fit(story, build):
    env = {**on_the_server(build), "HANGTRACE_ON_HANG": "abort"}
    job = story("wait:go sum sync", "wait:never", env=env, apart=True)
    job.dumps.with_suffix(".quota").write_text("1000")
    job.release("go", 0)
    assert job.wait_for_exits() == [75, 75]
    assert "abort: the dumps of 2 of 2 processes could not be saved" in job.live_text()


def test_the_doctor_notices(build, tmp_path):
    (tmp_path / "dumps").mkdir()
    (tmp_path / "dumps.quota").write_text("0")
    env = {"HANGTRACE_DIR": str(tmp_path / "dumps"), "LD_PRELOAD": str(build.staller)}
    assert "quota exceeded" in build.hangtrace("doctor", env=env).stdout
