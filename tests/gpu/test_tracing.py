"""Real CUDA and NCCL under the library."""

import json
from pathlib import Path

import pytest
from scenarios.checks import expect_hang, expect_rings_to_agree
from scenarios.harness import real_libraries


def test_the_device_ring_and_its_pinned_copy_hold_the_same_marks(launch_on_gpu):
    expect_rings_to_agree(launch_on_gpu("read_back_the_ring", 2, env={"HANGTRACE_MARKS": "all"}).start())


@pytest.mark.parametrize(
    "name", ["late_for_the_first_operation", "waiters_blocked_in_free", "waiters_blocked_on_a_full_queue"]
)
def test_a_rank_that_does_not_call_is_missing(launch_on_gpu, name):
    expect_hang(launch_on_gpu(name, 2, culprit=1).start(), "missing", [1])


@pytest.mark.usefixtures("pytorch")
def test_the_workers_of_torchrun_are_traced(build, tmp_path):
    torchrun = ["python3", "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    env = {**real_libraries(), "HANGTRACE_DIR": str(tmp_path), "HANGTRACE_TIMEOUT": "60"}
    script = Path(__file__).with_name("torchrun_worker.py")
    done = build.hangtrace("run", "--", *torchrun, *loopback, script, env=env, patience=120)
    assert done.returncode == 0, done.stderr
    report = json.loads(build.hangtrace("analyze", "--json", tmp_path).stdout)
    assert (report["verdict"], report["ranks_heard"], report["ended"]) == ("healthy", 2, True)
    assert len(report["jobs"]) == 1
