"""Python frames, on every CPython that can be found: on PATH, in pyenv, and in TEST_PYTHONS.

TEST_PYTHONS lists executables, separated by colons.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scenarios.harness import JOBS_FOLDER, PATIENCE, Build, clean_environment

SUPPORTED = ("3.10", "3.11", "3.12", "3.13", "3.14")
DESCRIBE = """
import ctypes, platform, sys
if platform.python_implementation() == "CPython" and sys.version_info >= (3, 9):
    early = sys.version_info.releaselevel in ("alpha", "beta")
    print("%d.%d%s%s" % (*sys.version_info[:2], sys.abiflags, "-early" * early), platform.python_version())
"""


def candidates() -> list[Path]:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    paths = [Path(sys.executable), *pyenv.glob("versions/*/bin/python3")]
    paths += map(Path, filter(None, os.environ.get("TEST_PYTHONS", "").split(os.pathsep)))
    for folder in map(Path, os.get_exec_path()):
        if folder != pyenv / "shims":
            paths += (path for path in folder.glob("python3*") if re.fullmatch(r"python3[.\d]*t?", path.name))
    return sorted({path.resolve() for path in paths if os.access(path, os.X_OK)})


def find_pythons() -> dict[str, list]:
    """Test parameters for each supported series, and for all other builds under "unsupported"."""
    found = {series: [] for series in (*SUPPORTED, "unsupported")}
    for path in candidates():
        done = subprocess.run([path, "-c", DESCRIBE], capture_output=True, text=True, timeout=PATIENCE)
        if done.returncode == 0 and done.stdout:
            series, version = done.stdout.split()
            found.get(series, found["unsupported"]).append(pytest.param(path, id=version))
    for series, pythons in found.items():
        if not pythons:
            skip = pytest.mark.skip(reason=f"no such CPython, {series}, on PATH, in pyenv or in TEST_PYTHONS")
            pythons.append(pytest.param(None, id=series, marks=skip))
    return found


PYTHONS = find_pythons()
on_supported = pytest.mark.parametrize("python", [each for series in SUPPORTED for each in PYTHONS[series]])
on_unsupported = pytest.mark.parametrize("python", PYTHONS["unsupported"])


def hang_at(launch, python: Path, place: str):
    # The shell drops the interpreter that the harness puts before the script.
    launcher = ["sh", "-c", 'shift; exec "$0" -B "$@"', python]
    job = launch("calls_from_python.py", 2, culprit=1, env={"PLACE": place}, launcher=launcher).start()
    assert job.wait_for_reports() == ["missing"]
    return job


def line_of(place: str) -> int:
    lines = (JOBS_FOLDER / "calls_from_python.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# place: {place}"))


def probe(build: Build, python: Path, check: str) -> tuple[int, str, str]:
    done = subprocess.run(
        [
            python,
            JOBS_FOLDER / "probe_python_frames.py",
            build.folder / "tests/probe/libpython_probe.so",
            check,
        ],
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    return done.returncode, done.stderr, done.stdout


@on_supported
@pytest.mark.parametrize(
    ("place", "function"), [("even", "loop"), ("odd", "loop"), ("library", "through_a_library")]
)
def test_the_report_names_the_line_of_the_call(launch, python, place, function):
    job = hang_at(launch, python, place)
    expected = f"calls_from_python.py:{line_of(place)} in {function}"
    job.wait_until(lambda: f"called at {expected}" in job.live_text(), f"a report with {expected}")
    job.kill()
    assert job.analyze()["operation"]["call_site"] == expected


@on_unsupported
def test_an_unknown_python_gets_a_native_call_site(launch, python):
    site = hang_at(launch, python, "even").analyze()["operation"]["call_site"]
    assert site
    assert ".py:" not in site


@on_supported
@pytest.mark.parametrize(
    "check",
    [
        "kinds_of_frame",
        "names_and_lines",
        "user_under_a_library",
        "reused_addresses",
        "full_table",
        "full_arena",
        "gil_holder",
        "busy_threads",
    ],
)
def test_the_frames_are_those_that_python_itself_gives(build, python, check):
    assert probe(build, python, check) == (0, "", "passed\n")


@on_supported
@pytest.mark.parametrize("check", ["variables", "exceptions", "group_names", "backward", "garbage"])
def test_the_values_are_those_of_the_program(build, python, check):
    assert probe(build, python, check) == (0, "", "passed\n")


@on_unsupported
def test_an_unknown_python_gives_no_frames(build, python):
    assert probe(build, python, "nothing") == (0, "", "passed\n")
