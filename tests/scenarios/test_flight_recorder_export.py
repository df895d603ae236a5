"""`export --format flight-recorder`, read back by hangtrace, by Python and by PyTorch's torchfrtrace."""

import importlib.util
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scenarios.traces import save, world

RECORDED = Path(__file__).parents[1] / "recorded"


@pytest.fixture
def export(build, tmp_path):
    def write(dumps: Path) -> Path:
        done = build.hangtrace("export", "--format", "flight-recorder", dumps, "-o", tmp_path / "traces")
        assert (done.returncode, done.stderr) == (0, "")
        return tmp_path / "traces"

    return write


def analyze(build, path: Path) -> dict:
    return json.loads(build.hangtrace("analyze", "--json", path).stdout)


@pytest.mark.parametrize(
    "verdict", ["healthy", "missing", "mismatch", "deadlock", "device-stall", "transport"]
)
def test_the_verdict_survives_the_round_trip(build, export, verdict):
    before, after = analyze(build, RECORDED / verdict), analyze(build, export(RECORDED / verdict))
    assert (after["verdict"], after["culprits"], after["skipped"]) == (verdict, before["culprits"], [])
    assert after["ranks_heard"] == before["ranks_heard"]


@pytest.mark.parametrize("job", ["chain", "deadlock", "mismatch", "missing"])
def test_so_does_that_of_dumps_which_pytorch_wrote_without_timing(build, export, job):
    source = RECORDED / "flight-recorder/pickle" / job
    before, after = analyze(build, source), analyze(build, export(source))
    assert (after["verdict"], after["culprits"]) == (before["verdict"], before["culprits"])


def test_python_reads_the_files(build, export):
    report = analyze(build, RECORDED / "missing")
    last = pickle.loads((export(RECORDED / "missing") / f"rank_{report['waiting'][0]}").read_bytes())[
        "entries"
    ][-1]
    assert (last["profiling_name"], last["input_dtypes"], last["retired"]) == (
        "nccl:all_reduce",
        ["Float"],
        False,
    )
    assert last["input_sizes"] == [[report["operation"]["count"]]]
    places = [
        f"{Path(frame['filename']).name}:{frame['line']} in {frame['name']}" for frame in last["frames"]
    ]
    assert report["operation"]["call_site"] in places


def test_histories_start_where_every_ring_reaches(export, tmp_path):
    ranks = world(3)
    for rank in ranks:
        rank.ring = 4 + rank.rank
        for _ in range(9):
            rank.call()
    for path in export(save(tmp_path / "in", ranks)).iterdir():
        entries = pickle.loads(path.read_bytes())["entries"]
        assert [(entry["record_id"], entry["collective_seq_id"]) for entry in entries] == list(
            enumerate(range(7, 11))
        )


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs PyTorch, for its torchfrtrace")
@pytest.mark.parametrize("verdict", ["healthy", "missing", "mismatch", "deadlock", "device-stall", "dead"])
def test_torchfrtrace_names_the_same_ranks(build, export, verdict):
    report, traces = analyze(build, RECORDED / verdict), export(RECORDED / verdict)
    command = [sys.executable, "-m", "torch.distributed.flight_recorder.fr_trace", traces]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    named = {int(rank) for rank in re.findall(r"(?:missing ranks: \{|Culprit rank )(\d+)", done.stderr)}
    assert named == set(report["culprits"]), done.stderr


def test_the_culprits_files_are_found_last(build, export):
    [culprit] = analyze(build, RECORDED / "mismatch")["culprits"]
    assert [path.name for path in export(RECORDED / "mismatch").glob("culprits/*")] == [f"rank_{culprit}"]


def test_a_fault_that_the_format_cannot_show_is_pointed_out(build, tmp_path):
    dumps = RECORDED / "different-root"
    done = build.hangtrace("export", "--format", "flight-recorder", dumps, "-o", tmp_path / "traces")
    assert done.returncode == 0 and "no place for roots" in done.stderr
