"""Verdicts from made-up Flight Recorder dumps: what they decide, and what they must leave open."""

import json

import pytest

from scenarios.schema import expect_to_fit_the_schema
from scenarios.traces import SECOND, Recorder, save, world

HEALTHY, UNKNOWN = ("healthy", []), ("unknown", [])


@pytest.fixture
def report(build, tmp_path):
    def analyze(ranks) -> dict:
        done = build.hangtrace("analyze", "--json", save(tmp_path, ranks))
        assert done.stderr == ""
        return json.loads(done.stdout)

    return analyze


@pytest.fixture
def verdict(report):
    return lambda ranks: tuple(map(report(ranks).get, ["verdict", "culprits"]))


def stuck(ranks, **arguments):
    for rank in ranks:
        rank.call(state="stuck", **arguments)


def test_the_report_holds_nothing_that_the_dumps_lack(build, tmp_path, report):
    ranks = world(3)
    stuck(ranks[:2], name="reduce")
    found = report(ranks)
    assert (found["verdict"], found["culprits"], found["flight_recorder"]) == ("missing", [2], True)
    assert (found["culprit_details"][0]["host"], found["culprit_details"][0]["pid"]) == (None, None)
    assert not {"root", "reduction"} & found["operation"].keys()
    text = build.hangtrace("analyze", tmp_path).stdout
    assert text.startswith("hangtrace: missing: rank 2 has not called Reduce #2\n")
    assert "Reduce #2, 1024 x float32, communicator 0000 (3 ranks), called at train.py:7 in step" in text
    assert "Flight Recorder" in text and "pid" not in text and "node" not in text
    expect_to_fit_the_schema(found)


def test_a_rank_with_no_dump_is_not_blamed(report):
    ranks = world(3)
    stuck(ranks[:2])
    found = report(ranks[:2])
    assert (found["verdict"], found["culprits"], found["ranks_expected"]) == ("unknown", [], 3)
    assert "a dump from rank 2" in found["lacking"]


def test_an_idle_rank_may_be_creating_a_communicator_with_one_that_has_no_dump(verdict):
    ranks = world(4)
    stuck(ranks[:2])
    assert verdict(ranks[:3]) == UNKNOWN


@pytest.mark.parametrize(
    ("timing", "state", "expected"),
    [
        (False, "queued", UNKNOWN),
        (False, "stuck", UNKNOWN),
        (True, "queued", ("device-stall", [1])),
        (True, "stuck", ("transport", [])),
        (True, "inside", UNKNOWN),
    ],
)
def test_only_timing_tells_a_gpu_from_the_network(verdict, timing, state, expected):
    ranks = world(3, timing=timing)
    stuck(ranks[::2])
    ranks[1].call(state=state)
    assert verdict(ranks) == expected


@pytest.mark.parametrize("timing", [False, True])
def test_work_that_is_queued_behind_a_stuck_call_only_waits(verdict, timing):
    ranks = world(3, {"1": [0, 1], "2": [1, 2]}, timing=timing)
    ranks[1].call(state="stuck", group="2").call(state="queued", group="1")
    ranks[0].call(state="stuck", group="1")
    assert verdict(ranks) == ("missing", [2])


def test_a_receive_that_blocks_inside_nccl_is_not_taken_for_completed(verdict):
    ranks = world(3)
    for rank in ranks:
        rank.transfer(("recv", (rank.rank - 1) % 3), state="inside")
    assert verdict(ranks) == ("deadlock", [0, 1, 2])


def test_a_call_that_the_watchdog_has_yet_to_retire_has_finished(verdict):
    ranks = world(2)
    for rank in ranks:
        rank.call().entries[-1]["retired"] = False
    assert verdict(ranks) == HEALTHY


def test_a_job_with_no_watchdog_is_judged_by_its_events(verdict):
    ranks = world(3, watchdog=False)
    for rank in ranks:
        rank.call()
    stuck(ranks[1:])
    assert verdict(ranks) == ("missing", [0])


def test_a_kernel_that_was_aborted_after_its_timeout_has_not_finished(verdict):
    ranks = world(3)
    for rank in ranks[:2]:
        rank.call().entries[-1]["time_discovered_completed_ns"] += 601 * SECOND
    assert verdict(ranks) == ("missing", [2])


def test_a_dump_that_is_older_than_the_others_is_not_blamed(report):
    ranks = world(3)
    for rank in ranks[:2]:
        rank.call().call(state="stuck")
    found = report(ranks)
    assert (found["verdict"], found["culprits"]) == UNKNOWN
    assert "older" in found["lacking"]


def test_legal_differences_are_no_mismatch(verdict):
    ranks = world(3)
    for rank in ranks:
        rank.call("all_to_all", count=6 + rank.rank, out=9 - rank.rank).uneven_all_gather([4, 5, 6])
        rank.call("gather", out=3072 if rank.rank == 0 else 1).call("scatter", count=1 + rank.rank, out=8)
        rank.call("_all_gather_base" if rank.rank else "all_gather").call("all_reduce_barrier", count=1)
        rank.call(
            "broadcast",
            count=4 if rank.rank else 1,
            out=4 if rank.rank else 1,
            dtype="Byte" if rank.rank else "Int",
        )
        rank.call("a_later_invention", count=1 + rank.rank)
    ranks[0].transfer(("send", 1), ("recv", 1))
    ranks[1].transfer(("recv", 0)).transfer(("send", 0))
    for rank in ranks:
        rank.call()
    assert verdict(ranks) == HEALTHY


@pytest.mark.parametrize(
    "odd",
    [
        lambda rank: rank.uneven_all_gather([4, 5, 7], state="stuck"),
        lambda rank: rank.call("all_reduce_barrier", count=1, state="stuck"),
        lambda rank: rank.call("all_to_all", state="stuck"),
    ],
)
def test_the_minority_is_blamed_for_a_mismatch(verdict, odd):
    ranks = world(3)
    odd(ranks[0])
    for rank in ranks[1:]:
        rank.uneven_all_gather([4, 5, 6], state="stuck")
    assert verdict(ranks) == ("mismatch", [0])


def test_a_send_and_a_receive_of_different_sizes_blame_both(verdict):
    ranks = world(3)
    ranks[0].transfer(("send", 2), count=8, state="stuck")
    ranks[2].transfer(("recv", 0), count=9, state="stuck")
    assert verdict(ranks) == ("mismatch", [0, 2])


@pytest.mark.parametrize("odd", [None, 1])
def test_rings_that_start_at_different_places_are_compared_where_they_overlap(report, odd):
    ranks = world(3)
    for rank in ranks:
        rank.ring = 10 + rank.rank
        for step in range(20):
            rank.uneven_all_gather([step, 5, 6 + (step == 18 and rank.rank == odd)])
    found = report(ranks)
    assert (found["verdict"], found["culprits"]) == (("mismatch", [odd]) if odd else HEALTHY)
    assert not odd or (found["mismatch"]["last_agreed"], found["mismatch"]["first_differed"]) == (19, 20)


@pytest.mark.parametrize(("called", "expected"), [(False, ("missing", [2])), (True, UNKNOWN)])
def test_a_group_that_has_left_a_ring_is_placed_by_its_counters(verdict, called, expected):
    ranks = world(3, {"1": [2]}, ring=4)
    stuck(ranks if called else ranks[:2])
    for _ in range(8):
        ranks[2].call(group="1")
    assert verdict(ranks) == expected


def test_dumps_of_active_entries_only_are_enough(verdict):
    ranks = world(3)
    stuck(ranks[1:])
    for rank in ranks:
        del rank.entries[0]
    assert verdict(ranks) == ("missing", [0])


def ring_exchange(rank: Recorder, state="done"):
    rank.transfer(("send", (rank.rank + 1) % 4), ("recv", (rank.rank - 1) % 4), state=state)


@pytest.mark.parametrize(
    ("ring", "collective", "expected"),
    [(2000, False, ("missing", [0])), (20, True, ("missing", [0])), (20, False, UNKNOWN)],
    ids=["whole", "counted from a collective", "nothing to count from"],
)
def test_batches_are_paired_only_from_a_common_start(verdict, ring, collective, expected):
    ranks = world(4)
    for rank in ranks:
        rank.ring = ring + 2 * rank.rank
        for step in range(30):
            ring_exchange(rank)
            if collective and step % 4 == 0:
                rank.call()
    # Rank 2 gets all that it needs from its neighbours' stuck batches.
    ring_exchange(ranks[1], "stuck")
    ring_exchange(ranks[2])
    ring_exchange(ranks[3], "stuck")
    assert verdict(ranks) == expected


def test_a_peer_is_a_place_in_its_group(verdict):
    ranks = world(4, {"1": [1, 3]})
    ranks[1].transfer(("recv", 1), group="1", state="stuck")
    assert verdict(ranks) == ("missing", [3])


def test_groups_that_were_split_under_one_name_are_apart(verdict):
    ranks = world(2, {"7": [0, 1]}) + world(4, {"7": [2, 3]})[2:]
    for rank in ranks:
        rank.groups["0"] = [0, 1, 2, 3]
        rank.call(group="7", count=1 + rank.rank // 2)
    ranks[2].call(group="7", state="stuck")
    assert verdict(ranks) == ("missing", [3])


class Gloo(Recorder):
    """It has no events, and lists its groups before they have names."""

    def dump(self) -> dict:
        dump = super().dump()
        dump["pg_config"] = {"": {"name": "", "desc": "", "ranks": str(self.groups["0"])}}
        for entry in dump["entries"]:
            name = entry["profiling_name"].replace("nccl", "gloo")
            entry.update(profiling_name=name, state="scheduled", time_discovered_completed_ns=None)
        return dump


@pytest.mark.parametrize(
    ("state", "group", "expected"),
    [("stuck", "0", ("missing", [2])), ("done", "0", UNKNOWN), ("stuck", "1", UNKNOWN)],
    ids=["waiting", "timed out", "members unknown"],
)
def test_gloo_entries_are_finished_once_retired(verdict, state, group, expected):
    ranks = [Gloo(rank, 3).call() for rank in range(3)]
    for rank in ranks[:2]:
        rank.groups["1"] = [0, 1, 2]
        rank.call(state=state, group=group)
    assert verdict(ranks) == expected


def only_active(ranks):
    for rank in ranks:
        rank.entries = [entry for entry in rank.entries if not entry["retired"]]
    return ranks


@pytest.mark.parametrize("keep", [list, only_active])
@pytest.mark.parametrize(("behind", "answer"), [(2, ("device-stall", [1])), (1, UNKNOWN)])
def test_a_rank_that_has_not_finished_what_the_others_have_has_stalled(verdict, keep, behind, answer):
    """A broken link may leave one rank in a single collective."""
    ranks = world(4)
    for rank in ranks:
        for _ in range(behind):
            rank.call(state="stuck" if rank.rank == 1 else "done")
        rank.call(state="stuck")
    assert verdict(keep(ranks)) == answer


def test_dumps_of_unfinished_entries_are_not_told_to_raise_the_buffer(report):
    ranks = world(2)
    for rank in ranks:
        for state in "done", "stuck":
            rank.transfer(("recv" if rank.rank else "send", 1 - rank.rank), state=state)
    assert report(only_active(ranks))["lacking"].endswith("these dumps hold only unfinished entries")
