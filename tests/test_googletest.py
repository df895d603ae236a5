"""Each case of the GoogleTest programs, in a process of its own."""

import re
import subprocess

import pytest
from scenarios.harness import BUILD_FOLDER, clean_environment

PROGRAMS = ("property/property_tests", "sim/checks/sim_tests", "stacks/stacks_tests", "unit/unit_tests")


def cases():
    for program in PROGRAMS:
        path = BUILD_FOLDER / "tests" / program
        listing = subprocess.run(
            [path, "--gtest_list_tests"], capture_output=True, text=True, check=True
        ).stdout
        for suite, names in re.findall(r"^(\S+\.)(?:  #.*)?\n((?:  .*\n)+)", listing, re.MULTILINE):
            for line in names.splitlines():
                name = suite + line.split()[0]
                yield pytest.param(path, name, id=name)


@pytest.mark.parametrize(("program", "name"), list(cases()))
def test_case(build, tmp_path, program, name):
    env = {**clean_environment(), "SIM_DIR": str(tmp_path), "LD_LIBRARY_PATH": str(build.simulation)}
    done = subprocess.run(
        [program, f"--gtest_filter={name}"],
        env=env,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    if skipped := re.search(r": Skipped\n(.*)", done.stdout):
        pytest.skip(skipped[1])
    assert "[  PASSED  ] 1 test." in done.stdout
