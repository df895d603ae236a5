"""The rows that PyTorch gives, from processes of pytorch.py that take turns on one core and one GPU."""

import contextlib
import ctypes
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from figures import Row, extra, ratio
from programs import Failure, Program, Setup

RECORDER_ENTRIES = 2000
RECORDER_OFF = {"TORCH_FR_BUFFER_SIZE": "0"}
RECORDER_ON = {"TORCH_FR_BUFFER_SIZE": str(RECORDER_ENTRIES)}
RECORDER_TIMING = {**RECORDER_ON, "TORCH_NCCL_ENABLE_TIMING": "1"}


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


class Workers:
    """They import PyTorch at once, all together, and leave the GPU alone until their rows are asked for."""

    def __init__(self, setup: Setup) -> None:
        self._seconds = setup.seconds
        # Flight Recorder is set up once in a process. No two processes are alike, so each setting has two.
        self._off, self._on, self._timing = (
            [setup.pytorch("exchange", **settings) for _ in range(2)]
            for settings in (RECORDER_OFF, RECORDER_ON, RECORDER_TIMING)
        )
        self._trainer = setup.pytorch("step", **RECORDER_OFF)
        self._all = [*self._off, *self._on, *self._timing, self._trainer]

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
        yield from self._exchange_rows()
        yield from self._step_rows()

    def _exchange_rows(self) -> Iterator[Row]:
        plain, on, timing = ([Side(one, False) for one in two] for two in (self._off, self._on, self._timing))
        traced = [Side(worker, True) for worker in self._off]
        alternate(
            [*plain, *traced, *on, *timing],
            warm_up=RECORDER_ENTRIES,
            lead_in=16,
            runs=128,
            seconds=self._seconds,
        )
        yield (
            "Blocking 8-byte all-to-all through PyTorch, Flight Recorder off",
            lambda: ratio(means(plain), means(traced)),
        )
        yield "... its time inside NCCL's calls", lambda: extra(means(plain, True), means(traced, True))
        yield "... Flight Recorder on, in place of hangtrace", lambda: ratio(means(plain), means(on))
        yield (
            "... Flight Recorder with timing, in place of hangtrace",
            lambda: ratio(means(plain), means(timing)),
        )
        yield "... neither, in a second process", lambda: ratio(means(plain[:1]), means(plain[1:]))

    def _step_rows(self) -> Iterator[Row]:
        plain, traced = [Side(self._trainer, False)], [Side(self._trainer, True)]
        alternate([*plain, *traced], warm_up=2, lead_in=0, runs=1, seconds=self._seconds)
        yield "Training step of a small transformer under DDP", lambda: ratio(means(plain), means(traced))
        yield "... its time inside NCCL's calls", lambda: extra(means(plain, True), means(traced, True))
