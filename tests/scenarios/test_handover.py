"""A rank that starts first reports until it hears of a lower one, which then takes over without delay."""

import time

from scenarios.checks import expect_hang

NUMBERS = (2, 0, 1)  # the launcher's, for NCCL's ranks
AFTER_A_NOTICE = 'until [ -e "$HANGTRACE_DIR"/*.notice ]; do sleep 0.02; done; LD_PRELOAD=$0 exec "$@"'


def highest_starts_first(build, launch, name: str, **env: str):
    """The other two ranks start once the first has taken itself for the reporter."""
    later = ["sh", "-c", AFTER_A_NOTICE, build.shim]
    # The job reads a sign, and the library takes such a RANK for unset.
    env_of = {rank: {"RANK": f"+{rank}", "PMI_RANK": str(number)} for rank, number in enumerate(NUMBERS)}
    for rank in (1, 2):
        env_of[rank]["LD_PRELOAD"] = ""
    return launch(
        name,
        len(NUMBERS),
        culprit=2,
        env={"PMI_SIZE": str(len(NUMBERS)), **env},
        env_of=env_of,
        launcher_of={1: later, 2: later},
    ).start()


def test_no_rank_speaks_for_itself_because_the_first_reporter_was_alone(build, launch):
    expect_hang(highest_starts_first(build, launch, "late_rank"), "missing", [NUMBERS[2]])


def test_a_mismatch_is_reported_before_the_first_reporters_notice_is_stale(build, launch):
    timeout = 40
    job = highest_starts_first(build, launch, "different_operation", HANGTRACE_TIMEOUT=str(timeout))
    began = time.monotonic()
    assert job.wait_for_reports() == ["mismatch"]
    assert time.monotonic() - began < 0.45 * timeout
    assert "mismatch" in job.ranks[NUMBERS.index(0)].stderr()
