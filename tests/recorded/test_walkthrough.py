"""The commands in the walk through a hang print what it says."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SESSIONS = "".join(re.findall(r"```console\n(.*?)```", (ROOT / "docs/walkthrough.md").read_text(), re.DOTALL))
COMMANDS = dict(re.findall(r"^\$ hangtrace (.*)\n((?:(?!\$ ).*\n)*)", SESSIONS, re.MULTILINE))


def test_the_commands_are_found():
    assert {"analyze", "diff", "show", "export"} <= {command.split()[0] for command in COMMANDS}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_prints_what_is_shown(build, tmp_path, monkeypatch, command):
    shutil.copytree(ROOT / "tests/recorded/missing", tmp_path / "dumps")
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    done = build.hangtrace(*command.split())
    assert (done.returncode, done.stderr) == (int(command.startswith("analyze")), "")
    assert [part for part in COMMANDS[command].split("...\n") if part not in done.stdout] == []
