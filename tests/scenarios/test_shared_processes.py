"""One process may drive several ranks, and the culprit is then one of them, not the process."""

import pytest

from scenarios.checks import expect_hang, expect_no_alarm

pytestmark = [
    pytest.mark.parametrize("name", ["ranks_on_one_thread", "a_thread_per_rank"]),
    pytest.mark.parametrize(("processes", "each"), [(1, 4), (2, 2)]),
]


def test_healthy_ranks_raise_no_alarm(launch, name, processes, each):
    job = launch(name, processes, ranks_each=each).start()
    expect_no_alarm(job)
    assert "".join(job.stdouts()).count("AllReduce 10\n") == 4


@pytest.mark.parametrize(
    ("fault", "verdict", "culprit"),
    [("skip", "missing", 2), ("count", "mismatch", 1), ("stall", "device-stall", 3)],
)
def test_the_culprit_is_told_from_its_siblings(launch, name, processes, each, fault, verdict, culprit):
    job = launch(name, processes, ranks_each=each, culprit=culprit, env={"JOB_FAULT": fault}).start()
    expect_hang(job, verdict, [culprit])
    assert job.analyze()["culprit_details"][0]["gpu"] == culprit
