"""`hangtrace show` prints one rank's communicators, history and stacks."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from scenarios.harness import JOBS_FOLDER
from scenarios.synthetic import synth

RECORDED = Path(__file__).parents[1] / "recorded"


def show(build, *arguments) -> str:
    done = build.hangtrace("show", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def shown(build, *arguments) -> dict:
    return json.loads(show(build, "--json", *arguments))


def refusal(build, *arguments) -> str:
    done = build.hangtrace("show", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


def section(text: str, title: str) -> list[str]:
    [lines] = [part.splitlines()[1:] for part in text.split("\n\n") if part.startswith(title + "\n")]
    return lines


def calls(view: dict) -> list[tuple]:
    return [(one["call"], one["position"], one["state"], one["stuck"]) for one in view["history"]]


def hung(job) -> Path:
    job.wait_for_verdicts()
    job.kill()
    return job.dumps


@pytest.mark.parametrize(
    ("verdict", "opening"),
    [
        ("dead", "rank 2, the culprit"),
        ("deadlock", "rank 0, the first culprit"),
        ("device-stall", "rank 1, the culprit"),
        ("healthy", "rank 0, the lowest rank"),
        ("mismatch", "rank 1, the culprit"),
        ("missing", "rank 1, the culprit"),
        ("transport", r"rank \d, which has waited longest"),
        ("unresponsive", "rank 1, the culprit"),
    ],
)
def test_it_says_which_rank_it_chose_and_why(build, verdict, opening):
    assert re.match(opening, show(build, RECORDED / verdict))


def test_a_recorded_culprit_shows_who_waits_and_where_it_is(build):
    text = show(build, RECORDED / "missing")
    assert "by ranks 0, 2 in AllReduce #2, communicator 31de" in text
    assert "STUCK" not in text
    assert "    python  kit.py:57 in load_batch" in section(text, "stacks")
    [communicator] = shown(build, RECORDED / "missing")["communicators"]
    assert [communicator[key] for key in ("size", "place", "ranks", "collectives", "finished")] == [
        3,
        1,
        [0, 1, 2],
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("verdict", "rank", "state"), [("missing", "0", "reached"), ("device-stall", "1", "not reached")]
)
def test_the_stuck_operation_is_marked(build, verdict, rank, state):
    [line] = [
        line
        for line in section(show(build, "--rank", rank, RECORDED / verdict), "history")
        if ">" in line[:4]
    ]
    assert re.search(rf"AllReduce #2 .* STUCK [\d.]+ s, {state} +jobs.py:\d+ in ", line)


def test_native_frames_get_their_file_and_line(launch, build):
    dumps = hung(launch("late_rank", culprit=1).start())
    source = (JOBS_FOLDER / "kit.cc").read_text().splitlines()
    [read, call] = [
        next(n for n, line in enumerate(source, 1) if text in line)
        for text in ("read(STDIN_FILENO", "ncclAllReduce(")
    ]
    text = show(build, dumps)
    assert f"kit.cc:{call} in " in section(text, "history")[-1]
    assert any(line.startswith(f"    native  kit.cc:{read} in ") for line in section(text, "stacks"))
    frames = [frame for thread in shown(build, dumps)["threads"] for frame in thread["native"]]
    assert any(frame["line"] == read and frame["file"].endswith("jobs/kit.cc") for frame in frames)


def test_a_stuck_operation_is_shown_however_many_are_queued_behind_it(launch, build):
    dumps = hung(launch("waiters_blocked_on_a_full_queue", culprit=1).start())
    history = section(show(build, "--rank", "0", dumps), "history")
    assert len(history) < 8
    assert re.search(r"AllReduce #3-\d+ \(\d+ times\) .* queued", "\n".join(history))
    assert re.search(r"> .* AllReduce #2 .* STUCK", show(build, "--rank", "0", "--last", "2", dumps))
    last = calls(shown(build, "--rank", "0", "--last", "2", dumps))
    assert (len(last), last[0]) == (3, ("AllReduce", 2, "reached", True))


def test_a_loop_is_folded_and_last_counts_operations(launch, build):
    job = launch("full_speed", 2, env={"JOB_LAST": "1000"}).start().finish()
    history = "\n".join(section(show(build, job.dumps), "history"))
    assert "98 earlier rounds of the next 2 lines (980 operations)" in history
    assert "AllReduce #991-999 (9 times)" in history
    assert "AllReduce #997-999 (3 times)" in show(build, "--last", "4", job.dumps)
    assert [call[1] for call in calls(shown(build, job.dumps))[1:]] == list(range(1, 1001))
    assert [call[1] for call in calls(shown(build, "--last", "2", job.dumps))] == [999, 1000]


def test_replays_are_listed_once_and_in_order(launch, build):
    dumps = hung(launch("replayed_all_reduce", culprit=1, env={"JOB_EAGER": "2"}).start())
    for rank in "02":
        history = calls(shown(build, "--rank", rank, dumps))[1:]
        positions = [call[1] for call in history]
        assert positions == sorted(set(positions))
        assert history[-2:] == [("AllReduce", 50, "finished", False), ("AllReduce", 51, "reached", True)]
    assert "CUDA graphs" in show(build, dumps)


def test_comm_takes_the_start_of_an_id_and_finds_a_member(launch, build):
    dumps = hung(
        launch("relay_through_communicators", 4, culprit=0, env={"JOB_RING": "3", "JOB_WAIT": "host"}).start()
    )
    [pair] = [
        one["id"] for one in shown(build, "--rank", "2", dumps)["communicators"] if one["ranks"] == [1, 2]
    ]
    view = shown(build, "--comm", pair[:8].upper(), dumps)
    assert view["rank"] in (1, 2)
    assert (
        {one["id"] for one in view["communicators"]}
        == {one["communicator"] for one in view["history"]}
        == {pair}
    )
    assert len(section(show(build, "--rank", "1", "--comm", pair[:4], dumps), "communicators")) == 2
    assert "has ranks 1-2; rank 3 is in " in refusal(build, "--rank", "3", "--comm", pair, dumps)


def test_what_is_not_there_is_refused_with_what_is(build, tmp_path):
    assert "no rank 7; there are dumps of ranks 0-2" in refusal(build, "--rank", "7", RECORDED / "missing")
    assert "rank 1 is in 31de (ranks 0-2)" in refusal(build, "--comm", "beef", RECORDED / "missing")
    assert "--last" in refusal(build, "--last", "-1", RECORDED / "missing")
    shutil.copytree(RECORDED / "missing", tmp_path / "some", ignore=shutil.ignore_patterns("*-640-*"))
    assert "rank 1 left no record" in refusal(build, "--rank", "1", tmp_path / "some")


def test_an_ambiguous_id_is_refused_with_the_choices(story, build):
    steps = " ".join(f"join:{number}" for number in range(17))
    job = story(steps, steps).finish()
    digits = [one["id"][0] for one in shown(build, job.dumps)["communicators"]]
    digit = max(digits, key=digits.count)
    assert f"{digits.count(digit)} communicators have an id that begins" in refusal(
        build, "--comm", digit, job.dumps
    )


def test_the_dump_saved_for_the_report_is_told_from_the_newest(story, build):
    job = story("sum sync", "wait:late solo wait:end")
    job.wait_for_verdicts()
    job.release("late", 1)
    job.wait_at("end", 1)
    job.wait_until(lambda: shown(build, job.dumps)["calls_since"] == 1, "the new call in a dump")
    saved, newest = shown(build, job.dumps), shown(build, "--latest", job.dumps)
    assert (saved["as_of"], len(saved["communicators"]), bool(saved["threads"])) == ("report", 1, True)
    assert (newest["as_of"], len(newest["communicators"])) == ("latest", 2)
    assert re.search(r"saved for the report; the newest is .* later, with 1 new call", show(build, job.dumps))


def test_each_rank_of_a_shared_process_has_its_own_history(launch, build):
    dumps = hung(launch("a_thread_per_rank", 1, ranks_each=3, culprit=1, env={"JOB_FAULT": "skip"}).start())
    last = {rank: calls(shown(build, "--rank", rank, dumps))[-1] for rank in "01"}
    assert last == {"0": ("AllReduce", 21, "reached", True), "1": ("AllReduce", 20, "finished", False)}


def test_it_says_what_a_log_or_a_heartbeat_lacks(build, tmp_path):
    assert "a line in a log holds none" in show(build, Path(__file__).with_name("missing.log"))
    synth(build, 16, tmp_path / "running", "none")
    text = show(build, tmp_path / "running")
    assert "a heartbeat holds none" in text
    assert "no threads" in text


def test_names_from_a_dump_stay_text(launch, build, tmp_path):
    program = tmp_path / os.fsdecode(b"a\x1b[2J\xff\nb")
    shutil.copy(build.job_command("late_rank")[0], program)
    dumps = hung(launch("late_rank", culprit=1, launcher=["sh", "-c", 'exec "$0" "$2"', program]).start())
    program.unlink()
    for text in (show(build, "--all-stacks", dumps), build.hangtrace("diff", dumps).stdout):
        assert "a?[2J??b+0x" in text
        assert text.replace("\n", "").isprintable()
    assert "a\x1b[2J\ufffd\nb" in [thread["name"] for thread in shown(build, dumps)["threads"]]


def test_any_rank_of_a_large_job_is_shown_in_full(build, tmp_path):
    synth(build, 512, tmp_path / "dumps")
    view = shown(build, "--rank", "300", tmp_path / "dumps")
    assert (view["rank"], view["lacking"], bool(view["threads"])) == (300, [], True)
    assert len(show(build, "--rank", "300", tmp_path / "dumps").splitlines()) < 120
