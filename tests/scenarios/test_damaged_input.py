"""Every verb names and skips a file that it cannot use, and goes on with the rest."""

import os
import pty
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from scenarios.harness import clean_environment

RECORDED = Path(__file__).parents[1] / "recorded" / "missing"
READERS = ["analyze", "jobs", "metrics", "show", "diff", "stragglers", "top"]
READERS += [f"export --format {name} -o" for name in ("html", "perfetto", "flight-recorder")]


def with_word(dump: bytes, offset: int, value: int) -> bytes:
    return dump[:offset] + struct.pack("<I", value) + dump[offset + 4 :]


DAMAGE = {
    "cut in the header": (lambda dump: dump[:20], "truncated"),
    "cut in the state": (lambda dump: dump[:80], "truncated"),
    "half written": (lambda dump: dump[:60].ljust(len(dump), b"\0"), "corrupt"),
    "one bit": (lambda dump: dump[:50] + bytes([dump[50] ^ 1]) + dump[51:], "corrupt"),
    "newer": (lambda dump: with_word(dump, 8, 2), "newer hangtrace"),
    "huge": (lambda dump: with_word(dump, 12, 2**32 - 1), "256 MiB"),
    "empty": (lambda _dump: b"", "empty"),
    "unrelated": (lambda _dump: b"\x7fELF" + bytes(range(256)) * 8, "not a hangtrace dump"),
}


@pytest.mark.parametrize("verb", READERS)
def test_each_damaged_file_is_named_with_its_reason(build, tmp_path, verb):
    folder = shutil.copytree(RECORDED, tmp_path / "dumps")
    dump = next(folder.glob("*.hang")).read_bytes()
    for name, (damage, _reason) in DAMAGE.items():
        (folder / f"{name}.dump").write_bytes(damage(dump))
    words = verb.split() + ([tmp_path / "out"] if verb.endswith("-o") else [])
    done = build.hangtrace(*words, folder)
    assert done.returncode == int(verb == "analyze"), done.stderr
    for name, (_damage, reason) in DAMAGE.items():
        [line] = [line for line in (done.stderr + done.stdout).splitlines() if f"/{name}.dump" in line]
        assert reason in line.partition(".dump")[2]


@pytest.mark.parametrize("kind", DAMAGE)
def test_the_report_says_that_the_culprits_dumps_are_lacking(build, tmp_path, kind):
    folder = shutil.copytree(RECORDED, tmp_path / "dumps")
    pid = build.hangtrace("analyze", folder).stdout.partition(", pid ")[2].partition(":")[0]
    for file in folder.glob(f"*-{pid}-*"):
        file.write_bytes(DAMAGE[kind][0](file.read_bytes()))
    text = build.hangtrace("analyze", folder).stdout
    assert text.startswith("hangtrace: unknown:")
    assert "heard from 2 of 3" in text
    assert "lacking" in text


def test_a_long_load_shows_its_progress_on_a_terminal_only(build, store, tmp_path):
    for number, file in enumerate(RECORDED.glob("*.hang")):
        with file.open("rb") as dump:
            command = [
                "redis-cli",
                "-s",
                "control",
                "-x",
                "HSET",
                "hangtrace:0000000000000001:state",
                str(number),
            ]
            subprocess.run(command, cwd=tmp_path, stdin=dump, stdout=subprocess.DEVNULL, check=True)
    # Each answer takes longer than the bar waits before it shows.
    with store.slowed(seconds=0.3) as url:
        assert build.hangtrace("analyze", url).stderr == ""
        master, slave = pty.openpty()
        env = {**clean_environment(), "TERM": "xterm"}
        subprocess.run(
            [build.cli, "analyze", url], env=env, stdout=subprocess.DEVNULL, stderr=slave, check=False
        )
    os.close(slave)
    shown = os.read(master, 4096).decode()
    os.close(master)
    assert shown.startswith("\rreading dumps [##########  ")
    assert shown.endswith("\r\x1b[K")
