"""Launches that share their marks: under HANGTRACE_MARKS=light, and in a graph where one follows another."""

import signal

import pytest

from scenarios.checks import expect_hang
from scenarios.stretches import (
    FAULTS,
    HEALTHY,
    JOIN,
    LIGHT,
    expect_fault,
    expect_health,
    graph,
    layers,
    stalled,
)


@pytest.mark.parametrize("marks", ["auto", "light"])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_raises_no_alarm(story, name, marks):
    expect_health(story, name, marks)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_rightly_or_not_at_all(story, name):
    expect_fault(story, name)


def test_a_rank_that_dies_inside_a_stretch_is_named(story):
    steps = (
        f"begin_capture {own} replay_capture wait:never" for own in (layers(9), stalled(5, 4), layers(9))
    )
    job = story(*steps, env=LIGHT)
    job.wait_at("never")
    job.send(signal.SIGKILL, 1)
    assert job.wait_for_reports() == ["dead"]
    assert job.analyze()["culprits"] == [1]


def test_a_stalled_network_that_no_count_shows_is_unknown(story):
    steps = layers(5) + "sync wait:cut stop_network sum sync"
    job = story(steps, steps, env=LIGHT)
    job.release("cut")
    expect_hang(job, "unknown", [])
    assert job.analyze()["operation"]["in_stretch"]


def driver_calls(story, steps, marks):
    job = story(steps, first=JOIN, env={"HANGTRACE_MARKS": marks})
    return job.finish().ranks[0].driver_calls()


@pytest.mark.parametrize(
    ("marks", "steps", "kernels"),
    [
        ("auto", "compute ring " * 49, 98),
        ("auto", "ring " * 49, 50),
        # Two around the first, one before each 16 of the others, and the leaf.
        ("light", "compute ring " * 49, 6),
        ("auto", "ring:64 ", 2),
    ],
    ids=["apart", "adjacent", "light", "a group of 128"],
)
def test_the_number_of_kernels_in_a_graph(story, marks, steps, kernels):
    calls = driver_calls(story, graph(steps), marks)
    assert calls["hangtrace_count"] + calls["hangtrace_count_many"] + calls["cuGraphAddKernelNode"] == kernels


def test_light_opens_one_small_eager_launch_in_16(story):
    def marks_placed(marks):
        calls = driver_calls(story, "ring " * 161 + "sync", marks)
        return calls["cuEventRecord"] + calls["hangtrace_mark"]

    assert 140 <= marks_placed("auto") - marks_placed("light") <= 150
