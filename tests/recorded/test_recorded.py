"""Dumps that a real GPU and real NCCL left, one job for each verdict. Every later release must read them."""

import json
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
JOBS = {
    "dead": ([2], 3, ["rank 2 vanished", "AllReduce #2"]),
    "deadlock": ([0, 1, 2], 3, ["rank 0 waits for rank 2 in Recv #1"]),
    "device-stall": ([1], 3, ["its GPU has not reached it"]),
    "healthy": ([], 2, ["the job has ended"]),
    "mismatch": ([1], 3, ["1024 x int32", "1024 x float32", "the data is wrong"]),
    "missing": (
        [1],
        3,
        ["rank 1 has not called AllReduce #2", "in load_batch", "ranks 0, 2 inside cudaDeviceSynchronize"],
    ),
    "transport": ([], 3, ["has finished operations before", "differs    nothing"]),
    "unresponsive": ([1], 3, ["rank 1 has had no heartbeat"]),
}


def analyze(build, folder):
    done = build.hangtrace("analyze", "--json", folder)
    assert done.stderr == ""
    return json.loads(done.stdout)


@pytest.mark.parametrize("verdict", JOBS)
def test_a_recorded_job_keeps_its_verdict(build, verdict):
    culprits, ranks, phrases = JOBS[verdict]
    report = analyze(build, HERE / verdict)
    assert (report["verdict"], report["culprits"], report["ranks_heard"]) == (verdict, culprits, ranks)
    text = build.hangtrace("analyze", HERE / verdict).stdout
    assert [phrase for phrase in phrases if phrase not in text] == []


def without(job, pattern, folder):
    return shutil.copytree(HERE / job, folder / "dumps", ignore=shutil.ignore_patterns(pattern))


@pytest.mark.parametrize(
    ("job", "phrase"),
    [
        ("missing", "AllReduce #2 is stuck, and there is no dump from rank 1"),
        ("dead", "ncclRemoteError on rank 0"),
        ("mismatch", "the job made a report, and there is no dump from rank 1"),
    ],
)
def test_a_recorded_job_without_its_culprits_dumps_is_unknown(build, tmp_path, job, phrase):
    [culprit] = analyze(build, HERE / job)["culprit_details"]
    dumps = without(job, f"*-{culprit['pid']}-*", tmp_path)
    report = analyze(build, dumps)
    assert (report["verdict"], report["culprits"], report["ranks_heard"]) == ("unknown", [], 2)
    assert "dumps of some members" in report["lacking"]
    text = build.hangtrace("analyze", dumps).stdout
    assert phrase in text
    assert f"heard from 2 of 3; not from rank {culprit['rank']}" in text


def test_a_mismatch_with_no_majority_still_shows_both_calls(build, tmp_path):
    report = analyze(build, without("mismatch", "*-1498-*", tmp_path))
    assert (report["verdict"], report["culprits"]) == ("unknown", [])
    assert {side["operation"]["type"] for side in report["mismatch"]["sides"]} == {"int32", "float32"}


def test_heartbeats_alone_say_where_the_calls_are(build, tmp_path):
    assert "its .hang file" in build.hangtrace("analyze", without("mismatch", "*.hang", tmp_path)).stdout


def test_every_rank_that_needs_a_dead_one_is_waiting(build):
    assert analyze(build, HERE / "dead")["waiting"] == [0, 1]


def test_jobs_in_one_folder_do_not_mix(build):
    jobs = json.loads(build.hangtrace("analyze", "--json", HERE).stdout)["jobs"]
    others = [("healthy", []), ("mismatch", [2])]  # in straggler/ and different-root/
    expected = [(verdict, job[0]) for verdict, job in JOBS.items()] + others
    assert sorted((job["verdict"], job["culprits"]) for job in jobs) == sorted(expected)
