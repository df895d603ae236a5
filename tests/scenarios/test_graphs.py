"""Every replay of a CUDA graph is counted, and a capture is not."""

import pytest

from scenarios.checks import expect_hang, expect_no_alarm, expect_recovery

REPLAYING = ["replayed_all_reduce", "replayed_ring_exchange", "replayed_on_forked_streams"]


@pytest.mark.parametrize("name", REPLAYING)
@pytest.mark.parametrize("eager", ["none", "1"])
def test_healthy_replays_change_no_output_and_raise_no_alarm(launch, name, eager):
    plain = launch(name, preload=False, env={"JOB_EAGER": eager}).start()
    plain.release("end")
    traced = launch(name, env={"JOB_EAGER": eager}).start()
    expect_no_alarm(traced)
    assert traced.stdouts() == plain.finish().stdouts()


@pytest.mark.parametrize("mode", ["global", "thread", "relaxed"])
def test_a_rank_one_replay_short_is_missing(launch, mode):
    job = launch("replayed_all_reduce", culprit=1, env={"JOB_CAPTURE": mode}).start()
    expect_hang(job, "missing", [1])
    assert "not launched, or not reached, AllReduce #51" in job.live_text()
    assert "64 x float32, sum" in job.live_text()


@pytest.mark.parametrize("name", REPLAYING[1:])
def test_a_graph_of_several_operations_blames_only_the_late_rank(launch, name):
    expect_hang(launch(name, 4, culprit=2).start(), "missing", [2])


@pytest.mark.parametrize("name", REPLAYING[:2])
@pytest.mark.parametrize("eager", [0, 1], ids=["an eager waiter", "an eager culprit"])
def test_replays_pair_with_the_eager_calls_of_a_peer(launch, name, eager):
    job = launch(name, 2, culprit=1, env={"JOB_EAGER": str(eager)}).start()
    expect_hang(job, "missing", [1])
    assert job.analyze()["operation"]["position"] == 51


def test_a_late_replay_ends_the_episode(launch):
    expect_recovery(launch("replayed_all_reduce", culprit=0).start(), "missing", 0)


@pytest.mark.parametrize(("field", "usual", "odd"), [("count", 64, 32), ("type", "float32", "int32")])
def test_replaying_another_graph_is_a_mismatch(launch, field, usual, odd):
    job = launch("wrong_graph", culprit=2, env={"JOB_DIFFERENCE": field}).start()
    expect_hang(job, "mismatch", [2])
    sides = job.analyze()["mismatch"]["sides"]
    assert [(side["ranks"], side["operation"]["position"], side["operation"][field]) for side in sides] == [
        ([0, 1], 7, usual),
        ([2], 7, odd),
    ]


def test_a_capture_takes_no_position(launch):
    expect_no_alarm(launch("captured_and_never_replayed").start())


def marks_of_a_replayed_job(launch, env):
    job = launch("replayed_all_reduce", 2, env=env).start()
    job.release("end")
    return job.finish().ranks[0].driver_calls()


def test_marks_put_no_programmatic_edge_in_a_graph(launch):
    calls = marks_of_a_replayed_job(launch, {})
    assert (calls["hangtrace_count"], calls["dependent_edge"]) == (2, 0)


@pytest.mark.parametrize(("driver", "dependent"), [("12020", False), ("12030", True)])
def test_dependent_launch_needs_driver_12_3(launch, driver, dependent):
    calls = marks_of_a_replayed_job(launch, {"SIM_DRIVER_VERSION": driver})
    assert calls["hangtrace_mark"] > 0
    assert (calls["dependent_launch"] > 0) == dependent


@pytest.mark.parametrize("earlier", ["", "capture "], ids=["the first", "a later one"])
def test_a_rank_that_does_not_come_to_a_capture_is_missing(story, earlier):
    steps = [f"{earlier}{late} capture wait:end" for late in ("", "wait:late", "")]
    job = story(*steps, env={"SIM_CAPTURE_WAITS": "1"})
    assert job.wait_for_reports() == ["missing"]
    assert job.analyze()["culprits"] == [1]
    job.release("late", 1)
    assert job.wait_for_reports(2) == ["missing", "recovered"]


def test_a_rank_whose_capture_did_not_wait_is_not_blamed(story):
    env_of = {0: {"SIM_CAPTURE_WAITS": "1"}}
    job = story("capture", "wait:never", "capture wait:never", env_of=env_of)
    assert job.wait_for_reports() == ["missing"]
    assert job.analyze()["culprits"] == [1]
