"""The real driver lets a graph be changed while it is captured."""

import pytest
from scenarios.stretches import FAULTS, HEALTHY, expect_fault, expect_health


@pytest.mark.parametrize("marks", ["auto", "light"])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_raises_no_alarm(story, name, marks):
    expect_health(story, name, marks, on_gpu=True)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_rightly_or_not_at_all(story, name):
    expect_fault(story, name, on_gpu=True)
