"""Starts the benchmark programs and reads their figures."""

import contextlib
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Comparison:
    """Mean microseconds, and the standard error of their difference."""

    plain: float
    traced: float
    error: float


@dataclass(frozen=True)
class Setup:
    build: Path
    dumps: Path

    def environment(self, preload: Sequence[str], settings: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if not name.startswith("HANGTRACE_")}
        libraries = ":".join(str(self.build / library) for library in preload)
        return {
            **kept,
            "LD_PRELOAD": libraries,
            "HANGTRACE_DIR": str(self.dumps),
            "NCCL_SOCKET_IFNAME": "lo",
            **settings,
        }

    def figures(
        self, command: Sequence[str | Path], settings: Mapping[str, str], preload: Sequence[str] = ()
    ) -> dict[str, float]:
        """Runs a program under the library, and reads its lines of "name value"."""
        env = self.environment([*preload, "shim/libhangtrace.so"], settings)
        output = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
        return {words[0]: float(words[1]) for words in map(str.split, output.splitlines()) if len(words) == 2}

    def host(self, function: str, *numbers: int, **settings: str) -> dict[str, float]:
        command = [
            sys.executable,
            str(HERE / "host.py"),
            str(self.build / "tools/benchmarks/libhost.so"),
            function,
        ]
        return self.figures([*command, *map(str, numbers)], settings, ["tools/benchmarks/libwitness.so"])

    def raw(self, seconds: float, **settings: str) -> dict[str, float]:
        return self.figures([self.build / "tools/benchmarks/raw", str(seconds)], settings)

    @contextlib.contextmanager
    def pytorch(self, **settings: str) -> Iterator["Worker"]:
        env = self.environment(["tools/benchmarks/libbypass.so", "shim/libhangtrace.so"], settings)
        command = ["python3", str(HERE / "pytorch.py")]
        with subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            yield Worker(process)


@dataclass(frozen=True)
class Worker:
    process: subprocess.Popen[str]

    def time(self, work: str, traced: bool, count: int) -> float:
        print(work, int(traced), count, file=self.process.stdin, flush=True)
        for line in self.process.stdout or ():
            if line.startswith("mean "):
                return float(line.split()[1])
        raise RuntimeError("the PyTorch benchmark ended early")


def alternate(
    sides: Sequence[tuple[Worker, bool]], work: str, count: int, seconds: float
) -> list[Comparison]:
    """Times blocks on each side in turn, and compares the others with the first."""
    for worker, traced in sides:
        worker.time(work, traced, 5 * count)
    times: list[list[float]] = [[] for _ in sides]
    order = list(range(len(sides)))
    deadline = time.monotonic() + seconds
    while len(times[0]) < 2 or time.monotonic() < deadline:
        order.reverse()
        for index in order:
            worker, traced = sides[index]
            times[index].append(worker.time(work, traced, count))
    return [
        Comparison(
            statistics.mean(times[0]),
            statistics.mean(side),
            statistics.stdev(one - base for base, one in zip(times[0], side, strict=True))
            / math.sqrt(len(side)),
        )
        for side in times[1:]
    ]
