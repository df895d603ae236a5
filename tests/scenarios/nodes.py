"""Machines made of namespaces, joined by a bridge that has a network namespace of its own."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from scenarios.store import Store

SEPARATE = ["--net", "--mount", "--uts", "--pid", "--time"]
STORE_ADDRESS = "10.0.0.254"


@functools.cache
def why_not() -> str:
    """What keeps this user from making such machines; empty if nothing does."""
    script = "ip link add name one type veth peer name other && ip link add name hub type bridge"
    script += " && mount -t tmpfs none /dev/shm"
    try:
        done = subprocess.run(
            ["unshare", *SEPARATE, "--fork", "sh", "-c", script], capture_output=True, text=True
        )
    except FileNotFoundError as error:
        return str(error)
    return "" if done.returncode == 0 else f"namespaces cannot be made here: {done.stderr.strip()}"


def faketime_library() -> str:
    return str(next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1")))


def strike(job, number: signal.Signals, *ranks: int) -> None:
    """A rank in a node's namespaces is the child of the process that entered them."""
    for rank in ranks:
        job.ranks[rank].may_fail = True
        os.killpg(job.ranks[rank].process.pid, number)


class Namespaces:
    """They last until closed, or until the tests' process has ended."""

    def __init__(self, *options: str):
        command = ["unshare", *options, "--fork", "--kill-child", "sh", "-c", "echo; read never"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._holder.stdout.readline()
        self.pid = Path(f"/proc/{self._holder.pid}/task/{self._holder.pid}/children").read_text().strip()
        self.enter = ["nsenter", "--target", self.pid, *(each for each in options if each in SEPARATE)]

    def run(self, script: str) -> str:
        return subprocess.run(
            [*self.enter, "sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def close(self) -> None:
        self._holder.kill()
        self._holder.communicate()


class Cluster:
    """Each node has its own network, /dev/shm, process numbers, name, clocks and `dumps` folder.

    They share the store, and the files that stand for NCCL's own network in the simulation.
    """

    def __init__(self, folder: Path):
        self._stack = contextlib.ExitStack()
        self.dumps = folder / "local"
        self.dumps.mkdir()
        self.nodes: list[Namespaces] = []
        self.switch = self._keep(Namespaces("--net"))
        # Without an address of its own, a bridge would borrow a port's, and lose it with that port.
        self.switch.run(
            "ip link add name hub address 02:00:00:00:00:01 type bridge; "
            f"ip address add {STORE_ADDRESS}/24 dev hub; "
            "ip link set dev hub up; ip link set dev lo up"
        )
        self.store = self._keep(Store(folder, STORE_ADDRESS, self.switch.enter))
        self.store.start("--enable-debug-command", "local")

    def add_node(self, clock_ahead: int = 0) -> Namespaces:
        number = len(self.nodes)
        node = self._keep(Namespaces(*SEPARATE, "--mount-proc", f"--monotonic={clock_ahead}"))
        self.switch.run(
            f"ip link add name port{number} type veth peer name eth0 netns {node.pid}; "
            f"ip link set dev port{number} master hub up"
        )
        node.run(
            f"ip address add 10.0.0.{number + 1}/24 dev eth0; ip link set dev eth0 up; "
            f"hostname node{number}; mount -t tmpfs none /dev/shm; mount -t tmpfs none '{self.dumps}'"
        )
        self.nodes.append(node)
        return node

    def plug(self, number: int, connected: bool) -> None:
        """Off the bridge, a node's packets vanish without an error."""
        self.switch.run(f"ip link set dev port{number} {'master hub' if connected else 'nomaster'}")

    def gather(self, into: Path) -> Path:
        for number, node in enumerate(self.nodes):
            (into / f"node{number}").mkdir(parents=True)
            node.run(f"cp '{self.dumps}'/*.* '{into}/node{number}'")
        return into

    def gather_live_files(self, into: Path) -> Path:
        into.mkdir()
        for node in self.nodes:
            node.run(f"cp /dev/shm/hangtrace-*/*.live '{into}'")
        return into

    def close(self) -> None:
        self._stack.close()

    def _keep(self, thing):
        return self._stack.enter_context(contextlib.closing(thing))


class TwoNodes:
    def __init__(self, cluster, launch, build, folder: Path, exchange: str):
        self.cluster, self._launch, self._build = cluster, launch, build
        self.shared = folder / "shared"
        self.in_store = exchange == "store"
        self.where = cluster.store.url if self.in_store else self.shared
        self._calls = folder / "calls"
        self._hook = folder / "hook"
        self._hook.write_text(f"#!/bin/sh\ncat >>'{self._calls}'\n")
        self._hook.chmod(0o700)

    def start(self, name: str, ranks: int, timeout: float, **options):
        """The first half of the ranks are on the first node. The second node's clock is an hour ahead."""
        preload = f"LD_PRELOAD={self._build.shim}:{self._build.staller}"
        entrances = [[*self.cluster.add_node(ahead).enter, "env", preload] for ahead in (0, 3600)]
        env = {
            "HANGTRACE_DIR": str(self.cluster.dumps if self.in_store else self.shared),
            "HANGTRACE_STORE": self.where if self.in_store else "",
            "HANGTRACE_TIMEOUT": str(timeout),
            "HANGTRACE_HOOK": str(self._hook),
        }
        launcher_of = {rank: entrances[2 * rank // ranks] for rank in range(ranks)}
        job = self._launch(name, ranks, env=env, preload=False, launcher_of=launcher_of, **options)
        job.wait_at("start")
        # So that the nodes have heard of each other.
        time.sleep(min(timeout / 2, 9))
        return job.start()

    def tell(self, *steps: str, timeout: float):
        """Starts a job with these steps for each rank; see tests/jobs/scripted.cc."""
        scripts = {
            rank: {"JOB_STEPS": "join:world sum sync wait:start " + own} for rank, own in enumerate(steps)
        }
        return self.start("scripted", len(steps), timeout, env_of=scripts)

    def hook_calls(self) -> list[dict]:
        text = self._calls.read_text() if self._calls.exists() else ""
        return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]

    def from_a_login_node(self, job) -> dict:
        return job.analyze(self.where, launcher=self.cluster.switch.enter)


def blame(report: dict) -> tuple[str, list[int]]:
    return report["verdict"], report["culprits"]
