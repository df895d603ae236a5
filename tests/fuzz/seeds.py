"""Writes each fuzz target's first inputs, mostly from the recorded files: seeds.py FOLDER

Inputs that have shown a fault are kept in found/TARGET.
"""

import base64
import gzip
import lzma
import re
import shutil
import struct
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).parents[1]
DIVIDER = b"\n----\n"


def halves(dump):
    [state_size] = struct.unpack_from("<I", dump, 12)
    return [dump[40 : 40 + state_size], dump[40 + state_size :]]


def dumps():
    for folder in sorted({file.parent for file in TESTS.glob("recorded/*/*.hang")}):
        files = [file.read_bytes() for file in sorted(folder.glob("*.hang"))]
        yield DIVIDER.join(half for file in files for half in halves(file))
        yield DIVIDER.join(half for file in files for half in (halves(file)[0], b""))
    yield files[0]


def live_files():
    for file in TESTS.glob("formats/*/*.live.gz"):
        words = struct.iter_unpack("<Q", gzip.decompress(file.read_bytes()))
        yield b"".join(struct.pack("<IQ", index, word) for index, (word,) in enumerate(words) if word)


def logs():
    for file in TESTS.glob("scenarios/*.log"):
        codes = re.findall(rb"\[ht1:([\w-]+)\]", file.read_bytes())
        yield file.read_bytes()
        yield DIVIDER.join([b"", *(base64.urlsafe_b64decode(code + b"==")[:-4] for code in codes)])


def traces():
    for folder in TESTS.glob("recorded/flight-recorder/*/*"):
        yield DIVIDER.join(file.read_bytes() for file in sorted(folder.iterdir()))


def printed():
    for folder in TESTS.glob("recorded/printed/*"):
        yield DIVIDER.join(file.read_bytes() for file in sorted(folder.glob("*.log")))
        yield from (file.read_bytes() for file in folder.glob("ras*"))


def archives():
    log = TESTS / "scenarios/missing.log"
    yield from (compress(log.read_bytes()) for compress in (gzip.compress, lzma.compress))
    with tempfile.TemporaryDirectory() as folder:
        for form in "tar", "gztar", "zip":
            yield Path(shutil.make_archive(f"{folder}/seed", form, log.parent, log.name)).read_bytes()


def variables():
    yield DIVIDER.join(
        b"""HANGTRACE_TIMEOUT=1.5m HANGTRACE_ENTRIES=64 HANGTRACE_MARKS=all HANGTRACE_ON_HANG=abort
        HANGTRACE_TIMOUT=5 HANGTRACE_STORE=redis://user:p%40ss@[::1]:6379/2 RANK=1 WORLD_SIZE=4
        TORCHELASTIC_RUN_ID=run TORCHELASTIC_RESTART_COUNT=1""".split()
    )
    yield DIVIDER.join(b"SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_JOB_ID=7 SLURM_STEP_ID=0 PMI_RANK=0".split())


def code():
    # push rbp; mov rbp, rsp; sub rsp, 32; call; leave; ret
    yield bytes.fromhex("55 4889e5 4883ec20 e800000000 c9 c3 09")
    # A dynamic section, a hash table's counts, one function and its name.
    yield struct.pack("<10Q2IIBBHQQ", 6, 88, 5, 112, 10, 5, 4, 80, 0, 0, 1, 1, 0, 2, 0, 1, 0, 8) + b"read\0"


TARGETS = {
    "archive": archives,
    "code": code,
    "dump": dumps,
    "live": live_files,
    "log": logs,
    "flight_recorder": traces,
    "printed": printed,
    "settings": variables,
}

for target, seeds in TARGETS.items():
    corpus = Path(sys.argv[1], target)
    corpus.mkdir(parents=True, exist_ok=True)
    found = [file.read_bytes() for file in sorted(TESTS.glob(f"fuzz/found/{target}/*"))]
    for number, seed in enumerate([*seeds(), *found]):
        (corpus / f"seed{number}").write_bytes(seed)
