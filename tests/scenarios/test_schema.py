"""The JSON report is what docs/report.schema.json says, and tells a program where the culprits are."""

import copy
import json
import re
import socket
from pathlib import Path

import pytest

from scenarios.schema import SCHEMA, closed, expect_to_fit_the_schema, violations

RECORDED = Path(__file__).parents[1] / "recorded"
VERDICTS = SCHEMA["$defs"]["job"]["properties"]["verdict"]["enum"]


def analyze(build, *paths: Path) -> dict:
    return json.loads(build.hangtrace("analyze", "--json", *paths).stdout)


def report_of(job) -> dict:
    job.wait_for_reports()
    report = job.analyze()
    expect_to_fit_the_schema(report)
    return report


def objects_in(value):
    """Without `variables`, whose names are the user's and which is empty here."""
    if isinstance(value, dict) and value:
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from objects_in(each)


@pytest.mark.parametrize("verdict", [verdict for verdict in VERDICTS if verdict != "unknown"])
def test_reports_from_a_real_gpu_fit(build, verdict):
    report = analyze(build, RECORDED / verdict)
    assert report["verdict"] == verdict
    expect_to_fit_the_schema(report)


def test_a_report_on_many_jobs_and_a_damaged_file_fits(build, tmp_path):
    (tmp_path / "damaged.dump").write_text("no dump")
    report = analyze(build, RECORDED / "dead", RECORDED / "missing", tmp_path)
    assert (len(report["jobs"]), len(report["skipped"])) == (2, 1)
    expect_to_fit_the_schema(report)


def test_unknown_fits(launch):
    report = report_of(launch("late_rank", culprit=1, env_of={1: {"LD_PRELOAD": ""}}).start())
    assert (report["verdict"], type(report["lacking"])) == ("unknown", str)


def test_differences_fit(launch):
    job = launch("stopped_network", culprit=0, env_of={1: {"NCCL_ALGO": "Tree"}}).start()
    assert report_of(job)["differences"]


def test_a_skipped_call_fits(launch):
    assert report_of(launch("broadcast_left_out", culprit=1).start())["skipped_call"]


def test_a_culprit_with_no_record_fits(launch):
    [culprit] = report_of(launch("init", culprit=1).start())["culprit_details"]
    assert (culprit["rank"], culprit["state"], culprit["host"]) == (1, "no-record", None)


def test_a_culprit_has_its_host_and_its_gpus_uuid(launch):
    job = launch("different_operation", 2, culprit=1).start()
    culprits = report_of(job)["culprit_details"]
    assert [(each["host"], each["pid"], each["gpu"]) for each in culprits] == [
        (socket.gethostname(), rank.process.pid, number) for number, rank in enumerate(job.ranks)
    ]
    uuids = {each["gpu_uuid"] for each in culprits}
    assert len(uuids) == 2
    assert all(re.fullmatch(r"GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", uuid) for uuid in uuids)


def test_a_later_member_is_allowed_anywhere_but_fails_these_tests(build):
    report = analyze(build, RECORDED / "mismatch")
    for index, _ in enumerate(objects_in(report)):
        later = copy.deepcopy(report)
        list(objects_in(later))[index]["novelty"] = 1
        assert violations(later, SCHEMA) == []
        assert violations(later, closed(SCHEMA))


def test_a_report_without_one_of_its_members_does_not_fit(build):
    report = analyze(build, RECORDED / "missing")
    for name in report:
        assert violations({key: value for key, value in report.items() if key != name}, SCHEMA), name


def test_every_member_is_described():
    for schema in objects_in(SCHEMA):
        for name, member in schema.get("properties", {}).items():
            assert member.get("description"), name
