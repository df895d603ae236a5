"""Turns times into the cells of the table. Lists of times are paired: each round gives one to each."""

import math
import statistics
from collections.abc import Callable, Sequence

Cells = tuple[str, str]  # the cost untraced, and the cost traced
Compare = Callable[[Sequence[float], Sequence[float]], Cells]
Row = tuple[str, Callable[[], Cells]]  # the work, and what waits for its figures


def duration(microseconds: float) -> str:
    return f"{microseconds / 1000:.2f} ms" if microseconds > 1000 else f"{microseconds:.1f} us"


def standard_error(samples: Sequence[float]) -> float:
    return statistics.stdev(samples) / math.sqrt(len(samples))


def ratio(plain: Sequence[float], traced: Sequence[float]) -> Cells:
    """The ratio of the means, which counts rare slow calls, and the median round, which ignores them."""
    pairs = list(zip(plain, traced, strict=True))
    base = statistics.fmean(plain)
    times = statistics.fmean(traced) / base
    error = standard_error([one - times * other for other, one in pairs]) / base
    median = statistics.median(one / other for other, one in pairs)
    return duration(base), f"{times:.3f}x ± {error:.3f} (median {median:.3f}x)"


def extra(plain: Sequence[float], traced: Sequence[float]) -> Cells:
    added = [one - other for other, one in zip(plain, traced, strict=True)]
    mean, error, median = statistics.fmean(added), standard_error(added), statistics.median(added)
    return duration(statistics.fmean(plain)), f"{mean:+.2f} us ± {error:.2f} (median {median:+.2f})"
