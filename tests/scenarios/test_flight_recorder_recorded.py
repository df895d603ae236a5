"""Dumps that PyTorch wrote: 2.11 with NCCL on a GPU, and 2.13 with Gloo. Only the frames' paths are cut."""

import json
from pathlib import Path

import pytest

RECORDED = Path(__file__).parents[1] / "recorded" / "flight-recorder"


@pytest.mark.parametrize("form", ["pickle", "json"])
@pytest.mark.parametrize(
    ("name", "verdict", "culprits"),
    [
        ("mismatch", "mismatch", [2]),
        ("chain", "missing", [3]),
        ("deadlock", "deadlock", [0, 1, 2]),
        ("missing", "missing", [1]),
    ],
)
def test_each_hang_gets_its_verdict(build, form, name, verdict, culprits):
    done = build.hangtrace("analyze", "--json", RECORDED / form / name)
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"], report["culprits"], done.stderr) == (1, verdict, culprits, "")


@pytest.mark.parametrize("name", ["mismatch", "chain", "deadlock", "missing"])
def test_with_any_one_dump_gone_nobody_is_blamed(build, name):
    files = set((RECORDED / "pickle" / name).iterdir())
    for gone in files:
        report = json.loads(build.hangtrace("analyze", "--json", *(files - {gone})).stdout)
        assert (report["verdict"], report["culprits"]) == ("unknown", []), gone.name


def test_the_report_has_the_users_line(build):
    text = build.hangtrace("analyze", RECORDED / "pickle" / "mismatch").stdout
    assert "Broadcast #2, 1024 x float32, called at jobs.py:176 in different_operation" in text


def test_every_collective_of_gloo_is_healthy(build):
    done = build.hangtrace("analyze", RECORDED / "pickle" / "gloo-healthy")
    assert (done.returncode, done.stderr) == (0, "") and "heard from 3 of 3" in done.stdout


def test_a_job_that_has_recorded_nothing_is_not_called_healthy(build):
    done = build.hangtrace("analyze", RECORDED / "pickle" / "starting")
    assert done.returncode == 2 and "no rank has recorded an operation" in done.stderr


def test_the_list_of_jobs_counts_no_host(build):
    header, row = build.hangtrace("jobs", RECORDED / "pickle" / "missing").stdout.splitlines()
    assert dict(zip(header.split(), row.split(), strict=True))["HOSTS"] == "0"
