"""Launches the ranks of a job from tests/jobs, steers them through standard input and reads their output."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest

SANITIZER = os.environ.get("TEST_SANITIZER", "")
TIMEOUT = 1.0  # seconds, as HANGTRACE_TIMEOUT
GPU_TIMEOUT = 3.0
PATIENCE = 120.0 if SANITIZER else 30.0  # only a failing test waits this long
LIVE_FOLDER = Path(f"/dev/shm/hangtrace-{os.geteuid()}")
BUILD_FOLDER = Path(os.environ.get("TEST_BUILD_DIR") or Path(__file__).parents[2] / "build").resolve()
JOBS_FOLDER = Path(__file__).parents[1] / "jobs"
REPORT = re.compile(r"^hangtrace: (?!warning:|idle:|resumed:)([a-z-]+):", re.MULTILINE)
WARNING = re.compile(r"^hangtrace: warning:.*", re.MULTILINE)


def clean_environment() -> dict[str, str]:
    """The caller's environment, less whatever would steer the library, the simulation or the rank labels."""
    steering = (
        "HANGTRACE_",
        "SIM_",
        "NCCL_",
        "LD_PRELOAD",
        "SLURM_",
        "OMPI_",
        "PMI",
        "LOCAL_RANK",
        "MASTER_",
    )
    return {name: value for name, value in os.environ.items() if not name.startswith(steering)}


def real_libraries() -> dict[str, str]:
    """The settings that put a job on the real CUDA and NCCL, with its traffic on loopback."""
    folders = [os.environ.get("TEST_NCCL_LIB_DIR"), os.environ.get("LD_LIBRARY_PATH")]
    return {
        "LD_LIBRARY_PATH": ":".join(filter(None, folders)),
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "HANGTRACE_TIMEOUT": f"{GPU_TIMEOUT:g}",
    }


@dataclass(frozen=True)
class Build:
    folder: Path

    @property
    def shim(self) -> Path:
        return Path(os.environ.get("TEST_LIBRARY") or self._built("shim/libhangtrace.so"))

    @property
    def cli(self) -> Path:
        return Path(os.environ.get("TEST_INSPECTOR") or self._built("tools/hangtrace"))

    @property
    def simulation(self) -> Path:
        return self._built("tests/sim/libnccl.so.2").parent

    @property
    def staller(self) -> Path:
        return self._built("tests/jobs/libstaller.so")

    def host(self, name: str) -> Path:
        return self._built(f"tests/hosts/{name}")

    def job_command(self, name: str, program: str | Path = "job") -> list[str | Path]:
        """`program` is one in tests/jobs, or the path of a script for the user's own Python."""
        if isinstance(program, Path):
            return ["python3", program, name]
        if name.endswith(".py"):
            if SANITIZER:
                pytest.skip("not under a sanitizer: Python is not built with the sanitizer")
            return [sys.executable, JOBS_FOLDER / name]
        return [self._built(f"tests/jobs/{program}"), name]

    def hangtrace(
        self,
        *arguments: str | Path,
        env: Mapping[str, str] = {},
        patience: float = PATIENCE,
        launcher: Iterable[str] = (),
    ) -> subprocess.CompletedProcess:
        return subprocess.run(
            [*launcher, self.cli, *arguments],
            env={**clean_environment(), **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=patience,
        )

    def _built(self, name: str) -> Path:
        path = self.folder / name
        if not path.exists():
            raise FileNotFoundError(f"{path} is not built: run tools/test, or set TEST_BUILD_DIR")
        return path


class Rank:
    """One process of a job."""

    def __init__(self, command: list[str | Path], env: Mapping[str, str], stem: Path):
        self._stdout, self._stderr = stem.with_suffix(".out"), stem.with_suffix(".err")
        self._calls = stem.with_suffix(".calls")
        self._releases: Counter[str] = Counter()
        self._started_at = 0
        self.may_fail = False
        # Process ids come round again, and a killed process leaves its live file.
        self._earlier_files = set(LIVE_FOLDER.glob("*.live"))
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                command,
                env={"SIM_CALLS_FILE": str(self._calls), **env},
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                bufsize=0,
                start_new_session=True,
            )

    def stdout(self) -> str:
        return self._stdout.read_text()

    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    def stderr_since_start(self) -> str:
        return self.stderr()[self._started_at :]

    def warnings(self) -> list[str]:
        return WARNING.findall(self.stderr())

    def driver_calls(self) -> Counter[str]:
        """The library's driver calls and kernels by name, once the process has exited."""
        return Counter({name: int(n) for name, n in map(str.split, self._calls.read_text().splitlines())})

    def live_files(self) -> list[Path]:
        return list(set(LIVE_FOLDER.glob(f"{self.process.pid}-*.live")) - self._earlier_files)

    def has_stopped(self) -> bool:
        try:
            threads = [path.read_text() for path in Path(f"/proc/{self.process.pid}/task").glob("*/stat")]
        except OSError:
            return False
        return all(text.rpartition(") ")[2][:1] in ("T", "t", "Z") for text in threads)

    def is_waiting_at(self, place: str) -> bool:
        return self.stdout().splitlines().count(f"waiting at {place}") > self._releases[place]

    def release(self, place: str) -> None:
        if place == "start":
            self._started_at = len(self.stderr())
        self._releases[place] += 1
        self.process.stdin.write(b"\n")


class Job:
    def __init__(self, build: Build, folder: Path):
        folder.mkdir()
        self.build = build
        self.folder = folder
        self.dumps = folder / "dumps"
        self.ranks: list[Rank] = []
        self.default_timeout = TIMEOUT
        self.patience = PATIENCE
        self.size = 0  # in NCCL ranks, of which a process may drive several

    def spawn(
        self,
        name: str,
        ranks: int = 3,
        *,
        culprit: int | None = None,
        env: Mapping[str, str] = {},
        env_of: Mapping[int, Mapping[str, str]] = {},
        ranks_each: int = 1,
        preload: bool = True,
        launcher: Iterable[str | Path] = (),
        launcher_of: Mapping[int, Iterable[str | Path]] = {},
        on_gpu: bool = False,
        program: str | Path = "job",
        command: Iterable[str | Path] = (),
        patience: float = PATIENCE,
        apart: bool = False,
    ) -> None:
        """Starts the ranks of a job, which go as far as "start". Rank N uses device N, or shares one.

        `env_of` adds to the environment of single processes, and `launcher_of` goes before their command.
        `command` takes the place of the job that `name` and `program` choose.
        With `apart`, each process is a node by itself, because each spells the exchange in its own way.
        """
        shared = {
            **clean_environment(),
            "LD_LIBRARY_PATH": str(self.build.simulation),
            "LD_PRELOAD": str(self.build.shim) if preload else "",
            "HANGTRACE_DIR": str(self.dumps),
            "HANGTRACE_TIMEOUT": f"{TIMEOUT:g}",
            "SIM_DIR": str(self.folder),
            "SIM_CALLER": "libhangtrace",
            "JOB_DIR": str(self.folder),
            "JOB_RANKS_EACH": str(ranks_each),
            "WORLD_SIZE": str(ranks),
            "CULPRIT": str(culprit),
            **(real_libraries() if on_gpu else {}),
            **env,
        }
        self.dumps = Path(shared["HANGTRACE_DIR"])
        self.default_timeout = GPU_TIMEOUT if on_gpu else TIMEOUT
        self.patience = patience
        self.size = ranks * ranks_each
        command = [*launcher, *(command or self.build.job_command(name, program))]
        for rank in range(ranks):
            # NCCL lets ranks share a GPU only if it takes them for different hosts.
            own = {"RANK": str(rank), **({"NCCL_HOSTID": f"host{rank}"} if on_gpu else {})}
            own.update(env_of.get(rank, {}))
            if apart:
                own["HANGTRACE_DIR"] = own.get("HANGTRACE_DIR", str(self.dumps)) + "/." * rank
                store = shared.get("HANGTRACE_STORE", "")
                own["HANGTRACE_STORE"] = store.replace("127.0.0.1", f"127.0.0.{'0' * rank}1")
            words = [*launcher_of.get(rank, ()), *command]
            self.ranks.append(Rank(words, {**shared, **own}, self.folder / f"rank{rank}"))

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + self.patience
        while not condition():
            if any(rank.process.poll() and not rank.may_fail for rank in self.ranks):
                raise AssertionError(f"a rank failed before {what}\n{self.transcript()}")
            if time.monotonic() > deadline:
                raise AssertionError(f"{self.patience:g} s passed without {what}\n{self.transcript()}")
            time.sleep(0.02)

    def wait_at(self, place: str, *only: int) -> list[Rank]:
        """Waits until the given ranks, or all of them, wait at the place, and returns them."""
        ranks = [self.ranks[number] for number in only] or self.ranks
        self.wait_until(lambda: all(rank.is_waiting_at(place) for rank in ranks), f"ranks at {place}")
        return ranks

    def release(self, place: str, *only: int) -> None:
        """Lets the given ranks, or all of them, go on together once they wait at the place."""
        for rank in self.wait_at(place, *only):
            rank.release(place)

    def start(self) -> "Job":
        self.release("start")
        return self

    def finish(self) -> "Job":
        """Waits until every rank has exited, and fails unless each did so with status 0."""
        self.wait_until(lambda: self.exits() == [0] * len(self.ranks), "the end of the job")
        return self

    def wait_for_exits(self, *only: int) -> list[int | None]:
        """The exit statuses of the given ranks, or of all, whatever they are."""
        ranks = [self.ranks[number] for number in only] or self.ranks
        for rank in ranks:
            rank.may_fail = True
        self.wait_until(lambda: all(rank.process.poll() is not None for rank in ranks), "the ranks' exits")
        return [rank.process.poll() for rank in ranks]

    def fail_at(self, place: str, *only: int) -> None:
        """Releases the ranks, and waits until each has exited with status 1."""
        ranks = self.wait_at(place, *only)
        for rank in ranks:
            rank.may_fail = True
            rank.release(place)
        self.wait_until(lambda: all(rank.process.poll() == 1 for rank in ranks), f"failures after {place}")

    def send(self, number: signal.Signals, *only: int) -> None:
        """Signals the given ranks, or all of them."""
        ranks = [self.ranks[index] for index in only] or self.ranks
        for rank in ranks:
            rank.may_fail = True
            rank.process.send_signal(number)
        # Its other threads run on until one of them has had the CPU to take the signal.
        if number == signal.SIGSTOP:
            self.wait_until(lambda: all(rank.has_stopped() for rank in ranks), "the stop")

    def others(self, rank: int) -> list[int]:
        return [number for number in range(len(self.ranks)) if number != rank]

    def exits(self) -> list[int | None]:
        return [rank.process.poll() for rank in self.ranks]

    def stdouts(self) -> list[str]:
        return [rank.stdout() for rank in self.ranks]

    def live_text(self) -> str:
        return "".join(rank.stderr_since_start() for rank in self.ranks)

    def reports(self) -> list[str]:
        """The first word of each live report since "start", less the recovery from a slow set-up."""
        words = REPORT.findall(self.live_text())
        return words[1:] if words[:1] == ["recovered"] else words

    def wait_for_reports(self, count: int = 1) -> list[str]:
        self.wait_until(lambda: len(self.reports()) >= count, f"live report number {count}")
        return self.reports()

    def verdicts(self) -> list[str]:
        """The same, less the lines in which single ranks speak for themselves."""
        return [word for word in self.reports() if word not in ("stuck", "idle")]

    def wait_for_verdicts(self, count: int = 1) -> list[str]:
        self.wait_until(lambda: len(self.verdicts()) >= count, f"verdict number {count}")
        return self.verdicts()

    def analyze(
        self,
        folder: Path | str | None = None,
        launcher: Iterable[str] = (),
        verb: str = "analyze",
        options: Iterable[str] = (),
    ) -> dict:
        """The JSON report. It fails unless the exit status fits the verdict."""
        done = self.build.hangtrace(verb, "--json", *options, folder or self.dumps, launcher=launcher)
        if done.returncode not in (0, 1):
            raise AssertionError(f"analyze exited {done.returncode}: {done.stderr}\n{self.transcript()}")
        report = json.loads(done.stdout)
        if done.returncode != int(report["verdict"] != "healthy"):
            raise AssertionError(f"analyze exited {done.returncode} on the verdict {report['verdict']}")
        return report

    def latest_hang_file(self) -> Path:
        """A report in the job's first moments, as of a mismatch, may leave one from an earlier spokesman."""
        return max(self.dumps.glob("*.hang"), key=lambda file: file.stat().st_mtime_ns)

    def kill(self) -> None:
        """All at one moment, however busy the machine is."""
        for number in signal.SIGSTOP, signal.SIGKILL:
            for rank in self.ranks:
                if rank.process.poll() is None:
                    os.killpg(rank.process.pid, number)
        for rank in self.ranks:
            rank.process.wait()

    def remove_live_files(self) -> None:
        for rank in self.ranks:
            for file in rank.live_files():
                file.unlink(missing_ok=True)
                file.with_suffix(".hang").unlink(missing_ok=True)

    def transcript(self) -> str:
        return "".join(
            f"--- {self.folder.name}, rank {number}, exit {rank.process.poll()}\n"
            f"{rank.stdout()}{rank.stderr()}"
            for number, rank in enumerate(self.ranks)
        )

    def close(self) -> None:
        """Also prints the transcript, which pytest shows if the test failed."""
        self.kill()
        self.remove_live_files()
        for rank in self.ranks:
            rank.process.stdin.close()
        print(self.transcript())
