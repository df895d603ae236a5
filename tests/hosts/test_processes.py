"""Jobs that fork, exec, exit early, call NCCL late, or close their standard error."""

import time

import pytest
from scenarios.checks import expect_verdict
from scenarios.harness import SANITIZER

from hosts.steering import END, for_two_timeouts, late, until_reported


@pytest.mark.skipif(
    bool(SANITIZER), reason="not under a sanitizer: a sanitizer's own locks and threads do not survive fork"
)
@pytest.mark.parametrize("step", ["fork", "fork_during_calls", "fork_during_a_creation"])
def test_forked_children_run_alone_and_the_parent_stays_traced(both_ways, step):
    job = both_ways(*late(before=step), steer=until_reported, env={"HANGTRACE_TIMEOUT": "3"})
    assert "the children had 40 threads" in job.ranks[0].stdout()
    assert job.exits() == [0, 0]
    assert len(list(job.dumps.glob("*.dump"))) == 2
    expect_verdict(job, "healthy", [])


@pytest.mark.skipif(
    bool(SANITIZER), reason="not under a sanitizer: the shell is not built with the sanitizer"
)
def test_exec_hands_on_no_descriptor_and_no_blocked_signal(both_ways):
    job = both_ways(*late(after="exec"), steer=until_reported)
    assert job.exits() == [5, 5]
    assert "SigBlk" in job.ranks[0].stdout()


def test_an_exit_without_handlers_keeps_its_status(both_ways):
    assert both_ways("sum result vanish:3", "sum result vanish:4").exits() == [3, 4]


def test_exit_does_not_wait_for_a_stuck_collective(both_ways):
    def steer(job, traced):
        began = time.monotonic()
        assert job.wait_for_exits(0) == [1]
        assert time.monotonic() - began < 3
        job.release("end", 1)

    both_ways("sum fail", "wait:end", steer=steer, env={"HANGTRACE_TIMEOUT": "1h"})


@pytest.mark.parametrize("step", ["in_a_handler", "in_a_destructor"])
def test_nccl_is_called_during_exit(both_ways, step):
    job = both_ways(step, step)
    assert [output.splitlines()[-1] for output in job.stdouts()] == ["at exit 3"] * 2
    assert job.live_text() == ""
    expect_verdict(job, "healthy", [])


def test_the_first_communicator_is_created_during_exit(both_ways):
    job = both_ways("all_in_a_destructor", "all_in_a_destructor", first="wait:start ")
    assert [output.splitlines()[-1] for output in job.stdouts()] == ["at exit 3"] * 2
    assert [rank.live_files() for rank in job.ranks] == [[], []]
    expect_verdict(job, "healthy", [])


def test_errno_is_left_alone(both_ways):
    assert "errno 33" in both_ways(f"errno {END}", f"errno {END}").ranks[0].stdout()


def test_the_number_of_a_closed_standard_error_is_not_kept(both_ways):
    job = both_ways(*late(before="close:2", after="open_as:2"), steer=for_two_timeouts)
    assert "opened 2" in job.ranks[0].stdout()
    assert list(job.dumps.glob("*.hang"))


@pytest.mark.parametrize("hook", ["", "/bin/cat"], ids=["report", "hook"])
def test_nothing_is_written_into_a_file_that_took_its_number(both_ways, hook):
    job = both_ways(*late(before="close:2 open_as:2"), steer=for_two_timeouts, env={"HANGTRACE_HOOK": hook})
    assert "opened 2" in job.ranks[0].stdout()
    assert (job.folder / "data0").read_text() == "data\n"
    assert list(job.dumps.glob("*.hang"))


@pytest.mark.skipif(
    bool(SANITIZER), reason="not under a sanitizer: the shell is not built with the sanitizer"
)
def test_nor_in_a_job_that_was_started_without_one(both_ways):
    job = both_ways(
        *late(),
        steer=for_two_timeouts,
        first="open_as:2 join:world sum sync wait:start ",
        launcher=["sh", "-c", 'exec "$@" 2>&-', "sh"],
    )
    assert "opened 2" in job.ranks[0].stdout()
    assert list(job.dumps.glob("*.hang"))


def test_the_report_follows_a_redirection_to_a_log(story):
    job = story(*late(before="redirect"))
    job.wait_at("load_batch", 1)
    job.wait_until(
        lambda: any("hangtrace: missing: rank 1" in log.read_text() for log in job.folder.glob("data*")),
        "a report in the log",
    )
    assert job.live_text() == ""


def test_a_host_with_address_sanitizer_finds_nothing(story, build):
    if SANITIZER:
        pytest.skip("not under a sanitizer: two sanitizers do not mix")
    outputs = []
    for launcher in ([], [build.cli, "run", "--"]):
        job = story(*late(), program="asan_job", preload=False, launcher=launcher)
        until_reported(job, traced=bool(launcher))
        outputs.append(job.finish().stdouts())
        assert "Sanitizer" not in job.transcript()
    assert outputs[1] == outputs[0]
