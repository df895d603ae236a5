"""Writes jobs of any size with the program behind `tools/bench synth`."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from scenarios.harness import Build


@dataclass(frozen=True)
class Planted:
    verdict: str
    culprits: list[int]


def synth(
    build: Build, ranks: int, folder: Path, fault: str = "missing", *, seed: int = 1, options=()
) -> Planted:
    command = [
        build.folder / "tools/synth",
        str(ranks),
        folder,
        "--fault",
        fault,
        "--seed",
        str(seed),
        *options,
    ]
    verdict, culprits = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-2:]
    return Planted(verdict.decode().removeprefix("verdict: "), [int(rank) for rank in culprits.split()])


def report_of(build: Build, *arguments: str | Path) -> dict:
    done = build.hangtrace("analyze", "--json", *arguments)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def finding(report: dict) -> Planted:
    return Planted(report["verdict"], report["culprits"])
