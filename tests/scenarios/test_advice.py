"""A report ends with a command that can be pasted into a shell, and is coloured only on a terminal."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from scenarios.harness import PATIENCE, clean_environment
from scenarios.terminal import COLOUR, on_a_terminal

RECORDED = Path(__file__).parents[1] / "recorded"


def advice(report: str) -> list[str]:
    return re.findall(r"^  next +(.*)", report, re.MULTILINE)


def paste(build, command: str, folder: Path) -> str:
    env = {**clean_environment(), "PATH": f"{build.cli.parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", command], env=env, cwd=folder, capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(
    ("verdict", "command"),
    [
        ("dead", "show --rank 2 {}"),
        ("deadlock", "show --rank 0 {}"),
        ("device-stall", "show --rank 1 {}"),
        ("mismatch", "diff {} 1"),
        ("missing", "show --rank 1 {}"),
        ("transport", "analyze --stacks {}"),
        ("unresponsive", "show --rank 1 {}"),
    ],
)
def test_each_verdict_has_its_advice(build, monkeypatch, verdict, command):
    monkeypatch.chdir(RECORDED)
    assert advice(build.hangtrace("analyze", verdict).stdout) == [f"hangtrace {command}".format(verdict)]


def test_nothing_is_advised_where_nothing_would_be_added(build):
    assert advice(build.hangtrace("analyze", RECORDED / "healthy").stdout) == []
    assert advice(build.hangtrace("analyze", "--stacks", RECORDED / "transport").stdout) == []
    assert advice(build.hangtrace("analyze", Path(__file__).with_name("missing.log")).stdout) == []


@pytest.mark.parametrize(
    "name", ["two words", "it's $HOME; *", "-dash", "é~", "line\nbreak\x1b[31m'", "bad\udcff"]
)
def test_the_advice_works_whatever_the_folder_is_called(build, tmp_path, monkeypatch, name):
    shutil.copytree(RECORDED / "missing", tmp_path / name)
    monkeypatch.chdir(tmp_path)
    [command] = advice(build.hangtrace("analyze", "--", name).stdout)
    assert command.isprintable()
    assert "in load_batch" in paste(build, command, tmp_path)


def test_the_advice_stays_with_a_job_that_is_not_the_newest(build, tmp_path):
    for verdict in ("mismatch", "transport"):
        shutil.copytree(RECORDED / verdict, tmp_path, dirs_exist_ok=True)
    job = re.search(r"^(\w+) .* mismatch$", build.hangtrace("jobs", tmp_path).stdout, re.MULTILINE)[1]
    [command] = advice(build.hangtrace("analyze", "--job", job, tmp_path).stdout)
    assert "1024 x int32" in paste(build, command, tmp_path)


def test_the_live_advice_still_works_after_a_restart(launch, build, tmp_path):
    folder = {"HANGTRACE_DIR": str(tmp_path / "my dumps")}
    hung = launch("late_rank", culprit=1, env=folder).start()
    hung.wait_for_reports()
    hung.kill()
    launch("tour", 2, env=folder).start().finish()
    command = advice(hung.live_text())[-1]
    assert command.startswith(f"hangtrace show --rank 1 '{tmp_path}/my dumps' --job ")
    assert f"pid {hung.ranks[1].process.pid}:" in paste(build, command, tmp_path)


@pytest.mark.parametrize("verb", ["analyze", "show", "diff"])
def test_colour_is_for_terminals_that_want_it(build, verb):
    arguments = (verb, RECORDED / "mismatch")
    piped = build.hangtrace(*arguments, env={"TERM": "xterm"}).stdout
    coloured = on_a_terminal(build, *arguments)
    assert "\x1b" not in piped
    assert "\x1b[1;31mmismatch\x1b[0m" in coloured
    assert COLOUR.sub("", coloured) == piped
    assert on_a_terminal(build, *arguments, env={"NO_COLOR": "1"}) == piped
    assert on_a_terminal(build, *arguments, env={"TERM": "dumb"}) == piped
    assert "\x1b" not in on_a_terminal(build, *arguments, "--json")
