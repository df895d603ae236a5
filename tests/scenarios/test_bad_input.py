"""Bad input gets one warning per process that names it, and never stops the job."""

import pytest

from scenarios.checks import expect_healthy_end, expect_one_warning_per_rank, let_timeouts_pass


@pytest.fixture
def untraced_output(launch) -> list[str]:
    return launch("tour", 2, preload=False).start().finish().stdouts()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HANGTRACE_ENABLE", "perhaps"),
        ("HANGTRACE_TIMEOUT", "soon"),
        ("HANGTRACE_TIMEOUT", "-5"),
        ("HANGTRACE_TIMEOUT", "nan"),
        ("HANGTRACE_MARKS", "some"),
        ("HANGTRACE_ENTRIES", "12many"),
        ("HANGTRACE_ENTRIES", "-1"),
        ("HANGTRACE_ENTRIES", "99999999999999999999999"),
        ("HANGTRACE_STORE", "not a store"),
        ("HANGTRACE_ON_HANG", "explode"),
        ("HANGTRACE_TIMOUT", "5"),
    ],
)
def test_a_bad_variable_is_named_and_the_job_is_traced_anyway(launch, name, value):
    job = launch("tour", 2, env={name: value}).start()
    expect_healthy_end(job)
    expect_one_warning_per_rank(job, name)
    assert all(rank.driver_calls()["hangtrace_mark"] > 0 for rank in job.ranks)


def test_a_malformed_timeout_is_not_taken_for_the_number_it_starts_with(launch):
    job = launch("through_ctypes.py", 2, culprit=1, env={"HANGTRACE_TIMEOUT": "1x"}).start()
    job.wait_at("load_batch", 1)
    let_timeouts_pass(2.5)
    job.release("load_batch", 1)
    expect_healthy_end(job)
    expect_one_warning_per_rank(job, "HANGTRACE_TIMEOUT")


def test_a_timeout_that_is_not_understood_does_not_arm_abort(launch):
    job = launch("tour", 2, env={"HANGTRACE_TIMEOUT": "10 mn", "HANGTRACE_ON_HANG": "abort"}).start()
    expect_healthy_end(job)
    expect_one_warning_per_rank(job, "using 60s, and HANGTRACE_ON_HANG=report")


def test_a_folder_that_cannot_be_made_is_named(launch, untraced_output, tmp_path):
    # A path through a file stops root too, which permissions would not.
    (tmp_path / "file").touch()
    job = launch("tour", 2, env={"HANGTRACE_DIR": str(tmp_path / "file" / "dumps")})
    job.wait_at("start")
    let_timeouts_pass(1)
    job.start().finish()
    assert job.stdouts() == untraced_output
    expect_one_warning_per_rank(job, str(job.dumps))


def test_a_folder_that_stops_being_writable_is_named(launch, untraced_output, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("folder")
    job = launch("tour", 2, env={"HANGTRACE_DIR": str(tmp_path / "link" / "dumps")})
    job.wait_at("start")
    (tmp_path / "new link").symlink_to("file")
    (tmp_path / "new link").replace(tmp_path / "link")
    job.wait_until(lambda: all(rank.warnings() for rank in job.ranks), "a warning from every rank")
    let_timeouts_pass(1)
    job.start().finish()
    assert job.stdouts() == untraced_output
    expect_one_warning_per_rank(job, str(job.dumps))


def test_host_records_name_a_missing_rank_after_a_cuda_failure(launch):
    job = launch("late_rank", culprit=1, env={"SIM_FAIL": "cuModuleLoadData"}).start()
    assert job.wait_for_reports() == ["missing"]
    assert job.analyze()["culprits"] == [1]
    expect_one_warning_per_rank(job, "CUDA_ERROR_UNKNOWN")


@pytest.mark.parametrize("options", [[], ["--json"]], ids=["text", "json"])
@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("absent", ["no such file", "does not exist"]),
        ("bare", ["empty", "no dump", "no hangtrace dump"]),
        ("others", ["no dump", "no hangtrace dump", "not a hangtrace dump"]),
        ("others/blank", ["empty"]),
        ("others/notes.txt", ["not a hangtrace dump", "not a dump"]),
    ],
)
def test_analyze_says_why_a_path_is_unreadable(build, tmp_path, options, name, causes):
    (tmp_path / "bare").mkdir()
    (tmp_path / "others").mkdir()
    (tmp_path / "others" / "blank").touch()
    (tmp_path / "others" / "notes.txt").write_text("Some other program wrote this.\n" * 100)
    done = build.hangtrace("analyze", *options, tmp_path / name)
    assert (done.returncode, done.stdout) == (2, "")
    assert str(tmp_path / name) in done.stderr
    assert any(cause in done.stderr.lower() for cause in causes), done.stderr


def test_a_failure_of_the_fault_probe_gets_one_warning(launch):
    job = launch("late_rank", 2, env={"SIM_FAIL": "cuStreamQuery:20"})
    job.wait_until(lambda: all(rank.warnings() for rank in job.ranks), "a warning from each rank")
    expect_one_warning_per_rank(job, "cuStreamQuery")
