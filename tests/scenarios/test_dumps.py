"""Dumps outlive the job, and describe it with no help from the machine that it ran on."""

import socket

from scenarios.checks import expect_healthy_end, expect_verdict


def test_dumps_alone_describe_the_culprit_after_sigkill(launch, tmp_path):
    job = launch("late_rank", culprit=2, env={"SIM_NCCL_VERSION": "22703"}).start()
    job.wait_for_reports()
    job.kill()
    job.remove_live_files()
    report = job.analyze(job.dumps.rename(tmp_path / "moved"))
    assert (report["verdict"], report["culprits"], report["ranks_heard"]) == ("missing", [2], 3)
    assert len(report["jobs"]) == 1
    [details] = report["culprit_details"]
    assert details["rank"] == 2
    assert details["host"] == socket.gethostname()
    assert details["pid"] == job.ranks[2].process.pid
    assert details["gpu_uuid"] == "GPU-73696d75-6c61-7465-6420-475055200002"
    assert details["nccl_version"] in ("2.27.3", 22703)


def test_ranks_killed_before_any_report_are_still_heard(launch):
    job = launch("idle", env={"HANGTRACE_TIMEOUT": "10m"}).start()
    job.wait_at("request")
    job.kill()
    expect_verdict(job, "healthy", [])


def test_the_text_report_opens_as_the_live_one_does(launch, build):
    job = launch("late_rank", culprit=1).start()
    job.wait_for_reports()
    job.kill()
    done = build.hangtrace("analyze", job.dumps)
    assert done.returncode == 1
    assert done.stdout.startswith("hangtrace: missing: rank 1 has not called AllReduce")
    assert "heard from 3 of 3" in done.stdout


def test_the_newest_job_in_a_folder_gives_the_verdict(launch):
    hung = launch("late_rank", culprit=1).start()
    hung.wait_for_reports()
    hung.kill()
    restarted = launch("tour", 2, env={"HANGTRACE_DIR": str(hung.dumps)}).start()
    expect_healthy_end(restarted)
    assert len(restarted.analyze()["jobs"]) == 2


def test_a_clean_end_leaves_no_live_file(launch):
    job = launch("tour")
    job.wait_at("start")
    assert [len(rank.live_files()) for rank in job.ranks] == [1, 1, 1]
    job.start().finish()
    assert [rank.live_files() for rank in job.ranks] == [[], [], []]
