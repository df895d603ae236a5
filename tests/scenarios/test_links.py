"""`transport` is narrowed down from the steps that the simulated NCCL tells its profiler plugin of."""

import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from scenarios.checks import expect_healthy_end, expect_one_warning_per_rank, expect_verdict
from scenarios.harness import SANITIZER, clean_environment
from scenarios.schema import expect_to_fit_the_schema

NETWORK = {"SIM_NETWORK": "1"}
CUT = {**NETWORK, "JOB_CUTS": "1>2"}
HOST = socket.gethostname()


def hang(launch, name="links_of_a_ring", **options):
    """The job and its report, which is the same live, while it hangs, and once it is killed."""
    job = launch(name, 4, **options).start()
    assert job.wait_for_reports() == ["transport"]
    job.wait_until(lambda: "  next " in job.live_text(), "the whole report")
    report = job.analyze()
    expect_to_fit_the_schema(report)
    assert f"hangtrace: transport: {report['summary'].split(';')[0]};" in job.live_text()
    job.kill()
    expect_verdict(job, "transport", report["culprits"])
    assert job.reports() == ["transport"]
    assert [rank.warnings() for rank in job.ranks] == [[]] * 4
    return job, report


def hops(report):
    return [(link["from"]["rank"], link["to"]["rank"]) for link in report["links"]]


@pytest.mark.parametrize("name", ["links_of_a_ring", "links_of_an_all_to_all"])
@pytest.mark.parametrize("nonblocking", ["", "1"])
def test_a_broken_hop_names_both_ends_and_no_starved_link(launch, name, nonblocking):
    job, report = hang(launch, name, env={**CUT, "JOB_NONBLOCKING": nonblocking})
    assert (report["culprits"], hops(report), report["undecided"]) == ([1, 2], [(1, 2)], True)
    assert report["summary"].startswith("data from rank 1 does not reach rank 2; ")
    loss = "4 steps" if name == "links_of_a_ring" else "1 step"
    assert f"rank 1 ({HOST}) to rank 2 ({HOST}), channel 0: {loss} sent and not received" in job.live_text()


def test_the_ends_of_a_hop_go_by_their_ranks_in_the_job(launch):
    _, report = hang(launch, "links_of_a_later_communicator", env={**NETWORK, "JOB_CUTS": "0>2"})
    assert hops(report) == [(3, 2)]


def test_a_rank_that_all_broken_hops_end_at_is_named_alone(launch):
    _, report = hang(launch, "links_of_an_all_to_all", env={**NETWORK, "JOB_CUTS": "0>2 2>1 3>2"})
    assert (report["culprits"], report["network"]["finding"], report["undecided"]) == ([2], "one-rank", False)
    assert report["summary"].startswith("3 broken links all end at rank 2; ")


@pytest.mark.parametrize("name", ["links_of_a_ring", "links_of_an_all_to_all"])
@pytest.mark.parametrize(("fault", "finding"), [("stop", "stopped"), ("exit", "exited")])
def test_a_proxy_that_does_not_run_is_named_and_not_its_links(launch, name, fault, finding):
    _, report = hang(launch, name, culprit=2, env={**NETWORK, "JOB_FAULT": fault})
    assert (report["culprits"], report["links"], report["network"]["finding"]) == (
        [2],
        [],
        f"proxy-{finding}",
    )
    assert report["summary"].startswith(f"NCCL's proxy thread on rank 2 has {finding}")


def test_a_proxy_that_has_finished_is_not_named_for_another_transports_operations(launch):
    _, report = hang(launch, "links_of_an_all_to_all", env={**CUT, "SIM_COLLNET": "1"})
    assert (report["culprits"], hops(report)) == ([1, 2], [(1, 2)])


def test_a_stall_inside_a_node_clears_the_network(launch):
    job, report = hang(launch, culprit=2, env={**NETWORK, "JOB_FAULT": "stall"})
    assert (report["culprits"], report["network"]["finding"]) == ([], "no-link")
    assert f"node {HOST} takes input and gives no output" in job.live_text()


def test_the_counts_outlive_a_kill_before_the_report(launch):
    job = launch("links_of_a_ring", 4, env={**CUT, "HANGTRACE_TIMEOUT": "12"}).start()
    job.wait_until(lambda: job.analyze(options=["--timeout", "4"])["links"], "counts that stand still")
    job.kill()
    assert job.reports() == []
    assert hops(job.analyze()) == [(1, 2)]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"env": {**CUT, "HANGTRACE_LINKS": "Off"}}, "HANGTRACE_LINKS is off"),
        ({"env": {**CUT, "NCCL_PROFILER_PLUGIN": "none"}}, "NCCL_PROFILER_PLUGIN is none"),
        ({"env": CUT, "env_of": {3: {"HANGTRACE_LINKS": "0"}}}, "HANGTRACE_LINKS is off"),
        ({"env": {**CUT, "SIM_NCCL_VERSION": "22602"}}, None),
    ],
    ids=["off", "none", "off on one rank", "old NCCL"],
)
def test_without_all_counts_nobody_is_named(launch, options, why):
    job, report = hang(launch, **options)
    assert (report["culprits"], report["links"], report["network"]["finding"]) == ([], [], "unseen")
    assert why in report["network"]["unseen_because"] if why else "  links" not in job.live_text()


@pytest.fixture(params=["variable", "file", "library path", "net plugin"])
def users_profiler(request, build, tmp_path):
    """The settings that give NCCL a plugin of the user's, in each of its four ways."""
    plugin = build.simulation / "libusers_profiler.so"
    (tmp_path / "nccl.conf").write_text(f"NCCL_DEBUG=WARN\nNCCL_PROFILER_PLUGIN={plugin}\n")
    (tmp_path / "libnccl-profiler.so").symlink_to(plugin)
    return {
        "variable": {"NCCL_PROFILER_PLUGIN": str(plugin)},
        "file": {"NCCL_CONF_FILE": str(tmp_path / "nccl.conf")},
        "library path": {"LD_LIBRARY_PATH": f"{build.simulation}:{tmp_path}"},
        "net plugin": {"NCCL_NET_PLUGIN": str(plugin)},
    }[request.param]


def test_a_users_profiler_gets_the_same_events_as_without_the_library(launch, users_profiler):
    traced, plain = (
        launch("links_of_a_ring", env={**NETWORK, **users_profiler}, preload=preload).start().finish()
        for preload in (True, False)
    )
    assert traced.stdouts() == plain.stdouts()
    assert all("profiler: 24 stops" in output for output in traced.stdouts())
    expect_healthy_end(traced)


def test_the_report_says_that_a_users_profiler_hides_the_links(launch, users_profiler):
    job, report = hang(launch, env={**CUT, **users_profiler})
    assert report["culprits"] == []
    assert "links      are not seen: another profiler plugin" in job.live_text()


@pytest.mark.skipif(bool(SANITIZER), reason="not under a sanitizer: the inspector may lack its runtime")
def test_the_doctor_says_so_too(build, users_profiler):
    advice = build.hangtrace("doctor", env=users_profiler).stdout
    assert re.search(r"warning +links +\S*profiler\.so has NCCL's one slot", advice)


def test_the_job_itself_never_hears_of_the_plugin(build, launch):
    script = (
        "import ctypes, os, sys; nccl, libc = ctypes.CDLL('libnccl.so.2'), ctypes.CDLL(None)\n"
        "assert nccl.ncclCommInitAll(ctypes.byref(ctypes.c_void_p()), 1, None) == 0\n"
        "assert libc.getenv(b'NCCL_PROFILER_PLUGIN') == 0 and not hasattr(libc, 'ncclProfiler_v4')\n"
        "os.system('env')"
    )
    job = launch("", 1, command=[build.job_command("through_ctypes.py")[0], "-c", script]).finish()
    assert "HANGTRACE_DIR" in job.stdouts()[0]
    assert "NCCL_PROFILER_PLUGIN" not in job.stdouts()[0]


def test_an_nccl_that_is_linked_statically_gets_one_warning(launch):
    job = launch("links_of_a_later_communicator", program="static_job", env=NETWORK).start().finish()
    expect_one_warning_per_rank(job, "linked in statically")


def test_jobs_ends_with_what_was_blamed_more_than_once(build, launch, tmp_path):
    folder = {"HANGTRACE_DIR": str(tmp_path / "all")}
    hang(launch, env={**CUT, **folder})
    assert "more than one job" not in build.hangtrace("jobs", tmp_path / "all").stdout
    for name, culprit in [
        ("links_of_a_ring", None),
        ("late_rank", 0),
        *[("stalled_stream", n) for n in (1, 1, 2)],
    ]:
        job = launch(name, culprit=culprit, env={**(CUT if culprit is None else {}), **folder}).start()
        job.wait_for_reports()
        job.kill()
    listed = json.loads(build.hangtrace("jobs", "--json", tmp_path / "all").stdout)
    ids = [job["job"] for job in listed["jobs"]]
    node, gpu, link = listed["repeat_offenders"]
    assert node == {"kind": "node", "name": HOST, "jobs": ids[:2] + ids[3:]}
    assert (gpu["kind"], gpu["jobs"]) == ("gpu", ids[3:5])
    assert link == {"kind": "link", "name": f"{HOST} - {HOST}", "jobs": ids[:2]}
    last_line = build.hangtrace("jobs", tmp_path / "all").stdout.splitlines()[-1]
    assert last_line.split() == ["link", HOST, "-", HOST, "2", ids[1]]


@pytest.mark.parametrize(("cuts", "drained"), [("1>2", []), ("1>2 3>2", [f"nodename={HOST}"])])
def test_the_manuals_hook_drains_no_end_of_a_lone_link(launch, tmp_path, cuts, drained):
    _, report = hang(launch, "links_of_an_all_to_all", env={**NETWORK, "JOB_CUTS": cuts})
    manual = (Path(__file__).parents[2] / "docs/cluster.md").read_text()
    (tmp_path / "scontrol").symlink_to("/bin/echo")
    done = subprocess.run(
        ["sh", "-c", re.search(r"#!/bin/sh\n# Drains.*?(?=```)", manual, re.DOTALL).group()],
        input=json.dumps(report),
        env={**clean_environment(), "PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert (re.findall(r"nodename=\S+", done.stdout), done.stderr) == (drained, "")
