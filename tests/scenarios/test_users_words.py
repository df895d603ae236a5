"""A report has the user's line, group, step and exception, and weighs the rest of the job."""

import json
import re

import pytest

from scenarios.harness import JOBS_FOLDER


@pytest.fixture
def train(launch):
    def hang(loop, fault, ranks, culprits, verdict):
        env = {"LOOP": loop, "FAULT": fault, "CULPRIT": ",".join(map(str, culprits))}
        job = launch("training.py", ranks, env=env)
        job.ranks[culprits[0]].may_fail = fault == "raises_and_leaves"
        job.start()
        assert job.wait_for_reports()[0] == verdict
        job.wait_until(lambda: "  next " in job.live_text(), "the whole report")
        return job

    return hang


def place(line, function):
    lines = [each.strip() for each in (JOBS_FOLDER / "training.py").read_text().splitlines()]
    start = next(index for index, each in enumerate(lines) if each.startswith(f"def {function}("))
    number = next(index for index in range(start, len(lines)) if lines[index].startswith(line)) + 1
    return f"training.py:{number} in {function}"


def verb(job, *arguments):
    return job.build.hangtrace(*arguments, job.dumps).stdout


def test_a_gradient_collective_has_the_line_of_backward_and_the_name_of_its_group(train):
    job = train("sharded", "late_for_backward", 4, [3], "missing")
    report = job.analyze()
    assert report["culprits"] == [3]
    assert report["culprit_details"][0]["variables"] == {"step": 3}
    text = job.live_text()
    assert f"{place('engine(', 'learn')} (FSDP's unshard, in backward)" in text
    assert 'group "mesh_shards" (ranks 1, 3)' in text
    assert "step=3, where ranks 0, 2 have step=4" in text

    shown = json.loads(verb(job, "show", "--json", "--rank", "1", "--comm", "mesh_shards"))
    assert {each["communicator_name"] for each in shown["history"]} == {"mesh_shards"}
    assert shown["history"][-1]["call_site"] == place("engine(", "learn")
    assert "step=3" in verb(job, "show")
    assert "mesh_shards" in verb(job, "top", "--once")
    assert "mesh_shards" in [each["name"] for each in json.loads(verb(job, "top", "--json"))["communicators"]]
    page = verb(job, "export", "--format", "html", "-o", "-")
    assert "mesh_shards" in page
    assert "step=3" in page


def test_generated_code_is_passed_over_and_a_group_with_no_name_says_where_it_was_made(train):
    text = train("sharded", "late_for_forward", 4, [3], "missing").live_text()
    assert re.search(r"communicator \w{4} \(ranks 2-3\), called at training.py:\d+ in sharded\n", text)
    assert re.search(rf"communicator \w{{4}} at {place('tensors =', 'sharded')} \(new_group\)", text)


def test_under_a_trainer_the_report_says_what_the_library_was_doing(train):
    operation = train("under_a_trainer", "", 2, [1], "missing").analyze()["operation"]
    assert operation["call_site"] == place("load_batch() if", "under_a_trainer")
    assert operation["library"] == "barrier, in save of trainers"


@pytest.mark.parametrize("culprit", [1, 3])
def test_parallel_groups_break_a_tie_and_the_whole_run_is_given(train, culprit):
    job = train("sharded", "skips_backward", 4, [culprit], "mismatch")
    headline = f"rank {culprit} left out 4 calls that rank {4 - culprit} made, at {place('engine(', 'learn')}"
    assert headline in job.live_text()
    assert "also" not in job.live_text()
    assert re.search(rf"hangtrace diff .* {culprit}\n", job.live_text())
    job.kill()
    report = job.analyze()
    assert (report["verdict"], report["culprits"]) == ("mismatch", [culprit])
    assert (report["skipped_call"]["calls"], report["skipped_call"]["operation"]["position"]) == (4, 21)


def test_a_tie_that_parallel_groups_share_names_both(train):
    assert train("sharded", "skips_backward", 4, [2, 3], "mismatch").analyze()["culprits"] in ([0, 2], [1, 3])


@pytest.mark.parametrize(("ranks", "culprits"), [(3, [1]), (2, [0]), (3, [1, 2])])
def test_a_barrier_in_finally_does_not_hide_the_exception(train, ranks, culprits):
    job = train("plain", "raises", ranks, culprits, "mismatch")
    raised = place("raise Out", "allocate")
    assert f"mismatch: rank {culprits[0]} raised OutOfMemoryError at {raised}, and " in job.live_text()
    job.kill()
    report = job.analyze()
    assert (report["culprits"], report["odd_one_out"]) == (culprits, culprits[0])
    assert report["culprit_details"][0]["exception"] == {"type": "OutOfMemoryError", "raised_at": raised}
    assert not any(b"a secret" in file.read_bytes() for file in job.dumps.iterdir())


def test_the_exception_of_a_rank_that_has_exited_is_known(train):
    job = train("plain", "raises_and_leaves", 3, [1], "missing")
    job.wait_until(lambda: job.analyze()["culprit_details"][0]["state"] == "exited", "the exit")
    assert job.analyze()["summary"].startswith("rank 1 raised OutOfMemoryError at training.py:")


def test_an_extra_call_with_equal_arguments_is_the_fault_of_the_rank_that_made_it(train):
    job = train("plain", "extra_metric", 3, [0], "mismatch")
    assert "rank 0 made a call that ranks 1-2 did not, at training.py:" in job.live_text()
    job.kill()
    report = job.analyze()
    assert (report["verdict"], report["culprits"], report["skipped_call"]) == ("mismatch", [0], None)
    assert report["extra_call"]["operation"]["call_site"] == place("all_reduce(", "report_metric")
    assert job.reports() == ["mismatch"]


def test_one_collective_from_different_lines_is_no_extra_call(train):
    report = train("plain", "a_line_for_each_rank", 3, [1, 2], "missing").analyze()
    assert (report["culprits"], report["extra_call"], report["skipped_call"]) == ([1, 2], None, None)


def test_two_threads_that_race_have_left_nothing_out(train):
    job = train("racing", "", 3, [2], "mismatch")
    report = job.analyze()
    assert (report["culprits"], report["skipped_call"], report["extra_call"]) == ([2], None, None)
    assert report["mismatch"]["shared_by_threads"]
    assert "two threads of rank 2 share the communicator" in job.live_text()


def test_a_deadlock_leads_with_the_odd_one_out(train):
    job = train("experts", "skips_the_exchange", 3, [1], "deadlock")
    report = job.analyze()
    assert (report["culprits"], report["odd_one_out"]) == ([0, 1, 2], 1)
    text = job.live_text()
    assert "deadlock: rank 1 is the odd one out" in text
    assert re.search(r"cycle +rank 1 waits", text)
    assert 'group "experts"' in text
    assert "hangtrace show --rank 1 " in text


def test_an_all_to_all_is_one_row(train):
    text = train("experts", "late_for_the_exchange", 4, [1], "missing").live_text()
    assert text.count("all-to-all") == 1
    assert len(re.findall(r"(Send|Recv) #", text.split("\n", 1)[1])) == 1
