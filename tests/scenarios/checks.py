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


def expect_rings_to_agree(job: Job) -> None:
    """For read_back_the_ring, which makes 21 operations after one CommInitRank."""
    for output in job.finish().stdouts():
        rows = [line.split() for line in output.splitlines() if line.startswith("device ")]
        assert [row[1:3] for row in rows] == [row[4:6] for row in rows]
        assert [int(row[1]) for row in rows] == [number for number in range(2, 23) for _mark in range(2)]
        times = [int(row[2]) for row in rows]
        assert times == sorted(times)
        assert times[0] < times[-1]
