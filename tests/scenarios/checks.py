"""What the scenarios expect of a job."""

import re
import time

from scenarios.harness import GPU_TIMEOUT, TIMEOUT, Job
from scenarios.pacing import paced


def let_timeouts_pass(count: float) -> None:
    """Only time can show that a report does not come."""
    time.sleep(count * TIMEOUT)


def expect_verdict(job: Job, verdict: str, culprits: list[int], unheard: int = 0) -> None:
    report = job.analyze()
    assert (report["verdict"], report["culprits"]) == (verdict, culprits), report["summary"]
    assert report["ranks_heard"] == job.size - unheard


def expect_live_culprits(job: Job, culprits: list[int]) -> None:
    """The first line of the live report opens with exactly these ranks."""
    [named] = re.findall(
        r"^hangtrace: (?!stuck|idle|resumed)[a-z-]+: "
        r"(?:the GPU of |NCCL's proxy thread on |rank \d+ is the odd one out: )?ranks? ([\d, -]*\d)",
        job.live_text(),
        re.M,
    )
    runs = [[int(end) for end in run.split("-")] for run in named.split(", ")]
    assert [rank for run in runs for rank in range(run[0], run[-1] + 1)] == culprits


def expect_hang(job: Job, verdict: str, culprits: list[int], unheard: int = 0) -> None:
    """One live report for the job, and the same verdict offline while it hangs and once it is killed."""
    # Ranks speak for themselves while the last word of a frozen reporter is that it had not heard them yet.
    said = job.verdicts if verdict == "unresponsive" else job.reports
    job.wait_until(said, "a live report")
    assert said() == [verdict]
    if culprits:
        expect_live_culprits(job, culprits)
    expect_verdict(job, verdict, culprits, unheard)
    let_timeouts_pass(1.5)
    job.kill()
    assert said() == [verdict]
    assert [rank.warnings() for rank in job.ranks] == [[]] * len(job.ranks)
    expect_verdict(job, verdict, culprits, unheard)


def expect_recovery(job: Job, verdict: str, culprit: int) -> None:
    """For a job whose culprit waits at "load_batch", and whose ranks then wait at "end"."""
    assert job.wait_for_reports() == [verdict]
    expect_verdict(job, verdict, [culprit])
    job.release("load_batch", culprit)
    assert job.wait_for_reports(2) == [verdict, "recovered"]
    job.release("end")
    job.finish()
    assert job.reports() == [verdict, "recovered"]
    expect_verdict(job, "healthy", [])


def expect_no_alarm(job: Job) -> None:
    """For a job whose ranks wait at "end": it is healthy there, after a timeout, and once it has ended."""
    job.wait_at("end")
    time.sleep(1.5 * job.default_timeout)
    expect_verdict(job, "healthy", [])
    job.release("end")
    expect_healthy_end(job)
    assert [rank.warnings() for rank in job.ranks] == [[]] * len(job.ranks)


def expect_healthy_end(job: Job) -> None:
    job.finish()
    assert job.reports() == []
    expect_verdict(job, "healthy", [])


def expect_no_alarm_for_a_backlog(launch, milliseconds: int, earlier: int = 0) -> None:
    """After `earlier` operations the hosts run timeouts ahead of their GPUs, where a step takes that long."""
    steps = "sum " * earlier + f"compute:{milliseconds} sum " * 200
    expect_no_alarm(paced(launch, steps, steps, steps, env={"JOB_ROUNDS": "1"}))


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


def expect_stall_in_a_burst(launch, fault: str, env: dict[str, str]) -> None:
    """A stalled GPU needs no peer to be found, and then the burst's own operation is the one named."""
    ranks = 1 if fault == "gpu" else 2
    env = {**env, "JOB_FAULT": fault, "NCCL_SET_THREAD_NAME": "1"}
    job = launch("stalls_in_a_burst", ranks, culprit=ranks - 1, env=env).start()
    has_a_proxy = job.default_timeout == GPU_TIMEOUT
    expect_hang(
        job, *(("device-stall", [0]) if fault == "gpu" else ("transport", [1] if has_a_proxy else []))
    )
    operation = job.analyze()["operation"]
    # A lone rank's ring exchange is with itself, and took one more position before the burst.
    assert (operation["call"], operation["position"]) == ("Send", 50_002 if ranks == 1 else 50_001)
