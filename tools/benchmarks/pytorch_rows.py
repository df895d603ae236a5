"""The rows that PyTorch gives, from processes of pytorch.py that take turns on one core and one GPU."""

import contextlib
import ctypes
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from figures import Cells, Compare, Row, extra, ratio
from programs import Failure, Program, Setup

RECORDER_ENTRIES = 2000
RECORDER_ON = {"TORCH_FR_BUFFER_SIZE": str(RECORDER_ENTRIES)}
RECORDER = {"on": RECORDER_ON, "with timing": {**RECORDER_ON, "TORCH_NCCL_ENABLE_TIMING": "1"}}


@dataclass
class Side:
    worker: Program
    traced: bool
    blocks: list[list[float]] = field(default_factory=list)
    failure: Failure | None = None

    def time_a_block(self, lead_in: int, runs: int) -> None:
        if self.failure is None:
            try:
                self.worker.tell(int(self.traced), lead_in, runs)
                self.blocks.append(self.worker["means"])
            except Failure as failure:
                self.failure = failure


def alternate(sides: Sequence[Side], warm_up: int, lead_in: int, runs: int, seconds: float) -> None:
    """Times one block of each side per round, in shuffled order. A side that fails drops out.

    A block's untimed lead-in takes the GPU over from the last process, and uses up the kernel marks saved.
    """
    for side in sides:
        side.time_a_block(warm_up, 1)
        side.blocks.clear()
    deadline = time.monotonic() + seconds
    rounds = 0
    while rounds < 2 or (time.monotonic() < deadline and not all(side.failure for side in sides)):
        for side in random.sample(sides, len(sides)):
            side.time_a_block(lead_in, runs)
        rounds += 1


def means(sides: Sequence[Side], inside_nccl: bool = False) -> list[float]:
    """Round by round, over the sides."""
    for side in sides:
        if side.failure:
            raise side.failure
    rounds = zip(*(side.blocks for side in sides), strict=True)
    return [statistics.fmean(block[inside_nccl] for block in blocks) for blocks in rounds]


@dataclass(frozen=True)
class Workload:
    name: str
    words: str
    marks: Sequence[str]  # a process for each
    recorder: Sequence[str]  # likewise
    warm_up: int
    lead_in: int = 0
    runs: int = 1


# Flight Recorder is set up once in a process. No two processes are alike, so a setting has several.
WORKLOADS = (
    Workload(
        "exchange",
        "Blocking 8-byte all-to-all through PyTorch",
        ("auto", "auto", "light", "light", "off"),
        ("on", "on", "on", "with timing"),
        warm_up=RECORDER_ENTRIES,
        lead_in=16,
        runs=128,
    ),
    Workload(
        "decode", "Decode step as a graph", ("auto", "light"), ("on", "on"), warm_up=8, lead_in=1, runs=4
    ),
    Workload("fsdp", "FSDP2 training step", ("auto", "light"), ("on", "on"), warm_up=4),
    Workload("ddp_host", "DDP training step, bound by the host", ("auto", "light"), (), warm_up=2),
    Workload("ddp_gpu", "DDP training step, bound by the GPU", ("auto",), (), warm_up=2),
)


class Comparison:
    """The processes of one workload. Those without Flight Recorder give the untraced side too."""

    def __init__(self, setup: Setup, workload: Workload) -> None:
        self._workload = workload
        self._plain: dict[str, list[Side]] = defaultdict(list)
        self._traced: dict[str, list[Side]] = defaultdict(list)
        self._recorded: dict[str, list[Side]] = defaultdict(list)
        self.workers: list[Program] = []
        for marks in workload.marks:
            self.workers.append(setup.pytorch(workload.name, HANGTRACE_MARKS=marks, TORCH_FR_BUFFER_SIZE="0"))
            self._plain[marks].append(Side(self.workers[-1], False))
            self._traced[marks].append(Side(self.workers[-1], True))
        for setting in workload.recorder:
            self.workers.append(setup.pytorch(workload.name, **RECORDER[setting]))
            self._recorded[setting].append(Side(self.workers[-1], False))

    def rows(self, seconds: float) -> Iterator[Row]:
        work = self._workload
        groups = (*self._plain.values(), *self._traced.values(), *self._recorded.values())
        alternate(
            [side for group in groups for side in group], work.warm_up, work.lead_in, work.runs, seconds
        )
        for marks, plain in self._plain.items():
            yield f"{work.words}, `{marks}`", compared(ratio, plain, self._traced[marks])
            yield "... its time inside NCCL's calls", compared(extra, plain, self._traced[marks], True)
        untraced = [side for group in self._plain.values() for side in group]
        for setting, recorded in self._recorded.items():
            yield f"... Flight Recorder {setting}, in place of hangtrace", compared(ratio, untraced, recorded)
        if self._recorded:
            yield "... neither, in a second process", compared(ratio, untraced[:1], untraced[1:2])


def compared(
    how: Compare, plain: Sequence[Side], other: Sequence[Side], inside_nccl: bool = False
) -> Callable[[], Cells]:
    return lambda: how(means(plain, inside_nccl), means(other, inside_nccl))


class Workers:
    """They import PyTorch at once, all together, and leave the GPU alone until their rows are asked for."""

    def __init__(self, setup: Setup) -> None:
        self._seconds = setup.seconds
        self._comparisons = [Comparison(setup, workload) for workload in WORKLOADS]
        self._all = [worker for comparison in self._comparisons for worker in comparison.workers]

    def wait_until(self, stage: str) -> None:
        for worker in self._all:
            # The rows that need this worker will say so.
            with contextlib.suppress(Failure):
                worker[stage]

    def close(self) -> None:
        for worker in self._all:
            worker.dismiss()
        for worker in self._all:
            worker.close()

    def rows(self) -> Iterator[Row]:
        core = ctypes.CDLL(None).sched_getcpu()
        for worker in self._all:
            worker.tell(core)
        self.wait_until("ready")
        for comparison in self._comparisons:
            yield from comparison.rows(self._seconds)
