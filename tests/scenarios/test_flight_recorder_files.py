"""How Flight Recorder files are found, told apart and refused."""

import json
import os
import pickle
import random
import shutil
from pathlib import Path

import pytest

from scenarios.traces import save, world


def late(culprit: int, size=3):
    ranks = world(size)
    for rank in ranks:
        if rank.rank != culprit:
            rank.call(state="stuck")
    return ranks


def analyze(build, *paths) -> dict:
    done = build.hangtrace("analyze", "--json", *paths)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("name", "protocol"),
    [
        ("nccl_trace_rank_{}", 2),
        ("{}", 3),
        ("node7_{}.pkl", 4),
        ("trace_{}.json", 5),
        ("trace_{}", None),
        ("r{}.json", None),
    ],
)
def test_the_content_gives_the_format_and_the_name_the_rank(build, tmp_path, name, protocol):
    found = analyze(build, save(tmp_path, late(10, size=12), name, protocol))
    assert (found["verdict"], found["culprits"], found["ranks_heard"], found["skipped"]) == (
        "missing",
        [10],
        12,
        [],
    )


def test_files_from_several_folders_and_paths_are_one_job(build, tmp_path):
    for rank in late(1):
        save(tmp_path / f"node{rank.rank}", [rank])
    for paths in [tmp_path], list(tmp_path.glob("*/*")):
        found = analyze(build, *paths)
        assert (found["culprits"], len(found["jobs"])) == ([1], 1)


@pytest.mark.parametrize(
    ("folder", "name"), [("second", "rank_{}"), ("first", "other_{}"), ("first", "rank_0{}")]
)
def test_runs_that_repeat_a_rank_are_not_mixed(build, tmp_path, folder, name):
    save(tmp_path / "first", late(1))
    save(tmp_path / folder, late(2), name)
    verdicts = sorted(job["culprits"] for job in analyze(build, tmp_path)["jobs"])
    assert verdicts == ([[]] * 6 if name == "rank_0{}" else [[1], [2]])


def test_hangtraces_own_dumps_come_first(build, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "recorded" / "deadlock", tmp_path / "own")
    found = analyze(build, save(tmp_path, late(1)))
    assert (found["verdict"], found["flight_recorder"], len(found["skipped"])) == ("deadlock", False, 3)


def test_a_pickle_that_calls_code_is_refused_and_not_run(build, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    for protocol in range(2, 6):
        (tmp_path / f"rank_{protocol}").write_bytes(
            pickle.dumps({**late(0)[1].dump(), "extra": Call()}, protocol)
        )
    done = build.hangtrace("analyze", tmp_path)
    assert done.returncode == 2 and "names or calls code" in done.stderr and "and 3 more" in done.stderr
    assert not (tmp_path / "called").exists()


def test_every_opcode_that_names_or_calls_code_is_refused(build, tmp_path):
    opcodes = ["GLOBAL", "STACK_GLOBAL", "INST", "OBJ", "NEWOBJ", "NEWOBJ_EX", "REDUCE", "BUILD"]
    opcodes += ["PERSID", "BINPERSID", "EXT1", "EXT2", "EXT4"]
    for number, opcode in enumerate(opcodes):
        (tmp_path / f"bad_{number}").write_bytes(b"\x80\x02NN" + getattr(pickle, opcode) + b"a\nb\n.")
    skipped = analyze(build, save(tmp_path, late(1)))["skipped"]
    assert ["names or calls code" in line for line in skipped] == [True] * len(opcodes)


def changed(**members) -> bytes:
    return pickle.dumps(late(1)[0].dump() | members, 2)


def with_entry(**members) -> bytes:
    return changed(entries=[late(1)[0].entries[0] | members])


def bomb() -> bytes:
    value = "x" * 100
    for _ in range(8):
        value = [value] * 100
    return changed(extra=value)


def cycle() -> bytes:
    value = []
    value.append([value])
    return changed(extra=value)


BAD = {
    "truncated pickle": (lambda: changed()[:-40], "truncated"),
    "truncated JSON": (lambda: json.dumps(late(1)[0].dump()).encode()[:-40], "truncated"),
    "broken JSON": (lambda: b'{"entries": [1,, 2]}', "not JSON at byte"),
    "two pickles": (lambda: changed() * 2, "follows the pickle"),
    "other pickle": (lambda: pickle.dumps([1, 2], 2), "not a Flight Recorder dump"),
    "newer": (lambda: changed(version="3.0"), "version 3"),
    "long text": (lambda: b"\x80\x02X\xff\xff\xff\xff", "truncated"),
    "far memo": (lambda: b"\x80\x02Nr\xff\xff\xff\x7f.", "memo"),
    "empty stack": (lambda: b"\x80\x02(a.", "operands"),
    "deep marks": (lambda: b"\x80\x02" + b"](" * 10**6, "nested deeper"),
    "deep tuples": (lambda: b"\x80\x02N" + b"\x85" * 10**6, "nested deeper"),
    "deep JSON": (lambda: b'{"entries":' + b"[" * 10**6, "nested deeper"),
    "many values": (lambda: b"\x80\x02]" + b"Na" * (2**22 + 1), "limit of 4194304 values"),
    "many JSON values": (lambda: b'{"entries":[' + b"0," * 2**22, "limit of 4194304 values"),
    "bomb": (bomb, "expands to more than"),
    "cycle": (cycle, "contains itself"),
    "ranks": (lambda: changed(pg_config={"0": {"ranks": "[0, 99999999999]"}}), "ranks"),
    "rank twice": (lambda: changed(pg_config={"0": {"ranks": "[3, 3]"}}), "ranks"),
    "not its rank": (changed, "not in its process groups"),
    "size": (lambda: with_entry(input_sizes=[[2**40, 2**40]]), "tensor size"),
    "number": (lambda: with_entry(collective_seq_id=-1), "collective_seq_id"),
    "peer": (lambda: with_entry(profiling_name="nccl:send 0->"), "peer"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_and_the_rest_are_judged(build, tmp_path, name):
    make, reason = BAD[name]
    (tmp_path / "rank_3").write_bytes(make())
    found = analyze(build, save(tmp_path, late(1)))
    assert found["culprits"] == [1]
    [line] = found["skipped"]
    path, _, why = line.partition(": ")
    assert path == str(tmp_path / "rank_3") and reason in why


def test_a_file_that_is_too_large_or_has_no_rank_is_named(build, tmp_path):
    (tmp_path / "trace").write_bytes(changed())
    (tmp_path / "rank_3").write_bytes(changed())
    os.truncate(tmp_path / "rank_3", 2**33)
    large, unnumbered = analyze(build, save(tmp_path, late(1)))["skipped"]
    assert "limit of 64 MiB" in large and "does not end in its rank" in unnumbered


def test_names_stay_text(build, tmp_path):
    ranks = late(1)
    for rank in ranks:
        rank.entries[-1]["frames"] = [{"name": "\x1b[2J\udc80", "filename": "a\nb.py", "line": 1}]
    text = build.hangtrace("analyze", save(tmp_path, ranks)).stdout
    assert "a?b.py:1 in ?[2J???" in text


@pytest.mark.parametrize("protocol", [2, None])
def test_damaged_files_never_crash_the_inspector(build, tmp_path, protocol):
    ranks = late(1)
    for rank in ranks:
        rank.transfer(("send", (rank.rank + 1) % 3), ("recv", (rank.rank - 1) % 3), state="stuck")
    chance = random.Random(protocol or 0)
    for run in range(300):
        for path in save(tmp_path / str(run), ranks, protocol=protocol).iterdir():
            content = bytearray(path.read_bytes())
            content[chance.randrange(len(content))] = chance.choice(b"0123\x00\x01\x02\xff")
            path.write_bytes(content)
    found = analyze(build, tmp_path)
    assert len(found["jobs"]) > 100 and len(found["skipped"]) > 100
