"""Later releases of NCCL, and RCCL."""

import pytest

from scenarios.checks import expect_hang, expect_healthy_end, expect_one_warning_per_rank

ON_RCCL = {"program": "rccl_job", "env": {"SIM_NCCL_VERSION": "22707"}}


@pytest.mark.parametrize("version", ["21403", "23299"])
def test_a_known_release_gets_no_warning(launch, version):
    job = launch("tour", 2, env={"SIM_NCCL_VERSION": version}).start()
    expect_healthy_end(job)
    assert [rank.warnings() for rank in job.ranks] == [[], []]


@pytest.mark.parametrize(
    ("program", "version", "words"),
    [("job", "23301", "NCCL 2.33 is newer"), ("rccl_job", "30000", "RCCL 3.0 is newer")],
)
def test_a_newer_release_gets_one_warning_and_is_traced(launch, program, version, words):
    job = launch("tour", 2, program=program, env={"SIM_NCCL_VERSION": version}).start()
    expect_healthy_end(job)
    expect_one_warning_per_rank(job, words)


@pytest.mark.parametrize(
    ("step", "call"), [("suspend", "CommSuspend"), ("resume", "CommResume"), ("device_comm", "DevCommCreate")]
)
def test_a_rank_that_skips_a_wait_on_the_host_is_missing(story, step, call):
    job = story(step, "wait:end", step)
    expect_hang(job, "missing", [1])
    assert job.analyze()["operation"]["call"] == call


def test_rccl_is_traced_without_a_call_to_cuda(story):
    steps = ["exchange result uneven result biased result destroy"] * 3
    job = story(*steps, **ON_RCCL)
    expect_healthy_end(job)
    assert job.stdouts() == story(*steps, preload=False, **ON_RCCL).finish().stdouts()
    assert [(rank.warnings(), rank.driver_calls()) for rank in job.ranks] == [([], {})] * 3
    shown = job.build.hangtrace("show", "--rank", "1", job.dumps).stdout
    assert [call for call in ["AlltoAll #2", "AlltoAllv #3", "AllReduce #4"] if call not in shown] == []
    assert "Send" not in shown


@pytest.mark.parametrize(
    ("step", "call"), [("exchange", "AlltoAll"), ("uneven", "AlltoAllv"), ("biased", "AllReduce")]
)
def test_a_rank_that_skips_one_of_rccls_own_calls_is_missing(story, step, call):
    job = story(f"{step} sync {step} sync", f"{step} sync wait:end", f"{step} sync {step} sync", **ON_RCCL)
    expect_hang(job, "missing", [1])
    assert job.analyze()["operation"]["call"] == call
    assert "no GPU marks" in job.live_text()


def test_a_mismatch_is_found_on_rccl(story):
    expect_hang(
        story("exchange sync wait:end", "exchange sync wait:end", "uneven sync", **ON_RCCL), "mismatch", [2]
    )
