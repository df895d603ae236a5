"""The trace says what the dumps say, in a form that Perfetto keeps whole."""

import json
import re
from collections import defaultdict
from pathlib import Path

import pytest
from scenarios.checks import expect_hang
from scenarios.synthetic import report_of, synth

from export import dumps
from export.dumps import RECORDED, VERDICTS


class Trace:
    """Fails on what Perfetto would drop: an event before 0, or slices on one track that overlap in part."""

    def __init__(self, file: Path):
        whole = json.loads(file.read_bytes().decode("ascii"))
        self.about = whole["otherData"]
        self.notes = " ".join(self.about["notes"])
        events = whole["traceEvents"]
        self.processes = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
        threads = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
        assert len({tid for _, tid in threads}) == len(threads)
        self.slices = [event for event in events if event["ph"] != "M"]
        ends = defaultdict(int)
        for event in sorted(self.slices, key=lambda event: event["ts"]):
            rank = re.match(r"rank (\d+)", self.processes[event["pid"]])
            event.update(rank=rank and int(rank[1]), track=threads[event["pid"], event["tid"]])
            assert isinstance(event["ts"], int) and event["ts"] >= 0
            if event["ph"] == "X":
                assert event["dur"] > 0 and event["ts"] >= ends[event["tid"]]
                ends[event["tid"]] = event["ts"] + event["dur"]
            else:
                assert (event["ph"], event["s"]) == ("i", "t")

    def of(self, category: str, rank: int | None = None) -> list[dict]:
        return [e for e in self.slices if category in e["cat"].split(",") and rank in (None, e["rank"])]

    def stuck(self) -> dict[int, str]:
        return {event["rank"]: event["name"] for event in self.of("stuck")}


@pytest.fixture
def trace(export):
    return lambda *arguments: Trace(export("perfetto", *arguments))


@pytest.mark.parametrize("verdict", VERDICTS)
def test_it_agrees_with_the_report(build, trace, verdict):
    report, found = report_of(build, RECORDED / verdict), trace(RECORDED / verdict)
    assert [event["name"] for event in found.of("verdict")] == [f"{verdict}: {report['summary']}"]
    assert (found.about["verdict"], found.about["culprits"]) == (verdict, report["culprits"])
    assert [int(name.split()[1]) for name in found.processes.values() if "culprit" in name] == report[
        "culprits"
    ]
    assert set(report["waiting"]) <= set(found.stuck()) <= {*report["waiting"], *report["culprits"]}
    assert len({event["rank"] for event in found.of("gpu")}) == report["ranks_heard"]


def test_a_stuck_operation_lasts_as_long_as_it_has_waited(trace):
    found = trace(RECORDED / "missing")
    assert found.stuck() == dict.fromkeys([0, 2], "STUCK AllReduce #2 (running)")
    for event in found.of("stuck"):
        assert event["track"] == "stream 0x0"
        assert event["args"]["call_site"] == "jobs.py:59 in stuck_in_data_loader"
        assert 4e6 < event["args"]["waited_us"] <= event["dur"] < 4.4e6
    assert [(event["rank"], event["name"]) for event in found.of("state")] == [(1, "makes no NCCL call")]


def test_each_kind_of_fault_shows_on_its_rank(trace):
    assert trace(RECORDED / "device-stall").stuck()[1] == "STUCK AllReduce #2 (not-reached)"
    assert [(e["rank"], e["name"]) for e in trace(RECORDED / "dead").of("state")] == [(2, "gone")]
    disputed = [e for e in trace(RECORDED / "mismatch").of("host") if e["name"].startswith("MISMATCH")]
    assert {e["rank"]: "int32" in e["args"]["arguments"] for e in disputed} == {0: False, 1: True, 2: False}


def test_a_launch_has_a_length_only_if_it_was_measured(trace, tmp_path):
    [timed] = trace(RECORDED / "missing").of("gpu", 1)
    assert timed["dur"] == pytest.approx(206216, abs=1)
    found = trace(dumps.copy_changed(RECORDED / "missing", tmp_path / "dumps", {dumps.GPU_TIME: lambda _: 0}))
    [untimed] = found.of("gpu", 1)
    assert (untimed["ph"], untimed["args"]["state"], untimed["ts"]) == ("i", "untimed", timed["ts"])
    assert "gpu_time_us" not in untimed["args"]
    assert "3 of 3 finished launches was not measured" in found.notes


def test_a_node_is_lined_up_whatever_its_clocks_say(trace, tmp_path):
    elsewhere = {
        dumps.CLOCK: lambda _: 7,
        dumps.STARTED: dumps.later_by(86400),
        dumps.PULSE: dumps.later_by(86400),
        dumps.WALL: dumps.later_by(5),
    }
    together = trace(RECORDED / "missing")
    apart = trace(dumps.copy_changed(RECORDED / "missing", tmp_path / "dumps", elsewhere, "vm-644-*"))
    assert "share one clock" in together.notes
    assert "each of the 2 nodes" in apart.notes and "median gap" in apart.notes
    # The ranks called the one finished collective within 30 us, and took their snapshots 200 ms apart.
    assert [e["ts"] for e in apart.slices] == pytest.approx([e["ts"] for e in together.slices], abs=100)


def test_absurd_times_still_give_a_valid_trace(trace, tmp_path):
    absurd = dict.fromkeys([*dumps.AGES, dumps.GPU_TIME], lambda _: 2**61)
    found = trace(dumps.copy_changed(RECORDED / "missing", tmp_path / "dumps", absurd, "vm-644-*"))
    assert set(found.stuck()) == {0, 2}


def test_names_stay_text(trace, tmp_path):
    found = trace(dumps.with_names(b'"\\\n\xff\xc3\xa9', tmp_path / "dumps"))
    assert 'rank 1 (culprit) on "\\??\xe9' in found.processes.values()
    assert found.of("stuck")[0]["args"]["call_site"].endswith(' in "\\??\xe9')


def test_a_log_gives_what_was_unfinished_and_says_so(trace):
    found = trace(RECORDED.parent / "scenarios" / "missing.log")
    assert found.stuck()
    assert "There is no history of ranks 0-2" in found.notes


@pytest.mark.parametrize("name", ["tour", "nested_groups_on_two_streams"])
def test_groups_and_streams_get_tracks_that_nest(launch, trace, name):
    found = trace(launch(name, 2).start().finish().dumps)
    assert found.of("gpu", 0) and found.of("host", 1) and not found.stuck()
    if name == "nested_groups_on_two_streams":
        assert len({event["track"] for event in found.of("gpu", 0)}) >= 2
        assert any(len(event["args"].get("group", [])) > 1 for event in found.of("host", 0))


def test_work_behind_a_stuck_operation_is_only_queued(story, trace):
    job = story("sum sum sum sync", "wait:never")
    expect_hang(job, "missing", [1])
    work = trace(job.dumps).of("gpu", 0)[1:]
    assert [(event["ph"], event["name"]) for event in work] == [
        ("X", "STUCK AllReduce #2 (running)"),
        ("i", "AllReduce #3 (queued)"),
        ("i", "AllReduce #4 (queued)"),
    ]
    assert re.match(r"kit\.cc:\d+ in ", work[0]["args"]["call_site"])


def test_a_stuck_replay_is_shown_and_finished_ones_are_owned_up_to(launch, trace):
    job = launch("replayed_all_reduce", culprit=1).start()
    expect_hang(job, "missing", [1])
    found = trace(job.dumps)
    assert {(event["track"], event["name"]) for event in found.of("stuck")} == {
        ("graph replays", "STUCK AllReduce #51 (running)")
    }
    assert "Finished graph replays have no times" in found.notes
    assert found.of("state") == []


def test_without_marks_nothing_is_said_to_have_finished(build, trace, tmp_path):
    synth(build, 8, tmp_path / "dumps", "unmarked")
    found = trace(tmp_path / "dumps")
    assert {event["args"]["state"] for event in found.of("gpu")} == {"unseen"}
    assert len(found.stuck()) == 7


def test_a_large_job_is_cut_down_around_its_culprit(build, tmp_path):
    planted = synth(build, 2048, tmp_path / "dumps")
    out = tmp_path / "trace.json"
    done = build.hangtrace("export", "--format", "perfetto", tmp_path / "dumps", "-o", out, patience=120)
    assert "256 of 2048 ranks" in done.stderr
    found = Trace(out)
    assert (found.about["ranks_shown"], len(found.processes)) == (256, 257)
    assert [event["rank"] for event in found.of("state")] == planted.culprits
    assert "256 of 2048 ranks" in found.notes
