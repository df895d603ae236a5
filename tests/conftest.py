"""Fixtures that find the build and launch jobs on the simulation."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pytest

pytest.register_assert_rewrite("scenarios.checks")

from scenarios.harness import Build, Job  # noqa: E402
from scenarios.store import Store  # noqa: E402


@pytest.fixture(scope="session")
def build() -> Build:
    """The build folder that TEST_BUILD_DIR names."""
    return Build(Path(os.environ.get("TEST_BUILD_DIR") or Path(__file__).parents[1] / "build").resolve())


@pytest.fixture
def launch(build: Build, tmp_path: Path) -> Iterator[Callable[..., Job]]:
    """Takes the arguments of Job.spawn. Every job is killed and its live files removed when the test ends."""
    numbers = itertools.count()
    with contextlib.ExitStack() as jobs:

        def spawn(*arguments, **options) -> Job:
            job = jobs.enter_context(contextlib.closing(Job(build, tmp_path / f"job{next(numbers)}")))
            job.spawn(*arguments, **options)
            return job

        yield spawn


@pytest.fixture
def story(launch: Callable[..., Job]) -> Callable[..., Job]:
    """Takes each rank's steps, and starts the job; see tests/jobs/scripted.cc."""

    def spawn(
        *steps: str,
        first: str = "join:world sum sync wait:start ",
        env_of: Mapping = {},
        start=True,
        **options,
    ) -> Job:
        env_of = {rank: {"JOB_STEPS": first + own, **env_of.get(rank, {})} for rank, own in enumerate(steps)}
        job = launch("scripted", len(steps), env_of=env_of, **options)
        return job.start() if start else job

    return spawn


@pytest.fixture
def store(tmp_path: Path) -> Iterator[Store]:
    """A running Redis on loopback."""
    with contextlib.closing(Store(tmp_path)) as server:
        yield server.start()
