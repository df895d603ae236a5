"""`hangtrace diff` aligns two ranks' histories around their first disagreement."""

import json
import re
import shutil
from pathlib import Path

import pytest

from scenarios.synthetic import synth
from scenarios.terminal import COLOUR, on_a_terminal

RECORDED = Path(__file__).parents[1] / "recorded"
TWO_COMMUNICATORS = "join:a sum sync join:b sum sync wait:start "


def diff(build, *arguments) -> str:
    done = build.hangtrace("diff", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def compared(build, *arguments) -> dict:
    return json.loads(diff(build, "--json", "--context", "100000", *arguments))


def differences(view: dict) -> list[tuple]:
    """The rows that are not plain agreement, each with its two calls and positions."""
    return [
        (row["relation"], *(one and f"{one['call']} {one['position']}" for one in row["operations"]))
        for row in view["rows"]
        if row["relation"] not in ("same", "unpaired")
    ]


def hung(job) -> Path:
    job.wait_for_verdicts()
    job.kill()
    return job.dumps


@pytest.mark.parametrize(
    ("verdict", "outcome", "ranks"),
    [
        ("dead", "behind", [2, 0]),
        ("deadlock", "behind", [0, 2]),
        ("device-stall", "same", [1, 0]),
        ("healthy", "same", [0, 1]),
        ("mismatch", "mismatch", [1, 0]),
        ("missing", "behind", [1, 0]),
    ],
)
def test_by_default_a_culprit_is_compared_with_a_typical_rank(build, verdict, outcome, ranks):
    view = compared(build, RECORDED / verdict)
    assert (view["outcome"], view["ranks"]) == (outcome, ranks)


def test_a_recorded_mismatch_is_marked_side_by_side(build):
    text = diff(build, RECORDED / "mismatch")
    assert "at #2: rank 1 has 1024 x int32, sum; rank 0 has 1024 x float32, sum" in text.splitlines()[0]
    assert re.search(r"AllReduce #2, 1024 x int32, sum +! +\w+ +AllReduce #2, 1024 x float32, sum", text)
    assert compared(build, RECORDED / "mismatch", "0", "2")["outcome"] == "same"
    assert compared(build, RECORDED / "mismatch", "2")["ranks"] == [2, 1]


def test_a_skipped_call_is_one_insertion(launch, build):
    dumps = hung(launch("broadcast_left_out", culprit=1).start())
    assert differences(compared(build, dumps)) == [("inserted", None, "Broadcast 6")]
    assert differences(compared(build, dumps, "2", "1")) == [("inserted", "Broadcast 6", None)]
    text = diff(build, "--context", "1", dumps)
    assert "rank 1 seems to have skipped rank 0's Broadcast #6" in text
    assert re.search(r"^ +> +\w+ +Broadcast #6", text, re.MULTILINE)
    assert re.search(r"AllGather #6,.* = .*AllGather #7,", text)
    assert "AllGather #10" not in text


def test_a_call_that_only_the_culprit_makes_was_added(story, build):
    usual = "sum_elsewhere " * 3 + "sync"
    dumps = hung(story(usual, "sum_elsewhere sum:int sum_elsewhere sum_elsewhere sync", usual))
    view = compared(build, dumps)
    assert differences(view) == [("inserted", "AllReduce 3", None)]
    assert "rank 1 seems to have added AllReduce #3" in view["summary"]


def test_call_sites_show_a_skip_that_the_arguments_hide(story, build):
    dumps = hung(story("sum_elsewhere sum sum sync", "sum sum sync wait:end"))
    view = compared(build, dumps)
    assert (view["outcome"], differences(view)) == ("skipped", [("inserted", None, "AllReduce 2")])


def test_another_call_site_alone_is_no_disagreement(story, build):
    view = compared(build, story("sum_elsewhere sum sync", "sum sum sync").finish().dumps)
    assert (view["outcome"], differences(view)) == ("same", [])


def test_a_rank_that_is_behind_does_not_disagree(story, build):
    view = compared(build, hung(story("sum sum:int sum sync", "sum sync wait:end")))
    assert differences(view) == [("ahead", None, "AllReduce 3"), ("ahead", None, "AllReduce 4")]
    assert re.fullmatch(
        r"no disagreement, but rank 1 is 2 calls behind rank 0 .* not called AllReduce #3", view["summary"]
    )


def test_a_send_is_compared_with_its_receive(launch, build):
    dumps = hung(launch("odd_receive").start())
    assert differences(compared(build, dumps, "0", "1")) == [("changed", "Send 3", "Recv 3")]
    assert compared(build, dumps, "0", "2")["outcome"] != "mismatch"


@pytest.mark.parametrize(
    "difference",
    ["user_defined_reductions", "equal_bytes", "old_name_of_broadcast", "empty_collective", "rejected_calls"],
)
def test_a_legal_difference_is_none(launch, build, difference):
    job = launch("legal_difference", culprit=1, env={"JOB_DIFFERENCE": difference}).start()
    job.release("end")
    view = compared(build, job.finish().dumps, "1", "0")
    assert (view["outcome"], differences(view)) == ("same", [])
    assert sum(row["relation"] == "same" for row in view["rows"]) >= 3


@pytest.mark.parametrize(("between", "crossed"), [("sync", 1), ("", 2)], ids=["on the host", "on the stream"])
def test_opposite_order_on_two_communicators_is_shown_as_called(story, build, between, crossed):
    steps = [f"use:{first} sum {between} use:{second} sum sync" for first, second in ("ab", "ba")]
    view = compared(build, hung(story(*steps, first=TWO_COMMUNICATORS)))
    assert (view["outcome"], differences(view)) == (
        "order",
        [("crossed", "AllReduce 2", "AllReduce 2")] * crossed,
    )
    left, right = view["rows"][-1]["operations"]
    assert left["communicator"] != right["communicator"]


def test_two_ranks_that_both_receive_first_wait_for_each_other(story, build):
    view = compared(build, hung(story("recv:1 sync send:1", "recv:0 sync send:0")))
    assert (view["outcome"], differences(view)) == ("order", [("crossed", "Recv 1", "Recv 1")])


def test_each_communicator_is_aligned_by_itself(story, build):
    steps = [f"use:a sum use:b sum{kind} use:a sum sync" for kind in ("", ":int", "")]
    dumps = hung(story(*steps, first=TWO_COMMUNICATORS))
    view = compared(build, dumps)
    assert differences(view) == [("changed", "AllReduce 2", "AllReduce 2")]
    agreeing, differing = [one for one in view["sequences"] if one["calls"] == "collectives"]
    assert (agreeing["mismatch"], differing["mismatch"]["first_differed"]) == (None, 2)
    assert compared(build, "--comm", agreeing["communicator"][:8], dumps)["outcome"] == "same"


def test_ranks_that_share_no_communicator_are_not_compared(story, build):
    job = story(
        "pair:0 sum sync", "pair:0 sum sync pair:1 sum:int sync", "pair:1 sum:int sync", first="wait:start "
    )
    view = compared(build, job.finish().dumps, "0", "2")
    assert "share no communicator" in view["summary"]
    assert view["outcome"] == "unrelated"
    assert {row["relation"] for row in view["rows"]} == {"unpaired"}


@pytest.mark.parametrize("fault", ["mismatch", "discord"])
def test_a_large_job_takes_one_screen(build, tmp_path, fault):
    planted = synth(build, 512, tmp_path / "dumps", fault)
    view = compared(build, tmp_path / "dumps")
    assert (view["outcome"], view["ranks"][0] in planted.culprits, view["lacking"]) == ("mismatch", True, [])
    assert len(diff(build, tmp_path / "dumps").splitlines()) < 60


def test_a_disagreement_older_than_the_ring_is_still_named(launch, build):
    job = launch(
        "full_speed",
        culprit=1,
        env={"HANGTRACE_ENTRIES": "256", "HANGTRACE_TIMEOUT": "10m", "JOB_LAST": "5000"},
    )
    view = compared(build, job.start().finish().dumps)
    assert (view["outcome"], view["focus"], differences(view)) == ("mismatch", None, [])
    assert "at #1237, which the histories do not hold: rank 1 has 64 x int32" in view["summary"]


def test_a_skip_older_than_the_ring_is_not_shown_where_the_ring_begins(story, build):
    loop = "sum sum:int sum " * 150 + "sync"
    env = {"HANGTRACE_ENTRIES": "256", "HANGTRACE_TIMEOUT": "10m"}
    job = story("sum sum sum " + loop, "sum sum " + loop.replace("sync", "sum sync"), env=env).finish()
    view = compared(build, job.dumps)
    assert (view["outcome"], view["focus"]) == ("mismatch", None)
    assert [row for row in differences(view) if row[0] != "ahead"] == []


def test_rings_of_different_lengths_pair_by_position(launch, build):
    job = launch("full_speed", 2, env={"JOB_LAST": "2000"}, env_of={0: {"HANGTRACE_ENTRIES": "256"}})
    view = compared(build, job.start().finish().dumps)
    assert (view["outcome"], differences(view), view["row_count"]) == ("same", [], 256)
    assert all(row["operations"][0]["position"] == row["operations"][1]["position"] for row in view["rows"])


@pytest.mark.parametrize("eager", ["", "0", "1"])
def test_replays_pair_with_replays_and_with_eager_calls(launch, build, eager):
    view = compared(
        build, hung(launch("replayed_all_reduce", 2, culprit=1, env={"JOB_EAGER": eager}).start())
    )
    assert (view["outcome"], differences(view)) == ("behind", [("ahead", None, "AllReduce 51")])


def test_the_branches_of_a_graph_may_run_in_any_order(launch, build):
    assert (
        compared(build, hung(launch("replayed_on_forked_streams", culprit=1).start()))["outcome"] == "behind"
    )


def test_a_wrong_graph_is_named(launch, build):
    view = compared(build, hung(launch("wrong_graph", culprit=2, env={"JOB_DIFFERENCE": "count"}).start()))
    assert re.search(r"at #7.*: rank 2 has 32 x float32, sum; rank 0 has 64 x float32", view["summary"])


def test_ranks_of_one_process_are_compared(launch, build):
    job = launch("a_thread_per_rank", 1, ranks_each=3, culprit=1, env={"JOB_FAULT": "count"})
    view = compared(build, hung(job.start()))
    assert (view["ranks"], differences(view)) == ([1, 0], [("changed", "AllReduce 21", "AllReduce 21")])


def test_lines_from_a_log_are_compared_as_far_as_they_go(build):
    view = compared(build, Path(__file__).with_name("missing.log"))
    assert (view["outcome"], view["as_of"]) == ("behind", ["log", "log"])


def test_the_columns_fit_a_narrow_terminal(build):
    lines = (
        COLOUR.sub("", on_a_terminal(build, "diff", RECORDED / "mismatch", columns=64))
        .split("\n\n")[1]
        .splitlines()
    )
    assert max(map(len, lines)) <= 64
    assert "int32" in "".join(lines)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["0", "9"], "no rank 9; there are dumps of ranks 0-2"),
        (["1", "1"], "two different ranks"),
        (["0", "1", "2"], "at most two ranks"),
        (["0", "99999999999"], "too large"),
        (["--comm", "beef"], "is in 31de"),
    ],
)
def test_bad_usage_is_refused(build, words, message):
    done = build.hangtrace("diff", RECORDED / "missing", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_folder_may_be_named_by_a_number(build, tmp_path, monkeypatch):
    shutil.copytree(RECORDED / "missing", tmp_path / "4711")
    monkeypatch.chdir(tmp_path)
    assert compared(build, "4711", "2", "1")["ranks"] == [2, 1]


def test_one_rank_has_nothing_to_be_compared_with(build):
    done = build.hangtrace("diff", *(RECORDED / "missing").glob("*-640-*"))
    assert done.returncode == 2
    assert "only rank 1 is heard from" in done.stderr
