"""What a report shows, and what it still says when evidence is lacking or belongs to another run."""

import re

import pytest

from scenarios.checks import expect_hang, expect_healthy_end, expect_verdict, let_timeouts_pass

NO_MARKS = {"HANGTRACE_MARKS": "off"}
# The simulation only hashes it.
FIXED_ID = {"NCCL_COMM_ID": "127.0.0.1:1"}


def withhold(job, rank: int) -> dict:
    """The report on a hung job once it is killed and one rank's files are lost."""
    job.wait_for_reports()
    # A mismatch is reported before anything is overdue.
    let_timeouts_pass(1.5)
    job.kill()
    job.remove_live_files()
    files = list(job.dumps.glob(f"*-{job.ranks[rank].process.pid}-*"))
    assert files
    for file in files:
        file.unlink()
    report = job.analyze()
    assert (report["ranks_heard"], report["ranks_expected"]) == (job.size - 1, job.size)
    return report


def test_a_wait_that_has_recovered_before_gets_one_line(launch):
    job = launch("late_rank", culprit=1).start()
    for episode in (1, 2):
        job.wait_for_reports(2 * episode - 1)
        job.release("load_batch", 1)
        job.wait_for_reports(2 * episode)
        job.release("end_of_step")
    job.finish()
    first, second = re.findall(r"^hangtrace: missing: rank 1 .*\n((?:  .*\n)*)", job.live_text(), re.M)
    assert "heard from 3 of 3" in first
    assert second == ""


def test_transport_shows_what_differs_between_ranks(launch):
    env = {"SIM_NCCL_VERSION": "22803", "NCCL_PROTO": "Simple", "NCCL_ALGO": "Ring"}
    env_of = {1: {"NCCL_ALGO": "Tree"}, 2: {"SIM_NCCL_VERSION": "22707"}}
    job = launch("stopped_network", culprit=0, env=env, env_of=env_of).start()
    expect_hang(job, "transport", [])
    assert "NCCL_ALGO: Tree on rank 1; Ring on ranks 0, 2" in job.live_text()
    assert "NCCL version: 2.27.7 on rank 2; 2.28.3 on ranks 0-1" in job.live_text()
    assert "has finished operations before" in job.live_text()
    assert sorted(each["name"] for each in job.analyze()["differences"]) == ["NCCL version", "NCCL_ALGO"]


def test_transport_says_that_a_communicator_never_worked(launch):
    job = launch("network_that_never_worked").start()
    expect_hang(job, "transport", [])
    assert "has never finished an operation" in job.live_text()


@pytest.mark.parametrize("name", ["late_rank", "different_operation", "stalled_stream", "stopped_network"])
def test_the_verdict_is_unknown_without_the_culprits_dump(launch, name):
    report = withhold(launch(name, culprit=1, apart=True).start(), 1)
    assert (report["verdict"], report["culprits"]) == ("unknown", [])
    assert "dumps" in report["lacking"]


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("late_rank", "missing"), ("different_operation", "mismatch"), ("stalled_stream", "device-stall")],
)
def test_a_waiters_dump_is_not_needed_to_name_the_culprit(launch, name, verdict):
    report = withhold(launch(name, 5, culprit=1, apart=True).start(), 0)
    assert (report["verdict"], report["culprits"]) == (verdict, [1])


def test_one_against_one_names_nobody_while_the_third_dump_is_lacking(launch):
    report = withhold(launch("different_operation", culprit=1, apart=True).start(), 2)
    assert (report["verdict"], report["culprits"]) == ("unknown", [])


@pytest.mark.parametrize("untraced", [0, 1])
def test_a_wait_for_an_untraced_rank_is_unknown(launch, untraced):
    job = launch("late_rank", culprit=untraced, env_of={untraced: {"LD_PRELOAD": ""}}).start()
    expect_hang(job, "unknown", [], unheard=1)
    assert "heard from 2 of 3" in job.live_text()
    assert "lacking" in job.live_text()


@pytest.mark.parametrize("first", ["tour", "late_rank", "different_operation"])
def test_a_restart_with_the_same_id_is_judged_apart(launch, first):
    earlier = launch(first, culprit=1, env=FIXED_ID).start()
    if first == "tour":
        earlier.finish()
    else:
        earlier.wait_for_reports()
        earlier.kill()
    verdict = earlier.analyze()["verdict"]
    same_folder = {**FIXED_ID, "HANGTRACE_DIR": str(earlier.dumps)}
    hung = launch("late_rank", culprit=2, env=same_folder).start()
    expect_hang(hung, "missing", [2])
    healthy = launch("tour", env=same_folder).start()
    expect_healthy_end(healthy)
    jobs = sorted(healthy.analyze()["jobs"], key=lambda job: job["started"])
    assert [job["verdict"] for job in jobs] == [verdict, "missing", "healthy"]


def test_two_communicators_with_the_same_id_are_told_apart(launch):
    job = launch("second_init", culprit=1, env=FIXED_ID).start()
    expect_hang(job, "missing", [1])


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("late_rank", "missing"),
        ("late_for_the_first_operation", "missing"),
        ("different_operation", "mismatch"),
    ],
)
def test_host_records_alone_name_the_culprit(launch, name, verdict):
    job = launch(name, culprit=1, env=NO_MARKS).start()
    expect_hang(job, verdict, [1])
    assert "no GPU marks" in job.live_text()


@pytest.mark.parametrize("name", ["stalled_stream", "stopped_network"])
def test_without_marks_a_hang_on_the_gpu_blames_nobody(launch, name):
    job = launch(name, culprit=1, env=NO_MARKS).start()
    let_timeouts_pass(3)
    assert job.reports() in ([], ["unknown"])
    report = job.analyze()
    assert (report["verdict"], report["culprits"]) in [("healthy", []), ("unknown", [])]


def test_without_marks_an_idle_job_is_healthy_and_no_kernel_is_launched(launch):
    job = launch("idle", env=NO_MARKS).start()
    job.wait_at("request")
    let_timeouts_pass(2)
    expect_verdict(job, "healthy", [])
    job.release("request")
    expect_healthy_end(job)
    assert [rank.driver_calls()["cuLaunchKernelEx"] for rank in job.ranks] == [0, 0, 0]


def test_stuck_ranks_speak_for_themselves_when_the_folder_is_unwritable(launch, tmp_path):
    (tmp_path / "file").touch()
    job = launch("late_rank", culprit=1, env={"HANGTRACE_DIR": str(tmp_path / "file" / "dumps")}).start()
    job.wait_until(lambda: job.reports().count("stuck") == 2, "a line from each stuck rank")
    let_timeouts_pass(2)
    assert job.reports() == ["stuck", "stuck"]
    for rank in job.others(1):
        assert re.search(f"hangtrace: stuck: rank {rank} .* in AllReduce #2", job.ranks[rank].stderr())


def test_a_hang_is_reported_once_when_only_heartbeats_can_be_written(launch):
    job = launch("late_rank", culprit=1, apart=True)
    job.wait_until(lambda: len(list(job.dumps.glob("*.dump"))) == 3, "a heartbeat from every rank")
    # No file can take the name of a folder.
    for heartbeat in job.dumps.glob("*.dump"):
        heartbeat.with_suffix(".hang").mkdir()
    job.start().wait_for_reports()
    let_timeouts_pass(4)
    assert job.reports() == ["missing"]
    job.release("load_batch", 1)
    assert job.wait_for_reports(2) == ["missing", "recovered"]
