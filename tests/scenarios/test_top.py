"""`hangtrace top` on simulated jobs, with and without a terminal."""

import contextlib
import json
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator

import pytest

from scenarios.harness import Job, clean_environment
from scenarios.pacing import paced
from scenarios.synthetic import synth
from scenarios.terminal import COLOUR, Terminal

STEP = "sleep:20 sum sync"
CALM = {"HANGTRACE_TIMEOUT": "8"}
RUNNING = r"^ +2 +running .* \d+ +\d+\.\d "
# An escape sequence, a line break, a byte that is not UTF-8, and wide characters.
AWKWARD_NAME = "a\x1b[2J\n\udcff" + "\u65e5\u672c" * 12


@pytest.fixture
def terminal() -> Iterator[Callable[..., Terminal]]:
    with contextlib.ExitStack() as opened:
        yield lambda *command, **env: opened.enter_context(contextlib.closing(Terminal(list(command), env)))


@pytest.fixture
def top(build, terminal) -> Callable[..., Terminal]:
    return lambda *words, **env: terminal(build.cli, "top", "--interval", "0.1", *words, **env)


def steady(launch, **env: str) -> Job:
    return paced(launch, STEP, STEP, STEP, env={**CALM, **env})


def heard(job: Job) -> Job:
    def all_are_heard() -> bool:
        done = job.build.hangtrace("top", "--json", job.dumps)
        return done.returncode == 0 and json.loads(done.stdout)["ranks_heard"] == job.size

    job.wait_until(all_are_heard, "heartbeats")
    return job


def test_it_waits_for_a_job_follows_it_and_sees_it_end(launch, top, tmp_path):
    screen = top(tmp_path / "dumps")
    screen.wait_for(r"waiting for a job:.*No\s+such")
    (tmp_path / "dumps").mkdir()
    screen.wait_for("waiting for a job: no dumps")
    job = paced(
        launch,
        *[STEP + " wait:step"] * 3,
        env={**CALM, "HANGTRACE_DIR": str(tmp_path / "dumps"), "JOB_ROUNDS": "2"},
    )
    screen.wait_for(r"running.*healthy: .*^\w{4} +3 +2 ")
    job.release("step")
    screen.wait_for(r"^\w{4} +3 +3 ")
    job.release("step")
    job.release("end")
    screen.wait_for("ended.*3 ranks: 3 exited")
    assert screen.process.poll() is None


def test_a_hang_shows_its_verdict_with_the_culprit_first_and_then_clears(launch, top):
    job = paced(launch, "sum sync", "sum sync", "wait:batch sum sync", env={"JOB_ROUNDS": "1"})
    screen = top(job.dumps)
    screen.wait_for(
        r"^missing: rank 2 .*^\w{4} +3 +1-2 [^\n]*AllReduce #2 +2$"
        r".*IN\n +2 +CULPRIT behind[^\n]*\n +[01] +waiting"
    )
    job.release("batch", 2)
    screen.wait_for("^healthy: ")


def test_a_frozen_rank_comes_first_and_a_frozen_job_is_stale(launch, top):
    job = steady(launch, HANGTRACE_TIMEOUT="2")
    screen = top(job.dumps)
    screen.wait_for(RUNNING)
    job.send(signal.SIGSTOP, 1)
    screen.wait_for(r"IN\n +1 +(CULPRIT )?silent \d")
    job.send(signal.SIGSTOP)
    screen.wait_for(r"^job \w+, stale")
    job.send(signal.SIGCONT)
    screen.wait_for(r"^job \w+, running.*3 ranks: 3 running")
    job.send(signal.SIGKILL, 0)
    screen.wait_for(r"IN\n +0 +(CULPRIT )?gone")


@pytest.mark.parametrize("key", ["q", "\x03"])
def test_a_key_ends_it_and_restores_the_terminal(top, tmp_path, key):
    screen = top(tmp_path)
    screen.wait_for("q quits")
    assert not screen.is_restored()
    screen.press(key)
    assert screen.wait_for_exit() == 0
    assert screen.is_restored()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_ends_it_and_restores_the_terminal(top, tmp_path, number):
    screen = top(tmp_path)
    screen.wait_for("q quits")
    screen.process.send_signal(number)
    assert screen.wait_for_exit() == -number
    assert screen.is_restored()


def test_the_terminal_is_given_back_while_it_is_suspended(build, terminal, tmp_path):
    command = shlex.join([str(build.cli), "top", str(tmp_path)])
    screen = terminal("sh", "-mc", f"{command}; echo suspended; read line; fg")
    screen.wait_for("q quits")
    screen.press("\x1a")
    screen.wait_until(lambda: "suspended" in screen.output())
    assert screen.is_restored()
    screen.press("\n")
    screen.wait_until(lambda: not screen.is_restored())
    screen.press("q")
    assert screen.wait_for_exit() == 0
    assert screen.is_restored()


def test_a_large_job_fits_follows_resizes_and_scrolls(build, top, tmp_path):
    synth(build, 512, tmp_path)
    screen = top(tmp_path, "--job", json.loads(build.hangtrace("top", "--json", tmp_path).stdout)["job"])
    screen.wait_for("CULPRIT")
    for columns, rows in (40, 12), (3, 2), (132, 50):
        screen.resize(columns, rows)
        screen.wait_until(
            lambda c=columns, r=rows: len(seen := screen.rows()) == r and max(map(len, seen)) <= c
        )
    screen.press("\x1b[Bj")
    screen.wait_for(r"\(2 above\)")
    assert "CULPRIT" not in "".join(screen.rows())
    screen.press("\x1b[5~")
    screen.wait_for("CULPRIT")


def test_names_stay_text_and_colour_can_be_refused(build, top, tmp_path):
    synth(build, 64, tmp_path, options=["--name", AWKWARD_NAME])
    plain, coloured = top(tmp_path, NO_COLOR="1"), top(tmp_path)
    for screen in plain, coloured:
        screen.wait_for(r"a\?\[2J\?\?\u65e5.*q quits")
        assert "\x1b[2J" not in screen.output()
    assert COLOUR.search(coloured.output())
    assert not COLOUR.search(plain.output())
    assert "a\x1b[2J\n\ufffd" in json.loads(build.hangtrace("top", "--json", tmp_path).stdout)["name"]


def test_without_a_terminal_it_prints_one_plain_frame(launch):
    job = heard(steady(launch))
    done = job.build.hangtrace("top", job.dumps)
    assert (done.returncode, done.stdout.count("RANK  STATE")) == (0, 1)
    assert "rates need a later frame" in done.stdout
    assert "\x1b" not in done.stdout


def test_once_prints_a_frame_on_a_terminal_too(launch, top):
    screen = top("--once", heard(steady(launch)).dumps)
    assert screen.wait_for_exit() == 0
    assert screen.output().count("RANK  STATE") == 1
    assert "\x1b[?1049h" not in screen.output()


def test_rates_agree_with_the_positions_of_successive_frames(launch):
    job = heard(steady(launch))
    done = job.build.hangtrace("top", "--json", "--count", "2", "--interval", "3", job.dumps)
    first, second = map(json.loads, done.stdout.splitlines())
    assert [rank["operations_per_second"] for rank in first["ranks"]] == [None] * 3
    [before], [after] = first["communicators"], second["communicators"]
    moved = (after["highest_position"] - before["highest_position"]) / (second["time"] - first["time"])
    assert moved > 0
    assert after["operations_per_second"] == pytest.approx(moved, rel=0.4)


def test_an_endless_watch_ends_when_its_reader_does(launch):
    job = heard(steady(launch))
    command = [job.build.cli, "top", "--json", "--count", "0", "--interval", "0.1", job.dumps]
    with subprocess.Popen(command, env=clean_environment(), stdout=subprocess.PIPE) as watch:
        assert [json.loads(watch.stdout.readline())["state"] for _ in range(3)] == ["running"] * 3
        watch.stdout.close()
        job.wait_until(lambda: watch.poll() is not None, "the end of the watch")


def test_it_outlasts_a_store_that_goes_away(launch, store, top):
    screen = top(store.url)
    screen.wait_for("waiting for a job: no dumps")
    steady(launch, HANGTRACE_STORE=store.url)
    screen.wait_for(RUNNING)
    store.close()
    screen.wait_for(r"^this frame is \d+ s old: redis.*" + RUNNING)
    store.start()
    screen.wait_for(r"\Ajob \w+, running.*" + RUNNING)


def test_it_quits_at_once_while_the_store_hangs(launch, store, top):
    steady(launch, HANGTRACE_STORE=store.url)
    screen = top(store.url)
    screen.wait_for(RUNNING)
    store.send(signal.SIGSTOP)
    screen.wait_for("s old: still reading")
    pressed = time.monotonic()
    screen.press("q")
    assert screen.wait_for_exit() == 0
    assert time.monotonic() - pressed < 5  # the read would take 7 s more to give up
    assert screen.is_restored()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "no dumps"),
        (("--count", "2", "--interval", "0.05"), "no dumps"),
        (("--count", "2", "-"), "only once"),
        (("--interval", "0"), "--interval"),
        (("--interval", "nan"), "--interval"),
        (("--interval", "1s"), "a plain number of seconds from 0.05 to 86400, not 1s"),
        (("--once", "--count", "2"), "excludes"),
    ],
)
def test_an_empty_folder_and_bad_options_are_refused(build, tmp_path, words, message):
    done = build.hangtrace("top", *words, tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
