"""Live files of each released version open whole. The files beside this one are never rewritten.

Version 1 is from a mismatch between two ranks on the simulation. tests/unit/codec_test.cc reads the dump.
"""

import gzip
import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent
COMMANDS = {"analyze": ["analyze"], "rank0": ["show", "--rank", "0"], "rank1": ["show", "--rank", "1"]}


def known_part(found, expected):
    """Less the members that later releases have added."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {name: known_part(found[name], expected[name]) for name in expected if name in found}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(known_part, found, expected))
    return found


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("version", ["1"])
def test_live_files_say_what_they_said(build, tmp_path, version, name):
    for file in (HERE / version).glob("*.live.gz"):
        (tmp_path / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    done = build.hangtrace(*COMMANDS[name], "--json", tmp_path)
    assert done.stderr == ""
    expected = json.loads((HERE / version / f"{name}.json").read_text())
    assert known_part(json.loads(done.stdout), expected) == expected


def test_lines_with_a_trailer_say_what_they_said(build):
    """Only the trailer shows that rank 1 had answered an AlltoAll with sends and receives."""
    report = json.loads(build.hangtrace("analyze", "--json", HERE / "1/with-trailer.log").stdout)
    assert (report["verdict"], report["culprits"]) == ("missing", [1])
