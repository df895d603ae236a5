"""Starts the benchmark programs and reads their figures."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent


class Failure(Exception):
    """A program did not give the figures that a row needs."""


class Program:
    """A running program that prints lines of "name number...". It is killed if it stays silent too long."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], patience: float) -> None:
        self._patience = patience
        self._figures: dict[str, list[float]] = {}
        self._process: subprocess.Popen[bytes] | None = None
        try:
            self._process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            self._why_not = f"cannot run {Path(command[0]).name}: {error.strerror}"

    def __getitem__(self, name: str) -> list[float]:
        """Waits for the figures of this name."""
        if self._process is None:
            raise Failure(self._why_not)
        if name in self._figures:
            return self._figures[name]
        with _killed_after(self._process, self._patience):
            for line in self._process.stdout or ():
                # NCCL logs here too.
                with contextlib.suppress(ValueError):
                    label, *numbers = line.decode().split()
                    self._figures[label] = [float(number) for number in numbers]
                if name in self._figures:
                    return self._figures[name]
            raise Failure(f"its program ended with status {self._process.wait()}")

    def tell(self, *words: object) -> None:
        """Sends a line, and forgets the answers to earlier ones."""
        self._figures.clear()
        if self._process and self._process.stdin:
            with contextlib.suppress(BrokenPipeError):
                os.write(self._process.stdin.fileno(), " ".join(map(str, words)).encode() + b"\n")

    def dismiss(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def close(self) -> None:
        self.dismiss()
        if self._process:
            with _killed_after(self._process, self._patience):
                self._process.wait()


@contextlib.contextmanager
def _killed_after(process: subprocess.Popen[bytes], seconds: float) -> Iterator[None]:
    timer = threading.Timer(seconds, process.kill)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@dataclass(frozen=True)
class Setup:
    build: Path
    dumps: Path
    seconds: float

    def _start(
        self, command: Sequence[object], preload: Sequence[str], settings: Mapping[str, str]
    ) -> Program:
        steering = ("HANGTRACE_", "TORCH_FR_", "TORCH_NCCL_")
        libraries = [*(f"tools/benchmarks/{library}" for library in preload), "shim/libhangtrace.so"]
        env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(steering)},
            "LD_PRELOAD": ":".join(str(self.build / library) for library in libraries),
            "HANGTRACE_DIR": str(self.dumps),
            "NCCL_SOCKET_IFNAME": "lo",
            **settings,
        }
        return Program([str(word) for word in command], env, patience=20 + 4 * self.seconds)

    def native(self, name: str, *numbers: float, **settings: str) -> AbstractContextManager[Program]:
        return contextlib.closing(
            self._start([self.build / "tools/benchmarks" / name, *numbers], [], settings)
        )

    def host(self, function: str, *numbers: int, **settings: str) -> AbstractContextManager[Program]:
        command = [sys.executable, HERE / "host.py", self.build / "tools/benchmarks/libhost.so", function]
        return contextlib.closing(self._start([*command, *numbers], ["libwitness.so"], settings))

    def pytorch(self, work: str, **settings: str) -> Program:
        return self._start(["python3", HERE / "pytorch.py", work], ["libbypass.so"], settings)
