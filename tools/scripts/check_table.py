"""Compares the table of wrappers with releases of NCCL or RCCL: check_table.py FOLDER...

A folder has the release's headers, and either its library or an exports.txt with one name on each line.
"""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CALL = r"(?:nccl|msccl|rccl)[A-Z]\w*"
PUBLIC_HEADERS = ("nccl.h", "rccl.h", "nccl.h.in")
# What a parameter is for, by the first pattern that fits. Equal roles are also passed alike.
ROLES = [
    ("stream", r"Stream_t\b|void\s*\*\s*stream$"),
    ("pointer", r"[*\[]|\bncclWindow_t\b"),
    ("communicator", r"\b(ncclComm_t|Handle)\b"),
    ("type", r"\bncclDataType_t\b|^int type$"),
    ("reduction", r"\bncclRedOp_t\b|^int op$"),
    ("id", r"UniqueId\b"),
    ("peer", r"^int (root|peer)$"),
    ("rank", r"^int (my)?rank$"),
    ("size", r"^size_t\b"),
    ("integer", r"^(int|unsigned)\b"),
]
Signature = tuple[str, ...]


@dataclass(frozen=True)
class Release:
    name: str
    calls: set[str]
    signatures: dict[str, Signature]


def output_of(command: list[str], text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def signature_of(parameters: str) -> Signature:
    words = [" ".join(each.split()) for each in parameters.split(",") if each.strip() not in ("", "void")]
    return tuple(next((role for role, form in ROLES if re.search(form, each)), each) for each in words)


def wrapped_calls() -> dict[str, Signature]:
    source = '#include "shim/nccl/table.h"\n#define ROW(name, parameters, ...) @name parameters\n'
    compiler = shlex.split(os.environ.get("CXX", "g++"))
    rows = output_of(
        [*compiler, "-std=c++20", "-E", "-P", f"-I{ROOT}", "-xc++", "-"], source + "HANGTRACE_CALLS(ROW)\n"
    )
    return {name: signature_of(parameters) for name, parameters in re.findall(r"@(\w+)\s*\(([^)]*)\)", rows)}


def ignored_calls() -> set[str]:
    """Only those that stand under a reason."""
    text = (ROOT / "shim/nccl/ignored.txt").read_text()
    return set("".join(re.findall(r"^[^#\s].*\n((?:  .*\n)+)", text, re.MULTILINE)).split())


def declarations(header: Path) -> dict[str, Signature]:
    text = re.sub(r"/\*.*?\*/|//[^\n]*", " ", header.read_text(errors="replace"), flags=re.DOTALL)
    found = re.findall(
        rf"(?:ncclResult_t|void|char\s*\*)\s+({CALL})\s*\(([^()]*)\)\s*(?:;|__attribute__)", text
    )
    return {name: signature_of(parameters) for name, parameters in found}


def exports_of(library: Path) -> list[str]:
    rows = [
        line.split() for line in output_of(["nm", "--dynamic", "--defined-only", str(library)]).splitlines()
    ]
    return [row[2].split("@")[0] for row in rows if row[1] in "TW"]


def read_release(folder: Path) -> Release:
    headers = sorted(folder.rglob("*.h*"), key=lambda header: header.name in PUBLIC_HEADERS)
    if not headers or headers[-1].name not in PUBLIC_HEADERS:
        sys.exit(f"check_table: {folder} has no nccl.h or rccl.h")
    signatures = {name: form for header in headers for name, form in declarations(header).items()}
    exports = [name for file in folder.glob("exports.txt") for name in file.read_text().split()]
    exports += [name for file in folder.rglob("lib[nr]ccl.so*") for name in exports_of(file)]
    # The other headers also declare what only kernels call, so only their exported functions count.
    calls = {name for name in exports if re.fullmatch(CALL, name)} | set(declarations(headers[-1]))
    return Release(folder.name, calls, signatures)


def faults_of(release: Release, wrapped: dict[str, Signature], ignored: set[str]) -> list[str]:
    faults = [
        f"{name} is neither wrapped nor ignored" for name in sorted(release.calls - set(wrapped) - ignored)
    ]
    for name in sorted(release.calls & set(wrapped)):
        declared = release.signatures.get(name)
        if declared is None:
            faults.append(f"{name} is wrapped, but no header declares it")
        elif declared != wrapped[name]:
            faults.append(
                f"{name} takes ({', '.join(declared)}), and its wrapper ({', '.join(wrapped[name])})"
            )
    return faults


def main(folders: list[str]) -> int:
    wrapped, ignored = wrapped_calls(), ignored_calls()
    faults = [f"{name} is both wrapped and ignored" for name in sorted(ignored & set(wrapped))]
    for release in map(read_release, map(Path, folders)):
        faults += [f"{release.name}: {fault}" for fault in faults_of(release, wrapped, ignored)]
        counts = len(release.calls), len(release.calls & set(wrapped)), len(release.calls & ignored)
        print("{}: {} calls, {} wrapped, {} ignored".format(release.name, *counts))
    for fault in faults:
        print(f"check_table: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
