"""The protocol in a deterministic simulation. `simulate SEED 1` shows a run that is named here."""

import subprocess

import pytest
from scenarios.harness import SANITIZER

from protocol.take_out_fixes import FIXES, ROOT

SEEDS_EACH = 100 if SANITIZER else 1000


def simulate(build, *numbers: int) -> subprocess.CompletedProcess:
    command = [build.folder / "tests/protocol/simulate", *map(str, numbers)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("part", range(4))
def test_no_seed_breaks_an_invariant(build, part):
    done = simulate(build, 1 + part * SEEDS_EACH, SEEDS_EACH)
    assert done.returncode == 0, done.stdout + done.stderr
    seen = {what: int(count) for what, count in map(str.split, done.stdout.splitlines())}
    for what in ("aborted", "dead", "missing", "recovered", "unresponsive"):
        assert seen[what] > SEEDS_EACH / 50


@pytest.mark.parametrize(
    ("seed", "steps"),
    [
        pytest.param(38461, 4, id="a cache whose first turn is short"),
        pytest.param(69633, 4, id="a cache that lets one file through early"),
        pytest.param(54827, 4, id="a death after an unknown verdict"),
        pytest.param(99589, 6, id="a dump that is newer than its node's heartbeat"),
    ],
)
def test_a_rare_run_breaks_no_invariant(build, seed, steps):
    done = simulate(build, seed, 1, steps)
    assert done.returncode == 0, done.stdout


def test_a_seed_gives_the_same_run_again(build):
    runs = [simulate(build, seed, 1).stdout for seed in (7, 7, 8)]
    assert "heartbeat" in runs[0]
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize("fix", FIXES, ids=lambda fix: fix.name)
def test_each_fix_can_still_be_taken_out(fix):
    for file, code, _ in fix.edits:
        assert (ROOT / file).read_text().count(code) == 1, code
