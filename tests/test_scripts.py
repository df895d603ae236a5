"""The developers' scripts say why they fail."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = [
    file for file in [*(ROOT / "tools").iterdir(), ROOT / ".ci/run"] if file.is_file() and not file.suffix
]


def bash(script, **env):
    opening = f"set -euo pipefail; source '{ROOT}/tools/scripts/packages.sh'\n"
    return subprocess.run(
        ["bash", "-c", opening + script], env={"PATH": "/usr/bin:/bin", **env}, capture_output=True, text=True
    )


def test_a_command_that_fails_in_silence_is_named():
    done = bash("work() { path=$(echo a | grep b); }; work; echo went on")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.count("status 1 from: path=$(echo a | grep b)") == 1


def test_a_failure_that_is_handled_says_nothing():
    done = bash("false || true; if false; then :; fi; echo $(false; echo fine)")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_every_script_has_that_trap(script):
    assert any(line.startswith("source ") and ".sh" in line for line in script.read_text().splitlines())


def test_a_header_is_found_although_the_compiler_is_slow_to_finish(tmp_path):
    compiler = tmp_path / "c++"
    compiler.write_text(
        "#!/bin/sh\ncat >/dev/null; echo '-: /some/fmt/format.h \\'; sleep 0.3; echo ' /other/more.h'\n"
    )
    compiler.chmod(0o700)
    assert bash("header_path fmt/format.h", CXX=str(compiler)).stdout == "/some/fmt/format.h\n"
    assert bash("header_path absent.h; echo $?").stdout == "0\n"
