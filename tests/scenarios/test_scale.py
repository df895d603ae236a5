"""Jobs of thousands of ranks, and their dumps as they come back from many nodes."""

import shutil
import subprocess

import pytest

from scenarios.synthetic import finding, report_of, synth

FAULTS = ["missing", "dead", "unresponsive", "device-stall", "mismatch", "discord", "deadlock", "transport"]
FAULTS += ["unmarked", "outage", "no-show", "teardown", "none"]
SCREEN_LINES = 24


@pytest.fixture
def dumps(tmp_path):
    yield tmp_path / "dumps"
    shutil.rmtree(tmp_path / "dumps")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_among_2048_ranks_is_found_and_fits_a_screen(build, dumps, fault):
    planted = synth(build, 2048, dumps, fault)
    report = report_of(build, dumps)
    assert finding(report) == planted
    assert (report["ranks_expected"], report["skipped"], len(report["jobs"])) == (2048, [], 1)
    lines = build.hangtrace("analyze", dumps).stdout.splitlines()
    assert lines[0].startswith(f"hangtrace: {planted.verdict}:")
    assert len(lines) <= SCREEN_LINES
    assert sum(map(len, lines)) <= SCREEN_LINES * 100


@pytest.mark.parametrize("ranks", [2, 7, 1000])
def test_the_last_line_of_synth_is_the_culprit_and_its_stack_is_shown(build, dumps, ranks):
    done = subprocess.run(
        [build.folder / "tools/synth", str(ranks), dumps], capture_output=True, text=True, check=True
    )
    report = report_of(build, dumps)
    assert report["culprits"] == [int(done.stdout.splitlines()[-1])], done.stdout
    assert "loader.py:88" in report["culprit_details"][0]["threads"][0]
    assert "train.py" in report["operation"]["call_site"]


def test_one_odd_setting_is_found_among_many_ranks(build, dumps):
    synth(build, 1024, dumps, "transport")
    [difference] = report_of(build, dumps)["differences"]
    assert difference["name"] == "NCCL_IB_DISABLE"
    assert [len(value["ranks"]) for value in difference["values"]] == [1, 1023]


def test_the_stacks_of_a_large_job_cover_every_rank(build, dumps):
    [culprit] = synth(build, 1024, dumps).culprits
    text = build.hangtrace("analyze", "--stacks", dumps).stdout
    assert f"\nrank {culprit}, thread python: blocked in read()" in text
    assert "\nranks 0-1023, thread NCCL Service" in text


def test_dumps_gathered_into_nested_folders_give_the_same_report(build, dumps):
    flat, nested = dumps / "flat", dumps / "nested"
    synth(build, 512, flat)
    for number, file in enumerate(sorted(flat.iterdir())):
        node = file.name.split("-")[0]
        places = [nested / f"rack {node[-1]}" / node / "tmp" / "dumps"]
        if number % 3 == 0:
            places.append(nested / "second copy" / node)
        for place in places:
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, place)
    expected = report_of(build, flat)
    assert expected["ranks_heard"] == 512
    assert report_of(build, nested) == expected
    assert report_of(build, nested, flat, *nested.iterdir()) == expected


@pytest.mark.parametrize("damaged", ["a", "z"])
def test_a_copy_that_was_cut_short_does_not_hide_the_whole_one(build, dumps, damaged):
    planted = synth(build, 16, dumps / "m")
    shutil.copytree(dumps / "m", dumps / damaged)
    for file in (dumps / damaged).iterdir():
        file.write_bytes(file.read_bytes()[:-100])
    report = report_of(build, dumps)
    assert (finding(report), report["ranks_heard"], len(report["skipped"])) == (planted, 16, 4)
    assert "loader.py:88" in report["culprit_details"][0]["threads"][0]


def test_a_link_to_a_folder_is_named_and_not_followed(build, dumps):
    synth(build, 4, dumps)
    (dumps / "loop").symlink_to(dumps)
    [skipped] = report_of(build, dumps)["skipped"]
    assert skipped.startswith(f"{dumps / 'loop'}: a link")
    assert report_of(build, dumps / "loop")["ranks_heard"] == 4
