"""Deaths, launchers and exchanges that lag, on two nodes that meet in a shared folder or in a store."""

import json
import os
import threading
import time
from pathlib import Path
from signal import SIGABRT, SIGCONT, SIGKILL, SIGSEGV, SIGSTOP, SIGTERM

import pytest

from scenarios.checks import expect_live_culprits
from scenarios.nodes import blame, strike, why_not

pytestmark = pytest.mark.skipif(bool(why_not()), reason=why_not())

OLD_DUMP = next((Path(__file__).parents[1] / "recorded/healthy").glob("*.dump"))
only_in_a_folder = pytest.mark.parametrize("nodes", ["folder"], indirect=True)


@pytest.mark.parametrize("timeout", [4, 60])
def test_a_rank_that_aborts_because_of_a_death_elsewhere_is_not_blamed(nodes, timeout):
    job = nodes.start("full_speed", 4, timeout)
    time.sleep(0.5)
    strike(job, SIGKILL, 3)
    killed = time.monotonic()
    time.sleep(2)
    strike(job, SIGABRT, 1)
    assert job.wait_for_verdicts() == ["dead"]
    assert time.monotonic() - killed < 10
    time.sleep(6)
    expect_live_culprits(job, [3])
    assert [blame(call) for call in nodes.hook_calls()] == [("dead", [3])]
    assert blame(nodes.from_a_login_node(job)) == ("dead", [3])


def test_the_order_of_deaths_comes_from_what_the_ranks_had_done(nodes):
    """The second node goes all at once, so nobody hears of that. Its clock would make it the last."""
    job = nodes.start("full_speed", 4, 60)
    time.sleep(0.5)
    strike(job, SIGSTOP, 2, 3)
    strike(job, SIGKILL, 2, 3)
    time.sleep(2)
    strike(job, SIGKILL, 1)
    time.sleep(1)
    job.kill()
    gathered = nodes.cluster.gather_live_files(job.folder / "live")
    done = job.build.hangtrace(
        "analyze", "--json", nodes.where, gathered, launcher=nodes.cluster.switch.enter
    )
    assert blame(json.loads(done.stdout)) == ("dead", [2, 3])


@pytest.mark.parametrize("delay", [1, 12])
def test_a_crash_is_named_after_the_launcher_has_ended_the_rest(nodes, delay):
    job = nodes.start("full_speed", 4, 60)
    time.sleep(0.5)
    strike(job, SIGSEGV, 3)
    time.sleep(delay)
    strike(job, SIGTERM, 0, 1, 2)
    job.wait_for_exits()
    assert blame(nodes.from_a_login_node(job)) == ("dead", [3])


@pytest.mark.parametrize(("culprit", "rest"), [(5, (4, 6, 7)), (4, (5, 6, 7)), (0, (1, 2, 3))])
@pytest.mark.parametrize("timeout", [4, 60])
def test_a_node_that_its_launcher_ends_is_not_unresponsive(nodes, culprit, rest, timeout):
    job = nodes.start("full_speed", 8, timeout)
    time.sleep(0.5)
    strike(job, SIGSEGV, culprit)
    killed = time.monotonic()
    time.sleep(0.1)
    strike(job, SIGTERM, *rest)
    assert job.wait_for_verdicts() == ["dead"]
    assert time.monotonic() - killed < 10
    time.sleep(6 if timeout == 4 else 0.5)
    assert job.verdicts() == ["dead"]
    assert [blame(call) for call in nodes.hook_calls()] == [("dead", [culprit])]
    assert blame(nodes.from_a_login_node(job)) == ("dead", [culprit])


def test_a_death_that_comes_to_light_later_corrects_the_report(nodes):
    """Rank 2 is the only witness, and is frozen until the node has been called silent."""
    job = nodes.start("full_speed", 4, 2)
    time.sleep(0.5)
    strike(job, SIGSTOP, 2)
    strike(job, SIGSEGV, 3)
    assert job.wait_for_verdicts() == ["unresponsive"]
    strike(job, SIGCONT, 2)
    assert job.wait_for_verdicts(2) == ["unresponsive", "dead"]
    job.wait_until(lambda: len(nodes.hook_calls()) == 2, "the hook")
    first, correction = nodes.hook_calls()
    assert blame(correction) == ("dead", [3])
    # If rank 3 had done its part of the first operation, that wait ends, and the death is news of its own.
    if first["operation"]["position"] == correction["operation"]["position"]:
        assert "corrects   a report of unresponsive, naming ranks 2-3" in job.live_text()
        assert blame(correction["corrects"]) == ("unresponsive", [2, 3])


def test_the_report_comes_although_a_pass_takes_over_half_the_timeout(nodes):
    timeout = 2 if nodes.in_store else 6
    nodes.shared.with_suffix(".slow").write_text(str(0.55 * timeout))
    done = threading.Event()

    def hold_up_the_store():
        while nodes.in_store and not done.is_set():
            # A pass is four round trips: to connect, two to list, and one to read.
            nodes.cluster.store.command("DEBUG", "SLEEP", str(0.55 * timeout / 4))

    holder = threading.Thread(target=hold_up_the_store)
    holder.start()
    try:
        job = nodes.start("late_rank", 4, timeout, culprit=3, patience=120)
        assert job.wait_for_verdicts() == ["missing"]
    finally:
        done.set()
        holder.join()
    expect_live_culprits(job, [3])


@only_in_a_folder
@pytest.mark.parametrize("name", ["late_rank", "full_speed"])
def test_nobody_is_blamed_for_a_folder_that_caches(nodes, name):
    nodes.shared.with_suffix(".cached").write_text("60")
    job = nodes.start(name, 4, 1, culprit=3 if name == "late_rank" else None)
    time.sleep(8)
    assert set(job.verdicts()) <= {"unknown", "missing"}
    assert all(call["culprits"] in ([], [3]) for call in nodes.hook_calls())
    assert blame(nodes.from_a_login_node(job)) == (
        ("missing", [3]) if name == "late_rank" else ("healthy", [])
    )


@only_in_a_folder
def test_a_shorter_cache_only_delays_the_report(nodes):
    nodes.shared.with_suffix(".cached").write_text("3")
    job = nodes.start("late_rank", 4, 2, culprit=3)
    job.wait_until(lambda: "missing" in job.verdicts(), "the report")
    time.sleep(4)
    assert set(job.verdicts()) <= {"unknown", "missing"}
    assert [call["culprits"] for call in nodes.hook_calls() if call["culprits"]] == [[3]]


def test_heartbeats_that_are_five_timeouts_old_are_not_health(nodes):
    job = nodes.start("full_speed", 4, 1)
    assert blame(nodes.from_a_login_node(job)) == ("healthy", [])
    strike(job, SIGSTOP, 0, 1, 2, 3)
    time.sleep(5)
    report = nodes.from_a_login_node(job)
    assert blame(report) == ("unknown", [])
    assert report["summary"].startswith("no rank has been heard for 5")
    assert "killed or is frozen" in report["lacking"]


def test_a_new_job_opens_none_of_the_old_dumps(nodes):
    old_key = "hangtrace:00000000000000aa:state"
    # As the first release named them, and as this one does.
    names = [f"old{n // 8}-{n}-{n:016x}{'-00000000000000aa' * (n % 2)}.dump" for n in range(16384)]
    if nodes.in_store:
        nodes.cluster.store.command(
            "EVAL", "for n = 1, 16384 do redis.call('HSET', KEYS[1], n, n) end", "1", old_key
        )
    else:
        nodes.shared.mkdir()
        (nodes.shared / names[0]).write_bytes(OLD_DUMP.read_bytes())
        for name in names[1:]:
            os.link(nodes.shared / names[0], nodes.shared / name)
        nodes.shared.with_suffix(".opened").touch()
    began = time.monotonic()
    job = nodes.start("late_rank", 4, 2, culprit=3)
    assert job.wait_for_verdicts() == ["missing"]
    if nodes.in_store:
        [idle] = nodes.cluster.store.command("OBJECT", "IDLETIME", old_key)
        assert int(idle) >= time.monotonic() - began - 1.5
    else:
        opened = set(nodes.shared.with_suffix(".opened").read_text().split())
        assert any(name.endswith(".dump") for name in opened)
        assert opened.isdisjoint(names)
