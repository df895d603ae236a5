"""Whatever the library asks for may be refused. The job then runs on, and the library keeps nothing."""

import os
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from scenarios.checks import expect_healthy_end, let_timeouts_pass
from scenarios.stretches import JOIN, LIGHT, graph, layers

from hosts.steering import late, until_reported

DRIVER_TABLE = (Path(__file__).parents[2] / "device/driver.h").read_text()
DRIVER_CALLS, GRAPH_CALLS = (
    set(re.findall(r"X\(\w+, (cu[A-Za-z0-9]+)", table))
    for table in DRIVER_TABLE.split("#define HANGTRACE_GRAPH_CALLS")
)
RETURNED_BY = {
    "cuMemAlloc": "cuMemFree",
    "cuModuleLoadData": "cuModuleUnload",
    "cuStreamCreate": "cuStreamDestroy",
    "cuMemHostRegister": "cuMemHostUnregister",
}
ALWAYS_RETURNED_BY = {
    "cuCtxPushCurrent": "cuCtxPopCurrent",
    "cuDevicePrimaryCtxRetain": "cuDevicePrimaryCtxRelease",
}
# These are made only once another call has failed.
CLEANING_UP = {"cuGetErrorName", *RETURNED_BY.values()}
LAST_IN_SET_UP = "cuMemHostGetDevicePointer"


@pytest.fixture
def untraced_output(launch):
    return launch("tour", 2, preload=False).start().finish().stdouts()


def kept(calls, failing):
    """What a rank took from the driver and did not try to give back, though it could not use it."""
    taken = {call: calls[call] for call in calls if call not in failing}
    was_set_up = LAST_IN_SET_UP in taken
    pairs = ALWAYS_RETURNED_BY | ({} if was_set_up else RETURNED_BY)
    return [take for take, give in pairs.items() if taken.get(take, 0) != calls[give]]


@pytest.mark.parametrize("call", sorted(DRIVER_CALLS))
def test_a_driver_call_that_always_fails_gets_one_warning(launch, untraced_output, call):
    failing = [call, LAST_IN_SET_UP] if call in CLEANING_UP else [call]
    job = launch("tour", 2, env={"SIM_FAIL": ",".join(failing)})
    job.wait_at("start")
    # Only the thread that polls has to push a context.
    if call in ("cuCtxPushCurrent", "cuCtxPopCurrent"):
        job.wait_until(lambda: all(rank.warnings() for rank in job.ranks), "a warning")
    expect_healthy_end(job.start())
    assert job.stdouts() == untraced_output
    made = [rank.driver_calls()[call] > 0 for rank in job.ranks]
    # Events are used only once kernels are over their budget, which a slow machine may never be.
    assert all(made) or call.startswith("cuEvent")
    assert [len(rank.warnings()) for rank in job.ranks] == made
    assert [kept(rank.driver_calls(), failing) for rank in job.ranks] == [[], []]


@pytest.mark.parametrize("call", sorted(GRAPH_CALLS))
def test_a_failing_change_of_a_graph_gets_one_warning(story, call):
    steps = graph(layers(4) + "use:other sum use:world sum", 2) + "result wait:end"
    job = story(steps, steps, first=JOIN, env={**LIGHT, "SIM_FAIL": call})
    job.wait_at("end")
    let_timeouts_pass(2)
    job.release("end")
    expect_healthy_end(job)
    assert all("result 3" in output for output in job.stdouts())
    assert [[call in warning for warning in rank.warnings()] for rank in job.ranks] == [[True]] * 2


@pytest.mark.parametrize("call", ["cuEventCreate", "cuEventRecord", "cuEventQuery"])
def test_a_failing_event_gets_one_warning(story, call):
    job = story("sum sum sum sync wait:end", env={"SIM_FAIL": call, "HANGTRACE_LAUNCH": "plain"})
    job.wait_until(job.ranks[0].warnings, "a warning")
    job.release("end")
    expect_healthy_end(job)
    assert [call in warning for warning in job.ranks[0].warnings()] == [True]


def test_a_driver_call_that_fails_the_second_time_gets_one_warning(launch, untraced_output):
    made = launch("tour", 2).start().finish().ranks[0].driver_calls()
    calls = sorted(call for call in DRIVER_CALLS if made[call] >= 2)
    assert "cuLaunchKernelEx" in calls
    for call in calls:
        job = launch("tour", 2, env={"SIM_FAIL": f"{call}:2"}).start()
        expect_healthy_end(job)
        assert job.stdouts() == untraced_output, call
        # Some calls depend on timing, so this run may not have come to the failing one.
        failed = [rank.driver_calls()[call] >= 2 for rank in job.ranks]
        assert [len(rank.warnings()) for rank in job.ranks] == failed, call


@pytest.mark.parametrize(("gpu", "attempts"), [("90", 2), ("80", 3)])
def test_a_driver_older_than_the_toolkit_gets_ptx(launch, gpu, attempts):
    job = launch("tour", 2, env={"SIM_OLD_DRIVER": "1", "SIM_PTX_VERSION": gpu}).start()
    expect_healthy_end(job)
    calls = job.ranks[0].driver_calls()
    assert (calls["cuModuleLoadData"], job.ranks[0].warnings()) == (attempts, [])
    assert calls["hangtrace_mark"] > 0


def test_a_report_leaves_no_descriptor_but_libunwinds_pipe(story):
    def descriptors(job):
        folder = Path(f"/proc/{job.ranks[0].process.pid}/fd")
        try:
            return [os.readlink(link) for link in folder.iterdir() if int(link.name) > 2]
        except FileNotFoundError:
            return ["one that was just closed"]

    job = story(*late(after="wait:end"), env={"HANGTRACE_HOOK": "true"})
    until_reported(job, traced=True)
    job.wait_at("end")
    job.wait_until(
        lambda: [name[:5] for name in descriptors(job)] in ([], ["pipe:"] * 2), "closed descriptors"
    )


class Accounts:
    def __init__(self, launch, build, folder):
        self._launch, self._file = launch, folder / "accounts"
        self._preloaded = f"{build.host('libaccountant.so')}:{build.shim}"
        self._expected = launch("tour", 1, preload=False).start().finish().stdouts()

    def run(self, refusal):
        """Runs a job to its end, and returns whether it came as far as the refusal."""
        self._file.write_text("")
        env = {"LD_PRELOAD": self._preloaded, "ACCOUNT_FILE": str(self._file), "ACCOUNT_FAIL": refusal}
        job = self._launch("tour", 1, env=env).start().finish()
        assert job.stdouts() == self._expected, refusal
        assert job.reports() == [], refusal
        events = [line.split() for line in self._file.read_text().splitlines()]
        made = Counter(thread for event, thread in events if event == "made")
        ended = Counter(thread for event, thread in events if event in ("joined", "detached"))
        assert ended == made, refusal
        self.threads, self.rank = sum(made.values()), job.ranks[0]
        return ["refused", "0"] in events


@pytest.fixture
def accounts(launch, build, tmp_path):
    return Accounts(launch, build, tmp_path)


def test_each_thread_is_joined_or_detached_once(accounts):
    assert not accounts.run("nothing:1")
    assert accounts.threads >= 3


@pytest.mark.parametrize("request_", ["pthread_create", "mmap"])
def test_each_thread_and_mapping_is_refused_in_turn(accounts, request_):
    ordinal = 1
    while accounts.run(f"{request_}:{ordinal}"):
        assert len(accounts.rank.warnings()) <= 1
        ordinal += 1
    assert ordinal > 2


def test_allocations_are_refused(accounts):
    ordinals = [*range(1, 60), *random.Random(1).sample(range(60, 600), 60)]
    assert sum(accounts.run(f"malloc:{ordinal}") for ordinal in ordinals) > 60
