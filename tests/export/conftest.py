"""Fixtures that export dumps, and open the page in a browser."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from export.browser import PATIENCE, Browser


@pytest.fixture
def export(build, tmp_path: Path) -> Callable[..., Path]:
    """Takes a format and the other arguments, and returns the file."""
    numbers = itertools.count()

    def run(kind: str, *arguments: str | Path) -> Path:
        out = tmp_path / f"export{next(numbers)}.{kind}"
        done = build.hangtrace("export", "--format", kind, *arguments, "-o", out, patience=PATIENCE)
        assert (done.returncode, done.stdout) == (0, ""), done.stderr
        return out

    return run


@pytest.fixture(scope="session")
def browser(tmp_path_factory) -> Iterator[Browser]:
    with contextlib.closing(Browser(tmp_path_factory.mktemp("browser"))) as started:
        yield started


@pytest.fixture
def page(browser: Browser, export) -> Iterator[Callable[..., Browser]]:
    """Exports and opens a page. The test fails if the page logs anything or asks for any other resource."""
    opened = []

    def expect_silence() -> None:
        if opened:
            browser.settle()
            assert browser.problems == []
            assert [url for url in browser.requests if url != "data:,"] == [opened[-1].as_uri()]

    def show(*arguments: str | Path, **window: int) -> Browser:
        expect_silence()
        opened.append(export("html", *arguments))
        return browser.open(opened[-1], **window)

    yield show
    expect_silence()
