"""Several jobs in one folder: `hangtrace jobs`, and choosing one with --job."""

import json
import os.path
import time

import pytest

from scenarios.checks import expect_healthy_end
from scenarios.harness import PATIENCE
from scenarios.synthetic import finding, report_of, synth


def jobs_in(build, *paths) -> list[dict]:
    done = build.hangtrace("jobs", "--json", *paths)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["jobs"]


@pytest.fixture
def planted(build, tmp_path):
    """Two runs of "train" and then "eval", oldest first."""
    return [
        synth(build, 16, tmp_path, "dead", seed=1, options=["--name", "train"]),
        synth(build, 16, tmp_path, "missing", seed=2, options=["--name", "train", "--restart", "1"]),
        synth(build, 4, tmp_path, "none", seed=3, options=["--name", "eval"]),
    ]


def test_jobs_are_listed_oldest_first(build, tmp_path, planted):
    jobs = jobs_in(build, tmp_path)
    assert [finding(job) for job in jobs] == planted
    assert [(job["name"], job["restart"], job["ranks_heard"]) for job in jobs] == [
        ("train", 0, 16),
        ("train", 1, 16),
        ("eval", 0, 4),
    ]
    assert jobs[0]["hosts"] == ["n00000", "n00001"]
    assert [job["job"] for job in jobs] == [job["job"] for job in report_of(build, tmp_path)["jobs"]]

    heading, *rows = (line.split() for line in build.hangtrace("jobs", tmp_path).stdout.splitlines())
    assert heading == ["ID", "NAME", "RESTART", "STARTED", "RANKS", "HOSTS", "STATE", "VERDICT"]
    started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(jobs[1]["started"]))
    assert len(rows) == 3
    assert rows[1] == [jobs[1]["job"], "train", "1", started, "16/16", "2", "running", "missing"]


def test_a_job_is_chosen_by_id_by_prefix_or_as_the_newest_of_its_name(build, tmp_path, planted):
    first = jobs_in(build, tmp_path)[0]["job"]
    for wanted, index in [(first, 0), (first[:6], 0), ("train", 1), ("eval", 2)]:
        assert finding(report_of(build, "--job", wanted, tmp_path)) == planted[index], wanted
    assert build.hangtrace("analyze", tmp_path).returncode == 0
    done = build.hangtrace("analyze", "--job", "train", tmp_path)
    assert done.returncode == 1
    assert "loader.py:88" in done.stdout
    assert "this is one of 3; 1 of the others not healthy" in done.stdout


def test_a_name_wins_over_the_start_of_an_id(build, tmp_path, planted):
    prefix = jobs_in(build, tmp_path)[0]["job"][:4]
    named = synth(build, 4, tmp_path, "deadlock", seed=4, options=["--name", prefix])
    assert finding(report_of(build, "--job", prefix, tmp_path)) == named


@pytest.mark.parametrize("verb", ["analyze", "metrics"])
@pytest.mark.parametrize("wanted", ["trian", ""])
def test_an_unknown_job_lists_the_choices(build, tmp_path, planted, verb, wanted):
    done = build.hangtrace(verb, "--job", wanted, tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"no job has the id or name '{wanted}'" in done.stderr
    assert all(job["job"] in done.stderr for job in jobs_in(build, tmp_path))


def test_an_ambiguous_prefix_lists_the_jobs_that_have_it(build, tmp_path):
    # Of seventeen ids, two begin with the same digit.
    for seed in range(17):
        synth(build, 2, tmp_path, seed=seed)
    ids = [job["job"] for job in jobs_in(build, tmp_path)]
    prefix = max((os.path.commonprefix([a, b]) for a in ids for b in ids if a != b), key=len)
    done = build.hangtrace("analyze", "--job", prefix, tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert [one for one in ids if one in done.stderr] == [one for one in ids if one.startswith(prefix)]


def test_the_id_is_the_live_reports_and_any_one_dump_gives_it(build, launch):
    job = launch("late_rank", culprit=1, apart=True).start()
    job.wait_for_reports()
    [listed] = jobs_in(build, job.dumps)
    assert (listed["verdict"], listed["state"]) == ("missing", "running")
    assert {claim.name.split("-")[0] for claim in job.dumps.rglob("*.claim")} == {listed["job"]}
    assert [jobs_in(build, dump)[0]["job"] for dump in job.dumps.rglob("*.dump")] == [listed["job"]] * 3

    # With its live files gone too, nothing says that the job has ended.
    job.kill()
    job.remove_live_files()
    while jobs_in(build, job.dumps)[0]["state"] == "running":
        assert time.time() < listed["last_heard"] + PATIENCE
        time.sleep(0.05)


def test_runs_with_the_same_nccl_ids_have_ids_of_their_own(build, launch, tmp_path):
    env = {"HANGTRACE_DIR": str(tmp_path / "dumps"), "NCCL_COMM_ID": "127.0.0.1:29500"}
    for _ in range(2):
        expect_healthy_end(launch("tour", 2, env=env).start())
    jobs = jobs_in(build, tmp_path / "dumps")
    assert [job["state"] for job in jobs] == ["ended", "ended"]
    assert jobs[0]["job"] != jobs[1]["job"]


@pytest.mark.parametrize("verb", ["analyze", "jobs", "metrics"])
def test_a_verb_has_an_example_and_refuses_an_empty_folder(build, tmp_path, verb):
    assert f"Example: hangtrace {verb} " in build.hangtrace(verb, "--help").stdout
    done = build.hangtrace(verb, tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert str(tmp_path) in done.stderr
