"""With no exchange, ranks print a line each, and the job's log alone gives the verdict."""

import gzip
import json
import os
import re
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from scenarios.checks import let_timeouts_pass
from scenarios.harness import PATIENCE, Build, Job

LINE = re.compile(r"^hangtrace: (stuck|idle|resumed): .*\n", re.MULTILINE)
# From late_rank on the simulation. Every later release must read it.
RECORDED = Path(__file__).parent / "missing.log"


@pytest.fixture
def cut_off(launch, tmp_path) -> Callable[..., Job]:
    """Launches a job whose folder cannot be made."""
    (tmp_path / "file").touch()

    def spawn(*arguments, env=None, **options) -> Job:
        return launch(
            *arguments, env={"HANGTRACE_DIR": str(tmp_path / "file" / "x"), **(env or {})}, **options
        )

    return spawn


def wait_for_lines(job: Job, stuck: list[int], idle: list[int]) -> None:
    """An idle line may be from before "start", and a stuck line from then is about a slow set-up."""

    def printed() -> bool:
        return all(
            LINE.findall(job.ranks[rank].stderr_since_start())[-1:] == ["stuck"] for rank in stuck
        ) and all(LINE.findall(job.ranks[rank].stderr())[-1:] == ["idle"] for rank in idle)

    job.wait_until(printed, f"stuck lines from {stuck} and idle lines from {idle}")


def end_and_log(job: Job, ranks: list[int] | None = None) -> Path:
    """Leaves nothing of the job but the standard error of the given ranks, as `srun -l` has it."""
    job.kill()
    job.remove_live_files()
    log = job.folder / "job.log"
    with log.open("w") as out:
        for rank in range(len(job.ranks)) if ranks is None else ranks:
            out.writelines(f"{rank}: {line}" for line in job.ranks[rank].stderr().splitlines(keepends=True))
    return log


def verdict_of(report: dict) -> tuple[str, list[int]]:
    return report["verdict"], report["culprits"]


@pytest.mark.parametrize(
    ("name", "env", "idle", "verdict", "culprits"),
    [
        ("late_rank", {}, [1], "missing", [1]),
        ("late_for_the_first_operation", {}, [1], "missing", [1]),
        ("waiters_blocked_on_a_full_queue", {}, [1], "missing", [1]),
        ("relay_through_sends", {"JOB_RING": "4", "JOB_WAIT": "stream"}, [1], "missing", [1]),
        ("relay_through_communicators", {"JOB_RING": "4", "JOB_WAIT": "host"}, [1], "missing", [1]),
        ("replayed_all_reduce", {}, [1], "missing", [1]),
        ("different_operation", {}, [], "mismatch", [1]),
        ("stalled_stream", {}, [], "device-stall", [1]),
        ("stopped_network", {}, [], "transport", []),
    ],
)
def test_the_lines_alone_give_the_verdict(cut_off, name, env, idle, verdict, culprits):
    job = cut_off(name, 4, culprit=1, env=env).start()
    stuck = [rank for rank in range(4) if rank not in idle]
    wait_for_lines(job, stuck, idle)
    report = job.analyze(end_and_log(job))
    assert verdict_of(report) == (verdict, culprits), report["summary"]
    assert (report["ranks_heard"], report["skipped"]) == (4, [])


@pytest.mark.parametrize("name", ["relay_through_communicators", "relay_through_sends"])
def test_a_cycle_in_the_lines_is_a_deadlock(cut_off, name):
    job = cut_off(name, 4, env={"JOB_RING": "3", "JOB_WAIT": "host"}).start()
    wait_for_lines(job, [0, 1, 2], [])
    assert verdict_of(job.analyze(end_and_log(job))) == ("deadlock", [0, 1, 2])


@pytest.mark.parametrize(("fault", "verdict"), [("skip", "missing"), ("stall", "device-stall")])
def test_one_line_speaks_for_all_eight_gpus_of_a_process(cut_off, fault, verdict):
    job = cut_off("a_thread_per_rank", 1, ranks_each=8, culprit=5, env={"JOB_FAULT": fault}).start()
    wait_for_lines(job, [0], [])
    report = job.analyze(end_and_log(job))
    assert (verdict_of(report), report["ranks_heard"]) == ((verdict, [5]), 8)


def test_without_marks_the_late_rank_is_pointed_at_but_not_blamed(cut_off):
    job = cut_off("late_rank", culprit=1, env={"HANGTRACE_MARKS": "off"}).start()
    job.wait_at("load_batch", 1)
    wait_for_lines(job, [], [1])

    def calls_are_logged() -> bool:
        snapshot = job.folder / "so_far.log"
        snapshot.write_text("".join(rank.stderr() for rank in job.ranks))
        report = job.analyze(snapshot)
        return report["waiting"] == [0, 2]

    job.wait_until(calls_are_logged, "lines from the ranks that have called")
    log = end_and_log(job)
    assert verdict_of(job.analyze(log)) == ("unknown", [])
    assert "the wait ends at rank 1" in job.build.hangtrace("analyze", log).stdout


def test_the_report_has_the_culprits_gpu_and_the_call_site_and_says_what_it_cannot_see(cut_off):
    job = cut_off("through_ctypes.py", culprit=1).start()
    wait_for_lines(job, [0, 2], [1])
    log = end_and_log(job)
    report = job.analyze(log)
    [culprit] = report["culprit_details"]
    assert (culprit["pid"], culprit["gpu"]) == (job.ranks[1].process.pid, 1)
    assert re.fullmatch("GPU-[0-9a-f-]{36}", culprit["gpu_uuid"])
    assert re.match(r"through_ctypes.py:\d+ in ", report["operation"]["call_site"])
    assert f"called at {report['operation']['call_site']} [ht1:" in job.ranks[0].stderr()
    assert re.search("from logs .*stacks.* cannot be seen", job.build.hangtrace("analyze", log).stdout)


def test_a_rank_speaks_once_and_soon_after_the_timeout(cut_off):
    job = cut_off("late_rank", culprit=1, env={"HANGTRACE_TIMEOUT": "4"}).start()
    wait_for_lines(job, [0, 2], [1])
    let_timeouts_pass(3)
    assert job.reports() == ["stuck", "stuck"]
    assert LINE.findall(job.ranks[1].stderr_since_start()).count("idle") <= 1
    assert 4 <= job.analyze(end_and_log(job))["waited_seconds"] <= 5


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def test_a_rank_that_cannot_speak_is_pointed_at_but_not_blamed(cut_off, number):
    job = cut_off("late_rank", culprit=1, env={"HANGTRACE_TIMEOUT": "3"}).start()
    job.wait_at("load_batch", 1)
    job.send(number, 1)
    wait_for_lines(job, [0, 2], [])
    report = job.analyze(end_and_log(job))
    assert verdict_of(report) == ("unknown", [])
    assert "rank 1; look there first" in report["lacking"]


@pytest.mark.parametrize("withheld", [1, 2])
def test_a_chain_that_leads_to_another_log_blames_nobody(cut_off, withheld):
    job = cut_off("relay_through_sends", 4, culprit=1, env={"JOB_RING": "4", "JOB_WAIT": "host"}).start()
    wait_for_lines(job, [0, 2, 3], [1])
    report = job.analyze(end_and_log(job, job.others(withheld)))
    assert (verdict_of(report), report["ranks_heard"]) == (("unknown", []), 3)
    assert f"no line from rank {withheld}" in report["summary"]


def test_a_recovery_takes_the_lines_back_and_the_next_hang_has_its_own(cut_off):
    job = cut_off("late_rank", culprit=1).start()
    wait_for_lines(job, [0, 2], [1])
    job.release("load_batch", 1)
    job.wait_until(lambda: all("resumed:" in rank.stderr_since_start() for rank in job.ranks), "a recovery")
    recovered = job.folder / "recovered.log"
    recovered.write_text("".join(rank.stderr() for rank in job.ranks))
    job.release("end_of_step")
    wait_for_lines(job, [0, 2], [1])
    report = job.analyze(end_and_log(job))
    assert (*verdict_of(report), report["operation"]["position"]) == ("missing", [1], 3)
    assert verdict_of(job.analyze(recovered)) == ("healthy", [])


def test_a_line_from_an_earlier_hang_blames_nobody(cut_off):
    job = cut_off("late_rank", culprit=1).start()
    wait_for_lines(job, [0, 2], [1])
    earlier = job.ranks[1].stderr()
    job.release("load_batch", 1)
    job.release("end_of_step")
    job.wait_until(lambda: job.live_text().count("in AllReduce #3") == 2, "the second hang")
    log = end_and_log(job, [0, 2])
    log.write_text(earlier + log.read_text())
    report = job.analyze(log)
    assert verdict_of(report) == ("unknown", [])
    assert "the present state of rank 1" in report["lacking"]


@pytest.mark.parametrize("env", [{}, {"NCCL_COMM_ID": "127.0.0.1:1"}], ids=["new ids", "reused ids"])
def test_restarts_in_one_log_do_not_mix(cut_off, tmp_path, env):
    text = ""
    for culprit in (0, 2):
        job = cut_off("late_rank", culprit=culprit, env=env).start()
        wait_for_lines(job, job.others(culprit), [culprit])
        text += end_and_log(job).read_text()
    (tmp_path / "both.log").write_text(text)
    report = job.analyze(tmp_path / "both.log")
    assert [verdict_of(run) for run in report["jobs"]] == [("missing", [0]), ("missing", [2])]


def test_lines_stand_in_for_the_dumps_of_ranks_that_were_cut_off(launch, tmp_path):
    (tmp_path / "file").touch()
    job = launch("late_rank", culprit=1, env_of={1: {"HANGTRACE_DIR": str(tmp_path / "file" / "x")}}).start()
    job.wait_until(lambda: len(list(job.dumps.glob("*.hang"))) == 1, "the dumps of the ranks that wait")
    job.remove_live_files()
    wait_for_lines(job, [], [1])
    done = job.build.hangtrace("analyze", "--json", job.dumps, end_and_log(job, [1]))
    report = json.loads(done.stdout)
    assert (verdict_of(report), report["ranks_heard"]) == (("missing", [1]), 3)


def test_a_job_that_can_meet_prints_no_line(launch):
    job = launch("late_rank", culprit=1, env={"HANGTRACE_TIMEOUT": "2"}).start()
    job.wait_for_reports()
    let_timeouts_pass(5)
    assert LINE.findall(job.live_text()) == []


def analyze_bytes(build: Build, path: Path, content: bytes) -> subprocess.CompletedProcess:
    path.write_bytes(content)
    return build.hangtrace("analyze", "--json", path)


def each_line(form: str) -> Callable[[str], bytes]:
    return lambda log: "".join(form.format(line) for line in log.splitlines()).encode()


def as_docker_json(log: str) -> bytes:
    records = ({"log": f"\x1b[31m{line}\x1b[0m\n", "stream": "stderr"} for line in log.splitlines())
    return "\n".join(map(json.dumps, records)).encode()


FORMS = {
    "srun": each_line(" 12: {}\n"),
    "torchrun": each_line("[default0]:[rank0]: {}\n"),
    "mpirun": each_line("Fri Dec 25 10:00:00 2026[1,3]<stderr>:{}\n"),
    "kubectl": each_line("[pod/train-0/main] 2026-12-25T10:00:00.123456789Z {}\n"),
    "cri": each_line("2026-12-25T10:00:00.123456789Z stderr F {}\n"),
    "docker": as_docker_json,
    "ray": each_line(
        "\x1b[36m(Worker pid=7, ip=10.0.0.1)\x1b[0m {}\x1b[32m [repeated 2x across cluster]\x1b[0m\n"
    ),
    "crlf": each_line("{}\r\n"),
    "cr": each_line("{}\r"),
    "progress bar": each_line("\r 40%|████      | 4/10 [00:01<00:02]{}\n\r 50%|█████"),
    "run together": each_line("{}"),
    "highlighted": lambda log: re.sub(r"\d+|hangtrace", "\x1b[01;31m\x1b[K\\g<0>\x1b[m\x1b[K", log).encode(),
    "utf-16": lambda log: log.encode("utf-16"),
    "bom": lambda log: log.encode("utf-8-sig"),
    "truncated by logrotate": lambda log: b"\0" * 200_000 + log.encode(),
    "reversed": lambda log: "\n".join(reversed(log.splitlines())).encode(),
    "gzip": lambda log: gzip.compress(log.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_is_read_as_launchers_write_it(build, tmp_path, form):
    plain = build.hangtrace("analyze", "--json", RECORDED)
    assert verdict_of(json.loads(plain.stdout)) == ("missing", [1])
    done = analyze_bytes(build, tmp_path / "job.log", FORMS[form](RECORDED.read_text()))
    assert (done.returncode, done.stdout, done.stderr) == (1, plain.stdout, "")


@pytest.mark.parametrize("path", ["-", "/dev/stdin"])
def test_a_log_is_read_from_a_pipe(build, path):
    log = "step 1, loss 2.3\n" * 100_000 + RECORDED.read_text()
    command = [build.cli, "analyze", path]
    done = subprocess.run(command, input=log, capture_output=True, text=True, timeout=PATIENCE)
    assert done.stdout.startswith("hangtrace: missing: rank 1 "), done.stderr


def test_a_folder_of_logs_is_read_and_its_other_files_are_named(build, tmp_path):
    for number, line in enumerate(RECORDED.read_text().splitlines()):
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "stderr.log").write_text(line)
    (tmp_path / "weights.pt").write_bytes(bytes(range(256)) * 1000)
    report = json.loads(build.hangtrace("analyze", "--json", tmp_path).stdout)
    assert verdict_of(report) == ("missing", [1])
    assert [("weights.pt" in reason, "nor text" in reason) for reason in report["skipped"]] == [(True, True)]


def test_stuck_lines_that_cannot_be_read_do_not_make_a_job_healthy(build, tmp_path):
    lines = [line[:-20] if "stuck:" in line else line for line in RECORDED.read_text().splitlines()]
    done = analyze_bytes(build, tmp_path / "job.log", "\n".join(lines).encode())
    assert verdict_of(json.loads(done.stdout)) == ("unknown", [])
    assert "2 lines of hangtrace's, cut short" in done.stderr


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda log: re.sub("(?m)^(.{120}).*", r"\1", log), "3 lines of hangtrace's, cut short"),
        (lambda log: log.replace("[ht1:", "[ht2:"), "3 lines that only a newer hangtrace can read"),
        (lambda log: "step 1, loss 2.3\n", "nor a log with a `hangtrace: stuck:` line"),
    ],
)
def test_a_log_with_no_readable_line_is_refused_with_the_reason(build, tmp_path, change, reason):
    done = analyze_bytes(build, tmp_path / "job.log", change(RECORDED.read_text()).encode())
    assert (done.returncode, done.stdout) == (2, "")
    assert reason in done.stderr


def test_a_pipe_that_nobody_writes_is_refused(build, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in ("-", tmp_path / "pipe"):
        done = build.hangtrace("analyze", path)
        assert (done.returncode, "no `hangtrace: stuck:` line" in done.stderr) == (2, True)


def test_a_job_that_recovers_and_exits_at_once_is_healthy(cut_off):
    job = cut_off("late_for_the_first_operation", culprit=1, env={"HANGTRACE_TIMEOUT": "4"}).start()
    wait_for_lines(job, [0, 2], [1])
    job.release("load_batch", 1)
    assert verdict_of(job.analyze(end_and_log(job.finish()))) == ("healthy", [])
