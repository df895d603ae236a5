"""Marks are exact in a burst, and hold up no other stream."""

import pytest
from scenarios.checks import expect_hang, expect_stall_in_a_burst

MODES = {
    "auto": {},
    "auto in a burst": {"JOB_BURST": "1"},
    "light in a burst": {"JOB_BURST": "1", "HANGTRACE_MARKS": "light"},
    "all": {"HANGTRACE_MARKS": "all"},
    "off": {"HANGTRACE_MARKS": "off"},
    "auto before sm_90": {"HANGTRACE_LAUNCH": "plain"},
    "all before sm_90": {"HANGTRACE_LAUNCH": "plain", "HANGTRACE_MARKS": "all"},
}


def overlap(launch_on_gpu, env):
    env = {"CUDA_DEVICE_MAX_CONNECTIONS": "1", "HANGTRACE_TIMEOUT": "60", **env}
    job = launch_on_gpu("overlaps_compute", 2, culprit=1, env=env).start()
    [waiter] = job.wait_at("end", 0)
    job.release("load_batch", 1)
    job.release("end")
    assert "AllReduce 3" in job.finish().stdouts()[0]
    assert waiter.warnings() == []
    return waiter.stdout()


@pytest.mark.parametrize("mode", MODES)
def test_another_stream_runs_while_a_traced_collective_waits(launch_on_gpu, mode):
    assert "overlapped" in overlap(launch_on_gpu, MODES[mode])


# A whole graph on one connection holds other streams up even in a job that is not traced.
@pytest.mark.parametrize(("graph", "connections"), [("alone", "8"), ("branch", "8"), ("branch", "1")])
def test_compute_runs_while_a_replayed_collective_waits(launch_on_gpu, graph, connections):
    assert "overlapped" in overlap(
        launch_on_gpu, {"JOB_GRAPH": graph, "CUDA_DEVICE_MAX_CONNECTIONS": connections}
    )


def test_a_traced_graph_can_be_walked_without_edge_data(launch_on_gpu):
    plain, traced = (
        launch_on_gpu("walks_its_graph", 1, preload=preload).start().finish() for preload in (False, True)
    )
    assert int(traced.stdouts()[0].split()[-1]) > int(plain.stdouts()[0].split()[-1])


def test_a_plain_kernel_behind_the_collective_would_be_noticed(launch_on_gpu):
    assert "serialised" in overlap(launch_on_gpu, {"HANGTRACE_ENABLE": "0", "JOB_FOLLOW": "1"})


@pytest.mark.parametrize("mode", ["auto", "auto before sm_90"])
@pytest.mark.parametrize("fault", ["gpu", "network"])
def test_a_stall_in_a_burst_is_named_exactly(launch_on_gpu, fault, mode):
    expect_stall_in_a_burst(launch_on_gpu, fault, MODES[mode])


def test_a_missing_rank_is_named_on_the_path_for_older_gpus(launch_on_gpu):
    expect_hang(
        launch_on_gpu("late_rank", 2, culprit=1, env=MODES["all before sm_90"]).start(), "missing", [1]
    )
