"""The layers of docs/architecture.md, as the includes show them."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def folders_included(root):
    graph = defaultdict(set)
    for top in ("device", "dump", "shim", "tests", "tools"):
        for file in (root / top).rglob("*"):
            if file.suffix in (".cc", ".cu", ".h"):
                folder = str(file.parent.relative_to(root))
                graph[folder] |= set(
                    re.findall(r'^#include "(.+)/[^/]+"', file.read_text(), re.MULTILINE)
                ) - {folder}
    return graph


def test_no_folder_is_in_an_include_cycle():
    order = list(graphlib.TopologicalSorter(folders_included(ROOT)).static_order())
    assert order.index("dump/format") < order.index("shim/record") < order.index("shim/nccl")


def test_a_cycle_would_be_seen(tmp_path):
    for folder, other in ("dump/a", "shim/b"), ("shim/b", "dump/a"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "file.h").write_text(f'#include "{other}/file.h"\n')
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(folders_included(tmp_path)).prepare()


@pytest.mark.parametrize(
    ("folders", "never"),
    [
        ("dump.*", "device|shim|tools|tests"),
        ("dump/analysis", "dump/(exchange|live|log|report|store)"),
        ("dump/protocol", "dump/(base|exchange|live|log|store)"),
        ("device", "shim|tools|tests"),
        ("shim.*", "tools|tests"),
        ("shim/(base|record|runtime|stacks|watchdog)", "shim/(mpi|nccl|paddle)"),
        ("tools/inspector.*", "device|shim|tests|tools/(?!inspector)"),
        ("tools/inspector/(flight_recorder|history|input|printed|terminal)", "tools/inspector/verbs"),
        ("tools/inspector/verbs/.*", "tools/inspector/verbs/"),
    ],
)
def test_a_layer_includes_nothing_above_or_beside_it(folders, never):
    graph = {folder: used for folder, used in folders_included(ROOT).items() if re.fullmatch(folders, folder)}
    assert graph
    assert [
        (folder, other) for folder, used in graph.items() for other in used if re.match(never, other)
    ] == []
