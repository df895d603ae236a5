"""Made-up logs, in the words of each release of PyTorch."""

import json

import pytest

GROUPS = {
    "2.3": "[PG {id} Rank {place}]",
    "2.4": "[PG {id} ({name}) Rank {place}]",
    "2.5": "[PG ID {id} PG GUID {id}({name}) Rank {place}]",
    "2.11": "[PG ID {id} PG GUID {id}({name}) Rank {place}]",
}
OLD = "{position}, last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}."
STATUSES = {
    "2.3": "Timeout at NCCL work: " + OLD,
    "2.4": "Exception (either an error or timeout) detected by watchdog at work: " + OLD,
    "2.5": "Exception (either an error or timeout) detected by watchdog at work: " + OLD,
    "2.11": " failure detected by watchdog at work sequence id: {position} PG status: "
    "last enqueued work: {enqueued}, last completed work: {completed}",
}


def clock(second):
    return f"{10 + second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"


def head(rank, second, release):
    time = "" if release in ("2.1", "2.2", "2.3") else f"703 {clock(second)}.178360488"
    return f"{f'[rank{rank}]:' * (release != '2.1')}[E{time} ProcessGroupNCCL.cpp:607]"


def timeout(
    rank,
    position=7,
    call="ALLREDUCE",
    count=64,
    *,
    second=600,
    release="2.11",
    group=0,
    place=None,
    enqueued=None,
):
    start, place = head(rank, second, release), rank if place is None else place
    work = (
        f"WorkNCCL(SeqNum={position}, OpType={call}, NumelIn={count}, NumelOut={count}, Timeout(ms)=600000)"
    )
    lines = f"{start} [Rank {place}] Watchdog caught collective operation timeout: {work}"
    lines += " ran for 600029 milliseconds before timing out.\n"
    if release in STATUSES:
        prefix = GROUPS[release].format(id=group, name="tensor" if group else "default_pg", place=place)
        status = STATUSES[release].format(
            position=position, enqueued=enqueued or position, completed=position - 1 or -1
        )
        lines += f"{start} {prefix} {status}\n"
    return lines


def idle(rank, enqueued=6, completed=None, *, second=601, release="2.11"):
    signal = (
        "a global dump signal from rank 0"
        if release == "2.4"
        else "a dump signal due to a collective timeout from  rank 0"
    )
    prefix = GROUPS[release].format(id=0, name="default_pg", place=rank)
    return (
        f"{head(rank, second, release)} {prefix} Received {signal}. Last enqueued NCCL work: {enqueued}, "
        f"last completed NCCL work: {completed or enqueued}.This is most likely\n"
    )


def error(rank, second=600):
    return (
        f"{head(rank, second, '2.11')} [Rank {rank}] Collective "
        "WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=64, NumelOut=64) raised the following async exception: "
        "NCCL error: remote process exited or there was a network error\n"
    )


def exited(rank, code, second):
    return (
        f"[0]:\n  time      : 2026-07-03_{clock(second)}\n  host      : n{rank // 8}\n"
        f"  rank      : {rank} (local_rank: {rank % 8})\n  exitcode  : {code} (pid: {100 + rank})\n"
    )


@pytest.fixture
def judge(build, tmp_path):
    def report_on(*logs):
        for number, log in enumerate(logs):
            (tmp_path / f"{number}.log").write_text(log)
        done = build.hangtrace("analyze", "--json", tmp_path)
        assert done.returncode == 1, done.stderr
        report = json.loads(done.stdout)
        return report["verdict"], report["culprits"], report

    return report_on


@pytest.mark.parametrize("release", ["2.4", "2.5", "2.11"])
@pytest.mark.parametrize("position", [1, 7])
def test_a_rank_that_has_not_enqueued_the_work_is_missing(judge, release, position):
    waiters = "".join(timeout(rank, position, release=release) for rank in (0, 2))
    assert judge(waiters + idle(1, position - 1 or -1, release=release))[:2] == ("missing", [1])


@pytest.mark.parametrize("release", STATUSES)
@pytest.mark.parametrize("odd", [{"count": 65}, {"call": "BROADCAST"}])
def test_other_work_at_one_position_is_a_mismatch(judge, release, odd):
    log = "".join(timeout(rank, release=release, **(odd if rank == 2 else {})) for rank in range(4))
    assert judge(log)[:2] == ("mismatch", [2])


@pytest.mark.parametrize("release", ["2.1", "2.2", *STATUSES])
def test_every_rank_in_one_operation_is_unknown(judge, release):
    verdict, culprits, report = judge("".join(timeout(rank, release=release) for rank in range(3)))
    assert (verdict, culprits, report["waiting"]) == ("unknown", [], [0, 1, 2])


@pytest.mark.parametrize("release", ["2.1", "2.2", "2.3"])
def test_lines_with_no_name_of_their_group_are_not_compared(judge, release):
    log = "".join(timeout(rank, count=rank // 2, release=release, group=1) for rank in range(3))
    assert judge(log)[:2] == ("unknown", [])


def test_a_place_in_a_group_is_not_taken_for_the_rank(judge):
    log = "".join(timeout(4 + place, count=64 + (place == 1), group=3, place=place) for place in range(3))
    verdict, culprits, report = judge(log)
    assert (verdict, culprits) == ("mismatch", [5])
    assert report["mismatch"]["sides"][0]["operation"]["communicator_name"] == "tensor"


def test_a_rank_that_waits_in_another_group_is_not_blamed(judge):
    log = timeout(0) + timeout(1) + timeout(2, 90, group=3, place=0) + idle(2) + idle(3)
    assert judge(log)[:2] == ("missing", [3])


@pytest.mark.parametrize(
    "log",
    [
        timeout(0) + timeout(3) + idle(1),  # it may wait for rank 2
        timeout(0) + idle(1) + idle(2) + idle(3),  # they may wait for each other
        timeout(0, call="RECV") + timeout(1, call="RECV") + idle(2),
        error(0) + timeout(2, second=601) + idle(1),
        timeout(0) + timeout(2) + idle(1, 3, 2),  # that may be a send
        timeout(0) + timeout(2) + idle(1, 600)[:-95],
    ],
)
def test_where_the_lines_do_not_decide_nobody_is_blamed(judge, log):
    assert judge(log)[:2] == ("unknown", [])


def test_a_rank_that_has_not_finished_what_the_others_have_is_a_device_stall(judge):
    assert judge(timeout(0, 9) + timeout(1, 7, enqueued=8) + timeout(2, 9))[:2] == ("device-stall", [1])


def test_a_death_on_one_node_explains_the_timeouts_on_another(judge):
    first = exited(0, -15, 3) + exited(1, -11, 2)
    assert judge(first, timeout(8, second=603) + exited(8, -6, 660))[:2] == ("dead", [1])


def test_ranks_that_were_killed_after_the_hang_are_not_dead(judge):
    log = timeout(0) + timeout(2) + idle(1) + exited(0, -6, 602) + exited(2, -9, 603) + exited(1, -9, 633)
    assert judge(log)[:2] == ("missing", [1])


@pytest.mark.parametrize("apart", [False, True])
def test_each_restart_is_a_job_and_the_newest_is_judged(judge, apart):
    lines = {rank: [] for rank in range(3)}
    for culprit, second in (1, 600), (0, 1250), (2, 1900):
        for rank in lines:
            lines[rank].append(
                idle(rank, second=second + 1) if rank == culprit else timeout(rank, second=second)
            )
    logs = (
        ["".join(own) for own in lines.values()]
        if apart
        else ["".join(map("".join, zip(*lines.values(), strict=True)))]
    )
    verdict, culprits, report = judge(*logs)
    assert (verdict, culprits) == ("missing", [2])
    assert [job["culprits"] for job in report["jobs"]] == [[1], [0], [2]]


def test_tables_that_are_mixed_name_nobody(build, tmp_path):
    one, other = exited(1, 1, 5).splitlines(True), exited(9, -9, 5).splitlines(True)
    (tmp_path / "job.log").write_text("".join(other[:4] + one[:4] + other[4:] + one[4:]))
    assert build.hangtrace("analyze", tmp_path).returncode == 2


@pytest.mark.parametrize("log", ["step 1: NCCL INFO all is well\n", exited(0, 1, 5) + exited(1, -15, 5)])
def test_a_log_with_nothing_to_go_on_says_what_was_looked_for(build, tmp_path, log):
    (tmp_path / "job.log").write_text(log)
    done = build.hangtrace("analyze", tmp_path / "job.log")
    assert (done.returncode, done.stdout) == (2, "")
    assert "timeout or NCCL error from PyTorch's watchdog, rank that torchrun saw killed" in done.stderr
