"""Ranks that meet in a real Redis, and what they do when it fails them."""

import contextlib
import signal
import socketserver
import threading
import time

import pytest

from scenarios.checks import (
    expect_live_culprits,
    expect_one_warning_per_rank,
    expect_verdict,
    let_timeouts_pass,
)
from scenarios.store import Store

PASSWORD = "s3cr@t/pass:word"
ESCAPED = "s3cr%40t%2Fpass%3Aword"


def in_store(url: str, tmp_path, ranks: int = 3) -> dict:
    """Launch options for ranks that share the store, and neither a folder nor a node."""
    env_of = {rank: {"HANGTRACE_DIR": str(tmp_path / "nodes" / str(rank))} for rank in range(ranks)}
    return {"env": {"HANGTRACE_STORE": url}, "env_of": env_of, "apart": True}


def expect_in(job, where, verdict: str, culprits: list[int]) -> dict:
    report = job.analyze(where)
    assert (report["verdict"], report["culprits"], report["ranks_heard"]) == (verdict, culprits, job.size)
    return report


@pytest.mark.parametrize(
    ("name", "verdict", "culprits"),
    [
        ("late_rank", "missing", [1]),
        ("different_operation", "mismatch", [1]),
        ("stalled_stream", "device-stall", [1]),
        ("stopped_network", "transport", []),
    ],
)
def test_the_verdict_is_the_same_live_in_the_store_and_in_the_folders(
    launch, store, tmp_path, name, verdict, culprits
):
    job = launch(name, culprit=1, **in_store(store.url, tmp_path)).start()
    assert job.wait_for_reports() == [verdict]
    let_timeouts_pass(1.5)
    job.kill()
    job.remove_live_files()
    assert job.reports() == [verdict]
    assert [rank.warnings() for rank in job.ranks] == [[]] * 3
    for where in (store.url, tmp_path / "nodes"):
        report = expect_in(job, where, verdict, culprits)
        assert (
            report["operation"]["call_site"]
            if verdict != "mismatch"
            else report["mismatch"]["sides"][1]["operation"]
        )


def test_a_job_that_ends_well_is_healthy_and_all_its_keys_expire(launch, store, tmp_path):
    job = launch("late_rank", culprit=1, **in_store(store.url + "/3", tmp_path)).start()
    for episode in (1, 2):
        job.wait_for_reports(2 * episode - 1)
        job.release("load_batch", 1)
        job.wait_for_reports(2 * episode)
        job.release("end_of_step")
    assert expect_in(job.finish(), store.url + "/3", "healthy", [])["ended"]
    assert store.command("KEYS", "*") == []
    keys = store.command("-n", "3", "KEYS", "*")
    assert {key.split(":")[2] for key in keys} == {"state", "detail", "notice", "claim"}
    for key in keys:
        assert key.startswith("hangtrace:")
        assert 0 < int(store.command("-n", "3", "TTL", key)[0]) <= 24 * 3600
    assert [file for rank in job.ranks for file in rank.live_files()] == []


def test_two_jobs_in_one_store_do_not_mix(launch, store, tmp_path):
    jobs = [
        launch("late_rank", culprit=culprit, **in_store(store.url, tmp_path)).start() for culprit in (1, 2)
    ]
    for culprit, job in enumerate(jobs, 1):
        assert job.wait_for_reports() == ["missing"]
        expect_live_culprits(job, [culprit])
    listed = jobs[0].analyze(store.url)["jobs"]
    assert [(job["culprits"], job["ranks_heard"]) for job in listed] == [([1], 3), ([2], 3)]


def test_ranks_whose_first_communicators_differ_find_each_other(story, store, tmp_path):
    steps = ["sum sync", "sum sync", "wait:never"]
    job = story(
        *steps,
        first="solo wait:alone join:world sum sync wait:start ",
        start=False,
        **in_store(store.url, tmp_path),
    )
    job.wait_until(lambda: len(store.command("KEYS", "hangtrace:*:state")) == 3, "a home for each rank")
    job.release("alone")
    job.wait_at("start")
    # The links between homes are lost too.
    store.command("FLUSHALL")
    assert job.start().wait_for_verdicts() == ["missing"]
    expect_live_culprits(job, [2])
    expect_in(job, store.url, "missing", [2])
    job.wait_until(lambda: store.command("SCARD", *store.command("KEYS", "*:homes")) == ["3"], "new links")


@pytest.mark.parametrize("user", ["", "tracer"])
def test_a_password_is_used_and_shown_nowhere(launch, store, tmp_path, user):
    store.command("ACL", "SETUSER", "tracer", "on", f">{PASSWORD}", "~hangtrace:*", "+@read", "+@write")
    store.require("another" if user else PASSWORD)
    url = store.url.replace("//", f"//{user}:{ESCAPED}@")
    job = launch("late_rank", culprit=1, **in_store(url, tmp_path)).start()
    assert job.wait_for_reports() == ["missing"]
    expect_in(job, url, "missing", [1])
    text = job.build.hangtrace("analyze", url)
    # The command line is there for all to see, so the variable may supply the password.
    assert job.build.hangtrace("analyze", store.url, env={"HANGTRACE_STORE": url}).returncode == 1
    files = [
        *(tmp_path / "nodes").glob("*/*.dump"),
        *(tmp_path / "nodes").glob("*/*.hang"),
        *job.ranks[0].live_files(),
    ]
    assert len(files) == 7
    for shown in [
        job.live_text(),
        text.stdout + text.stderr,
        *(file.read_bytes().decode("latin-1") for file in files),
    ]:
        assert "s3cr" not in shown
    assert store.url in job.live_text()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HANGTRACE_STORE", "redis://:s3cret@HOST:PORT"),
        ("HANGTRACE_STORE", "rediss://:s3cret@127.0.0.1:1"),
        ("HANGTRACE_STORE", "redis://user:s3cret"),
        ("HANGTRACE_STOR", "redis://:s3cret@127.0.0.1:1"),
        ("HANGTRACE_TIMEOUT", "redis://:s3cret@127.0.0.1:1"),
    ],
)
def test_a_misplaced_password_is_not_shown(launch, build, name, value):
    job = launch("tour", 2, env={name: value}).start().finish()
    expect_one_warning_per_rank(job, name)
    assert "s3cret" not in job.transcript()
    if "127.0.0.1:1" not in value or value.startswith("rediss"):
        done = build.hangtrace("analyze", value)
        assert done.returncode == 2
        assert "s3cret" not in done.stderr
    assert "s3cret" not in build.hangtrace("analyze", "--json", "--no-such=" + value + "@").stderr


def test_a_refused_password_is_not_shown_even_if_the_server_quotes_it(launch, tmp_path):
    with contextlib.closing(Store(tmp_path)) as store:
        store.start("--rename-command", "AUTH", "")
        url = store.url.replace("//", "//:s3cret@")
        job = launch("tour", 2, env={"HANGTRACE_STORE": url}).start().finish()
        done = job.build.hangtrace("analyze", url)
    expect_one_warning_per_rank(job, "password")
    assert (done.returncode, "password" in done.stderr) == (2, True)
    assert "s3cret" not in job.transcript() + done.stderr


FAULTS = {
    "down": (lambda store: store.close(), lambda store: store.start()),
    "down, then back with old heartbeats": (
        lambda store: (store.command("SAVE"), store.close()),
        lambda store: store.start(),
    ),
    "frozen": (lambda store: store.send(signal.SIGSTOP), lambda store: store.send(signal.SIGCONT)),
    "full": (
        lambda store: store.command("CONFIG", "SET", "maxmemory", "1"),
        lambda store: store.command("CONFIG", "SET", "maxmemory", "0"),
    ),
}
faults = pytest.mark.parametrize(("strike", "mend"), FAULTS.values(), ids=FAULTS)


@faults
def test_a_hang_during_an_outage_is_reported_once_the_store_is_back(launch, store, tmp_path, strike, mend):
    job = launch("late_rank", 4, culprit=2, **in_store(store.url, tmp_path, 4))
    job.wait_at("start")
    let_timeouts_pass(0.5)
    strike(store)
    job.start().wait_until(lambda: job.reports().count("stuck") >= 3, "a line from each stuck rank")
    job.wait_until(lambda: job.analyze(tmp_path / "nodes")["culprits"] == [2], "the verdict from the folders")
    job.wait_until(lambda: job.analyze(tmp_path / "nodes")["culprit_details"][0]["threads"], "its stacks")
    assert job.verdicts() == []
    mend(store)
    job.wait_for_verdicts()
    let_timeouts_pass(1.5)
    assert job.verdicts() == ["missing"]
    expect_live_culprits(job, [2])
    expect_one_warning_per_rank(job, f":{store.port}")


@faults
def test_an_outage_neither_delays_a_healthy_job_nor_raises_an_alarm(launch, store, tmp_path, strike, mend):
    job = launch("idle", **in_store(store.url, tmp_path)).start()
    job.wait_at("request")
    strike(store)
    job.wait_until(lambda: all(rank.warnings() for rank in job.ranks), "a warning from every rank")
    let_timeouts_pass(1)
    began = time.monotonic()
    job.release("request")
    job.finish()
    assert time.monotonic() - began < 1.9  # the bound on an exit is 2 s
    assert job.verdicts() == []
    expect_one_warning_per_rank(job, f":{store.port}")
    assert expect_in(job, tmp_path / "nodes", "healthy", [])["ended"]


def test_a_slow_store_delays_the_report_but_does_not_change_it(launch, store, tmp_path):
    with store.slowed(seconds=0.15) as url:
        job = launch("late_rank", 4, culprit=2, **in_store(url, tmp_path, 4))
        job.wait_at("start")
        assert job.start().wait_for_verdicts() == ["missing"]
        expect_live_culprits(job, [2])
        job.kill()


def test_retries_are_bounded_when_something_else_answers(launch):
    connections = []

    class WebServer(socketserver.BaseRequestHandler):
        def handle(self):
            connections.append(time.monotonic())
            self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), WebServer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        job = launch(
            "idle", 1, env={"HANGTRACE_STORE": f"redis://127.0.0.1:{server.server_address[1]}"}
        ).start()
        let_timeouts_pass(2)
        job.release("request")
        job.finish()
        server.shutdown()
    expect_one_warning_per_rank(job, "HANGTRACE_STORE")
    expect_verdict(job, "healthy", [])
    assert 2 < len(connections) < 5 + 16 * (connections[-1] - connections[0])


def test_a_stalled_folder_does_not_keep_the_report_from_the_store(launch, build, store, tmp_path):
    (tmp_path / "dumps.stalled").touch()
    env = {"HANGTRACE_STORE": store.url, "HANGTRACE_DIR": str(tmp_path / "dumps")}
    job = launch("late_rank", culprit=1, env={**env, "LD_PRELOAD": f"{build.shim}:{build.staller}"}).start()
    assert job.wait_for_reports() == ["missing"]
    expect_in(job, store.url, "missing", [1])
    assert not job.dumps.exists()


def test_analyze_says_why_a_store_is_unreadable(build, store):
    empty = build.hangtrace("analyze", store.url)
    store.close()
    down = build.hangtrace("analyze", store.url)
    for done, cause in [(empty, "no dumps"), (down, "refused")]:
        assert (done.returncode, done.stdout) == (2, "")
        assert store.url in done.stderr
        assert cause in done.stderr
