"""Fixtures that find the build and launch jobs on the simulation."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pytest

pytest.register_assert_rewrite("scenarios.checks", "scenarios.peers")

from scenarios.harness import BUILD_FOLDER, Build, Job  # noqa: E402
from scenarios.nodes import Cluster, TwoNodes  # noqa: E402
from scenarios.peers import torch_story  # noqa: E402, F401
from scenarios.store import Store  # noqa: E402

# How the reasons begin that --strict-skips accepts: what no script installs, or a sanitizer rules out.
ALLOWED_SKIPS = (
    "no GPU",
    "needs PyTorch",
    "no such CPython",
    "the kernel forbids",
    "not under a sanitizer",
    "tools/package runs these",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--strict-skips", action="store_true", help="fail a test that is skipped for an unlisted reason"
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Iterator[None]:
    report = (yield).get_result()
    if report.skipped and item.config.getoption("--strict-skips"):
        reason = (
            report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else "xfail"
        )
        if not reason.startswith(ALLOWED_SKIPS):
            report.outcome, report.longrepr = "failed", f"skipped for a reason that is not listed: {reason}"


@pytest.fixture(scope="session")
def build() -> Build:
    """The build folder that TEST_BUILD_DIR names."""
    return Build(BUILD_FOLDER)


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


@pytest.fixture(params=["folder", "store"])
def nodes(request, launch, build, tmp_path) -> Iterator[TwoNodes]:
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        yield TwoNodes(cluster, launch, build, tmp_path, request.param)


@pytest.fixture
def store(tmp_path: Path) -> Iterator[Store]:
    """A running Redis on loopback."""
    with contextlib.closing(Store(tmp_path)) as server:
        yield server.start()
