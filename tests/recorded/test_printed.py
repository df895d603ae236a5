"""What PyTorch 2.11, torchrun and ncclras 2.28 printed for real hangs, in jobs without hangtrace's lines.

Most of the jobs were ended a few seconds after PyTorch's timeout, so their idle ranks have no line.
"""

import json
from pathlib import Path

import pytest
from scenarios.schema import SCHEMA, closed, violations
from scenarios.test_logs import FORMS

HERE = Path(__file__).parent / "printed"
UNKNOWN = ("unknown", [])
# The answer from the logs, from the text of RAS, and from its JSON.
JOBS = {
    "chain-through-a-subgroup": (UNKNOWN, UNKNOWN, ("missing", [3])),
    "different-operation": (("mismatch", [2]),) * 3,
    "earlier-kernel-never-ends": (UNKNOWN,) * 3,
    "everyone-receives-first": (None, UNKNOWN, UNKNOWN),
    "frozen-by-sigstop": (UNKNOWN, *[("unresponsive", [1])] * 2),
    "killed-by-sigkill": (UNKNOWN, *[("unresponsive", [2])] * 2),
    "killed-for-memory": (("dead", [1]),),
    "network-stops-moving-data": (UNKNOWN,) * 3,
    "opposite-order-on-two-groups": (UNKNOWN, *[("deadlock", [0, 1])] * 2),
    "pytorch-times-out-first": (("missing", [1]),),
    "skips-one-collective": (UNKNOWN,) * 3,
    "stuck-holding-the-gil": (("missing", [2]),) * 3,
    "stuck-in-data-loader": (UNKNOWN, *[("missing", [1])] * 2),
}
CASES = [
    pytest.param(sorted((HERE / job).glob(files)), answer, id=f"{job}/{files}")
    for job, answers in JOBS.items()
    for files, answer in zip(("*.log", "ras.txt", "ras.json"), answers, strict=False)
    if answer
]


def report_on(build, *paths):
    done = build.hangtrace("analyze", "--json", *paths)
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)


def blame(report):
    return report["verdict"], report["culprits"]


@pytest.mark.parametrize(("paths", "answer"), CASES)
def test_each_gives_its_answer_in_every_verb(build, tmp_path, paths, answer):
    report = report_on(build, *paths)
    assert blame(report) == answer
    assert report["source"] == ("pytorch-log" if paths[0].suffix == ".log" else "ras")
    assert violations(report, closed(SCHEMA)) == []
    assert "under `hangtrace run`" in build.hangtrace("analyze", *paths).stdout
    for verb in "show", "jobs", "top", "metrics":
        assert answer[0] in build.hangtrace(verb, *paths).stdout
    assert build.hangtrace("diff", *paths).returncode == 0
    for kind in "html", "perfetto":
        assert build.hangtrace("export", "--format", kind, *paths, "-o", tmp_path / kind).returncode == 0


def test_a_rank_with_no_line_is_unheard_and_not_blamed(build):
    report = report_on(build, HERE / "stuck-in-data-loader/job.log")
    assert report["summary"] == "AllReduce #2 is stuck, and there is no line from rank 1"


def test_warnings_alone_are_nothing_to_go_on(build):
    done = build.hangtrace("analyze", HERE / "everyone-receives-first/rank0.log")
    assert done.returncode == 2
    assert "timeout or NCCL error from PyTorch's watchdog" in done.stderr


def test_a_dead_rank_has_its_node_and_signal(build):
    [culprit] = report_on(build, HERE / "killed-for-memory")["culprit_details"]
    assert (culprit["signal"], culprit["state"], culprit["pid"]) == ("SIGKILL", "gone", 794)


def test_the_line_of_a_collective_comes_from_its_stack(build):
    report = report_on(build, *(HERE / "stuck-holding-the-gil").glob("*.log"))
    assert report["operation"]["call_site"] == "jobs.py:73 in stuck_holding_the_gil"


def test_of_several_kinds_of_evidence_one_that_decides_is_used_and_the_rest_are_named(build):
    report = report_on(build, HERE / "frozen-by-sigstop")
    assert (blame(report), report["source"]) == (("unresponsive", [1]), "ras")
    [note] = report["skipped"]
    assert note.endswith("and 1 more: the verdict rests on the output of ncclras, and not on PyTorch's log")


@pytest.mark.parametrize("form", sorted(FORMS.keys() - {"run together", "reversed", "progress bar"}))
@pytest.mark.parametrize(
    "name",
    [
        "pytorch-times-out-first/job.log",
        "killed-for-memory/job.log",
        "different-operation/ras.txt",
        "frozen-by-sigstop/ras.json",
    ],
)
def test_each_is_read_as_launchers_write_it(build, tmp_path, name, form):
    (tmp_path / "job.log").write_bytes(FORMS[form]((HERE / name).read_text()))
    assert report_on(build, tmp_path / "job.log") == report_on(build, HERE / name)


def test_json_on_one_line_is_read(build, tmp_path):
    source = HERE / "chain-through-a-subgroup/ras.json"
    (tmp_path / "ras.json").write_text(json.dumps(json.loads(source.read_text()), separators=(",", ":")))
    assert report_on(build, tmp_path / "ras.json") == report_on(build, source)
