"""What the scenarios expect of a job."""

import time

from scenarios.harness import TIMEOUT, Job


def let_timeouts_pass(count: float) -> None:
    """Only time can show that a report does not come."""
    time.sleep(count * TIMEOUT)


def expect_verdict(job: Job, verdict: str, culprits: list[int]) -> None:
    report = job.analyze()
    assert (report["verdict"], report["culprits"]) == (verdict, culprits)
    assert report["ranks_heard"] == len(job.ranks)


def expect_hang(job: Job, verdict: str, culprits: list[int]) -> None:
    """One live report for the job, and the same verdict offline while it hangs and once it is killed."""
    assert job.wait_for_reports() == [verdict]
    expect_verdict(job, verdict, culprits)
    let_timeouts_pass(1.5)
    job.kill()
    assert job.reports() == [verdict]
    assert [rank.warnings() for rank in job.ranks] == [[]] * len(job.ranks)
    expect_verdict(job, verdict, culprits)


def expect_healthy_end(job: Job) -> None:
    job.finish()
    assert job.reports() == []
    expect_verdict(job, "healthy", [])


def expect_one_warning_per_rank(job: Job, naming: str) -> None:
    for rank in job.ranks:
        assert len(rank.warnings()) == 1, rank.stderr()
        assert naming in rank.warnings()[0]
