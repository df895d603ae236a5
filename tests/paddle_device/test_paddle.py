"""The real Paddle and its launcher, on the toy device of this folder."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from scenarios.harness import JOBS_FOLDER, LIVE_FOLDER, REPORT, WARNING, clean_environment
from scenarios.peers import free_port

PADDLE = Path(__file__).parents[2] / ".deps/site-packages"
SCRIPT = JOBS_FOLDER / "on_paddle.py"


def launcher(function, ranks, logs):
    devices = ",".join(map(str, range(ranks)))
    options = [
        "--master",
        f"127.0.0.1:{free_port()}",
        "--host",
        "127.0.0.1",
        "--devices",
        devices,
        "--log_dir",
        logs,
    ]
    return [sys.executable, "-m", "paddle.distributed.launch", *options, SCRIPT, function]


@pytest.fixture
def settings(build, tmp_path):
    plugins = tmp_path / "plugins"
    plugins.mkdir()
    (plugins / "libtoy.so").symlink_to(build.folder / "tests/paddle_device/libtoy.so")
    return {
        "PYTHONPATH": str(PADDLE),
        "CUSTOM_DEVICE_ROOT": str(plugins),
        "PADDLE_JOB_ID": "tuesday",
        "POD_IP": "127.0.0.1",
        "OMP_NUM_THREADS": "1",
        # A rank that comes before the store is listening sleeps for 3 s, and the others wait for it.
        "HANGTRACE_TIMEOUT": "8",
    }


@pytest.fixture
def paddle_job(launch, settings, tmp_path_factory):
    jobs = []

    def start(function, ranks=3, quirk="", **options):
        logs = tmp_path_factory.mktemp("logs")
        env = {**settings, "TOY_QUIRK": quirk}
        job = launch("", 1, command=launcher(function, ranks, logs), env=env, patience=180, **options)
        job.logs = lambda: [file.read_text(errors="replace") for file in sorted(logs.glob("workerlog.*"))]
        jobs.append(job)
        return job

    yield start
    # The launcher gives each rank a session of its own.
    for job in jobs:
        pid = job.ranks[0].process.pid
        with contextlib.suppress(FileNotFoundError):
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                os.kill(int(child), signal.SIGKILL)
                for file in LIVE_FOLDER.glob(f"{child}-*"):
                    file.unlink(missing_ok=True)
        print(*job.logs(), sep="\n-----\n")


def printed(job, word):
    return [line for log in job.finish().logs() for line in log.splitlines() if line.startswith(word)]


def hang(job, verdict, culprits):
    """Returns the inspector's report, once the live one has come."""
    job.wait_until(lambda: verdict in REPORT.findall("".join(job.logs())), f"a report of {verdict}")
    report = job.analyze()
    assert (report["verdict"], report["culprits"]) == (verdict, culprits)
    return job.build.hangtrace("analyze", job.dumps).stdout


def line_of(text, function):
    lines = SCRIPT.read_text().splitlines()
    start = next(index for index, line in enumerate(lines) if line.startswith(f"def {function}("))
    return f"on_paddle.py:{next(n for n in range(start, len(lines)) if text in lines[n]) + 1} in {function}"


def history(job, rank):
    return json.loads(job.build.hangtrace("show", "--json", "--rank", str(rank), job.dumps).stdout)["history"]


def test_training_has_the_same_losses_and_no_report(paddle_job):
    plain = printed(paddle_job("train", 2, preload=False), "losses")
    job = paddle_job("train", 2)
    assert printed(job, "losses") == plain
    assert plain[0] != plain[1]
    assert plain[0].split("weights")[1] == plain[1].split("weights")[1]
    assert "hangtrace:" not in "".join(job.logs())
    report = job.analyze()
    assert (report["verdict"], report["ranks_heard"], report["name"]) == ("healthy", 2, "tuesday")
    sites = [each["call_site"] for each in history(job, 1) if each["call"] == "AllReduce"]
    assert sites.count(line_of("backward", "train")) == 5


def test_each_call_is_recorded_once_with_paddles_types_although_the_plugin_calls_nccl(paddle_job):
    job = paddle_job("every_call", 2, "uses_nccl")
    assert printed(job, "gathered") == ["gathered [1.0, 0.5, 2.0, 0.5] scattered [3.0, 1.0]"] * 2
    assert printed(job, "all-to-all") == ["all-to-all 0"] * 2
    calls = history(job, 1)
    assert len({each["communicator"] for each in calls}) == 1
    own = [each for each in calls if "every_call" in (each["call_site"] or "") and "type" in each]
    assert [
        (each["call"], each["count"], each["type"], each.get("reduction"), each.get("root")) for each in own
    ] == [
        ("AllGather", 2, "float32", None, None),
        ("Reduce", 2, "float32", "max", 1),
        ("Broadcast", 2, "bool", None, 1),
        ("ReduceScatter", 2, "float32", "sum", None),
        ("Recv", 3, "int16", None, None),
    ]


def test_missing(paddle_job):
    job = paddle_job("late")
    text = hang(job, "missing", [1])
    assert line_of("queue", "load_batch") in text
    assert line_of("all_reduce", "reduce_with") in text
    assert ", toy 1, pid" in text
    assert "step=2" in text
    assert "GPU" not in text
    assert job.analyze()["culprit_details"][0]["device_type"] == "toy"


def test_mismatch(paddle_job):
    text = hang(paddle_job("other_type"), "mismatch", [1])
    assert re.search(
        rf"rank 1 +AllReduce #\d+, 16 x int64, sum, called at {line_of('all_reduce', 'other_type')}", text
    )


def test_deadlock(paddle_job):
    assert line_of("recv", "receives_first") in hang(paddle_job("receives_first"), "deadlock", [0, 1, 2])


def test_dead(paddle_job):
    """The launcher may end the other ranks too soon for a live report."""
    job = paddle_job("killed")
    job.wait_for_exits()
    report = job.analyze()
    assert (report["verdict"], report["culprits"]) == ("dead", [1])
    assert "killed by SIGKILL" in job.build.hangtrace("analyze", job.dumps).stdout


def test_device_stall(paddle_job):
    text = hang(paddle_job("stalls"), "device-stall", [1])
    assert "but its toy has not reached it" in text
    assert re.search(r"called at on_paddle.py:\d+ in stalls", text)


def test_transport(paddle_job):
    assert "every rank's toy reached AllReduce" in hang(paddle_job("cut_off", 2), "transport", [])


def test_a_rank_that_waits_in_paddles_store_is_not_blamed(paddle_job):
    assert "Paddle store" in hang(paddle_job("late_for_a_new_group"), "missing", [1])


@pytest.mark.parametrize("quirk", ["no_query_event", "deaf_to_other_threads"])
def test_without_answers_to_queries_there_are_host_records_only(paddle_job, quirk):
    text = hang(paddle_job("late", 2, quirk), "missing", [1])
    assert "no toy marks, as from a plugin without query_event" in text


def test_an_unknown_layout_is_passed_through_with_one_warning(paddle_job):
    job = paddle_job("train", 2, "other_layout")
    assert len(printed(job, "losses")) == 2
    warning = (
        "hangtrace: warning: Paddle's device toy has a table of functions that this hangtrace does not know"
    )
    assert [WARNING.findall(log) for log in job.logs()] == [[f"{warning}; it is not traced"]] * 2
    assert job.build.hangtrace("analyze", job.dumps).returncode == 2


def test_only_paddle_is_given_another_function_than_the_plugins(build, settings):
    script = """if True:
        import ctypes, os
        toy = ctypes.CDLL(os.environ["CUSTOM_DEVICE_ROOT"] + "/libtoy.so")
        address = lambda function: ctypes.cast(function, ctypes.c_void_p).value
        print(address(toy.InitPlugin) - address(toy.toy_stall))"""
    distances = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**clean_environment(), **settings, "LD_PRELOAD": preload}
        )
        for preload in ("", str(build.shim))
    }
    assert len(distances) == 1


def test_doctor_knows_the_set_up(build, settings, tmp_path):
    env = {**settings, "JOB_DIR": str(tmp_path), "HANGTRACE_DIR": str(tmp_path / "dumps")}
    done = build.hangtrace(
        "doctor", "--json", "--", *launcher("train", 2, tmp_path / "logs"), env=env, patience=180
    )
    checks = {check["name"]: (check["status"], check["text"]) for check in json.loads(done.stdout)["checks"]}
    assert checks["driver"] == ("ok", f"Paddle's custom device: libtoy.so in {tmp_path}/plugins")
    assert checks["nccl"][0] == "ok"
    assert re.fullmatch(r"Paddle's device toy: \d+ calls from 2 of 2 ranks", checks["nccl"][1])


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("reserved_info_api[8]", "reserved_info_api[9]", "no layout has the table's size"),
        ("size_t dest_rank", "int dest_rank", "xccl_send has other parameters"),
        (
            "void* reserved_ccl_api[8];",
            "void (*xccl_gather)(); void* rest[7];",
            "xccl_gather is neither wrapped",
        ),
    ],
)
def test_the_tables_check_finds_a_release_that_differs(tmp_path, old, new, fault):
    header = (PADDLE / "paddle/include/paddle/phi/backends/device_ext.h").read_text()
    (tmp_path / "device_ext.h").write_text(header.replace(old, new))
    done = subprocess.run(
        [JOBS_FOLDER.parents[1] / "tools/check-table", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert fault in done.stderr
