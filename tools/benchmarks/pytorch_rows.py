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
# Sequences in a batch, by what then sets the pace of a step on an H100.
BATCHES = {"host": 16, "GPU": 384}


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
        self._unmarked = setup.pytorch("exchange", HANGTRACE_MARKS="off", **RECORDER_OFF)
        self._trainers = {pace: setup.pytorch(str(size), **RECORDER_OFF) for pace, size in BATCHES.items()}
        self._all = [*self._off, *self._on, *self._timing, self._unmarked, *self._trainers.values()]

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
        for pace, trainer in self._trainers.items():
            yield from self._step_rows(pace, trainer)

    def _exchange_rows(self) -> Iterator[Row]:
        plain, on, timing = ([Side(one, False) for one in two] for two in (self._off, self._on, self._timing))
        traced = [Side(worker, True) for worker in self._off]
        unmarked = [Side(self._unmarked, False), Side(self._unmarked, True)]
        alternate(
            [*plain, *traced, *unmarked, *on, *timing],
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
        yield (
            "... that time with `HANGTRACE_MARKS=off`",
            lambda: extra(means(unmarked[:1], True), means(unmarked[1:], True)),
        )
        yield "... Flight Recorder on, in place of hangtrace", lambda: ratio(means(plain), means(on))
        yield (
            "... Flight Recorder with timing, in place of hangtrace",
            lambda: ratio(means(plain), means(timing)),
        )
        yield "... neither, in a second process", lambda: ratio(means(plain[:1]), means(plain[1:]))

    def _step_rows(self, pace: str, trainer: Program) -> Iterator[Row]:
        plain, traced = [Side(trainer, False)], [Side(trainer, True)]
        alternate([*plain, *traced], warm_up=2, lead_in=0, runs=1, seconds=self._seconds)
        yield (
            f"Training step of a small transformer under DDP, bound by the {pace}",
            lambda: ratio(means(plain), means(traced)),
        )
        yield "... its time inside NCCL's calls", lambda: extra(means(plain, True), means(traced, True))
