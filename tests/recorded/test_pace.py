"""`stragglers` on dumps from a real GPU, which the ranks shared with each other and with other jobs."""

import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def stragglers(build, job: str) -> dict:
    return json.loads(build.hangtrace("stragglers", "--json", HERE / job).stdout)


def test_the_rank_that_sleeps_100_ms_a_step_is_named(build):
    found = stragglers(build, "straggler")
    assert (found["pattern"], found["stragglers"]) == ("same-rank", [1])
    [rank] = found["ranks"]
    assert rank["median_seconds"] == pytest.approx(0.1, rel=0.1)
    assert [site["call_site"] for site in rank["sites"]] == ["straggler_job.py:27 in late"]


def test_ordinary_training_has_no_straggler(build):
    assert stragglers(build, "healthy")["pattern"] == "on-time"
