"""hangtrace doctor."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping

import pytest

from scenarios.harness import clean_environment


@pytest.fixture
def doctor(build, tmp_path):
    """Gives the checks by name, each as its status and text. The command is one rank on the simulation."""

    def examine(*command, env: Mapping = {}) -> dict[str, tuple[str, str]]:
        settings = {
            "LD_LIBRARY_PATH": str(build.simulation),
            "HANGTRACE_DIR": str(tmp_path / "dumps"),
            **dict.fromkeys(["SIM_DIR", "JOB_DIR"], str(tmp_path)),
            **{"RANK": "0", "WORLD_SIZE": "1", "CULPRIT": "None", "JOB_RANKS_EACH": "1"},
        }
        done = build.hangtrace(
            "doctor", "--json", *(["--", *command] if command else []), env={**settings, **env}
        )
        answer = json.loads(done.stdout)
        checks = {check["name"]: (check["status"], check["text"]) for check in answer["checks"]}
        assert answer["traced"] == all(status != "problem" for status, _ in checks.values())
        assert done.returncode == int(not answer["traced"])
        return checks

    return examine


def compiled(tmp_path, source: str, *flags: str):
    subprocess.run(
        ["g++", "-x", "c", "-", "-o", tmp_path / "train", *flags], input=source, text=True, check=True
    )
    return tmp_path / "train"


def test_a_sound_setup_passes_and_nothing_is_left_behind(doctor, store, tmp_path):
    checks = doctor(env={"HANGTRACE_STORE": store.url, "HANGTRACE_HOOK": "cat"})
    assert list(checks) == [
        "library",
        "settings",
        "driver",
        "links",
        "folder",
        "records",
        "store",
        "hook",
        "python",
    ]
    assert {checks[name][0] for name in ("library", "settings", "driver", "folder", "store", "hook")} == {
        "ok"
    }
    assert not (tmp_path / "dumps").exists()
    assert store.command("KEYS", "*") == []


@pytest.mark.parametrize(
    ("env", "name", "status", "word"),
    [
        ({"HANGTRACE_ENABLE": "0"}, "settings", "problem", "HANGTRACE_ENABLE"),
        ({"HANGTRACE_TIMOUT": "5"}, "settings", "warning", "HANGTRACE_TIMEOUT?"),
        ({"HANGTRACE_MARKS": "off"}, "driver", "warning", "no GPU marks"),
        ({"HANGTRACE_DIR": "/dev/null/dumps"}, "folder", "problem", "Not a directory"),
        ({"HANGTRACE_DIR": "", "TMPDIR": "/dev/null"}, "folder", "problem", "/dev/null/hangtrace-"),
        ({"HANGTRACE_HOOK": "echo hung"}, "hook", "warning", "no arguments"),
    ],
)
def test_each_obstacle_is_named(doctor, env, name, status, word):
    found, text = doctor(env=env)[name]
    assert found == status
    assert word in text


def test_a_store_that_refuses_is_a_problem_and_its_password_is_not_shown(doctor, store):
    store.require("right")
    status, text = doctor(env={"HANGTRACE_STORE": store.url.replace("//", "//:s3cret@")})["store"]
    assert (status, "password" in text, "s3cret" in text) == ("problem", True, False)


def test_a_missing_library_is_a_problem(build, tmp_path):
    (tmp_path / "bin").mkdir()
    alone = shutil.copy(build.cli, tmp_path / "bin")
    done = subprocess.run(
        [alone, "doctor", "--", "true"], env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stdout.startswith("problem  library   cannot find")


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ("CPython 3 12 1 final -", "ok"),
        ("CPython 3 9 1 final -", "warning"),
        ("CPython 3 13 1 final -t", "warning"),
        ("PyPy 3 10 1 final -", "warning"),
        ("", "warning"),
    ],
)
def test_a_python_whose_frames_cannot_be_read_gets_a_warning(doctor, tmp_path, answer, status):
    (tmp_path / "python3").write_text(f"#!/bin/sh\necho {answer}\n")
    (tmp_path / "python3").chmod(0o700)
    assert doctor(env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})["python"][0] == status


def test_it_says_which_nccl_was_seen_and_how_many_calls(doctor, build, tmp_path):
    env = {"JOB_STEPS": "join:world sum sum sum sync destroy", "SIM_NCCL_VERSION": "22707"}
    checks = doctor(*build.job_command("scripted"), env=env)
    assert checks["nccl"] == (
        "ok",
        f"NCCL 2.27.7 at {build.simulation}/libnccl.so.2: 5 calls from 1 of 1 ranks",
    )
    assert list((tmp_path / "dumps").iterdir()) == []


def test_the_dumps_of_a_faulty_job_are_kept(doctor, build, tmp_path):
    job = " ".join(map(str, build.job_command("scripted")))
    script = f'JOB_STEPS="join:w sum sync" {job} & RANK=1 JOB_STEPS="join:w sum:int sync" {job}; wait'
    checks = doctor("sh", "-c", script, env={"WORLD_SIZE": "2"})
    assert checks["nccl"][1].endswith("from 2 of 2 ranks")
    assert checks["verdict"][1].startswith("mismatch: ")
    assert len(list((tmp_path / "dumps").glob("*/*.dump"))) == 2


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("int ncclAllReduce(void) { return 0; } int main(void) { return ncclAllReduce(); }", []),
        ("int ncclAllReduce(void) { return 0; } int main(void) { return ncclAllReduce(); }", ["-static"]),
        ('const char* volatile format = "[%d] %s:%d NCCL WARN "; int main(void) { return !format; }', ["-s"]),
    ],
    ids=["with symbols", "wholly static", "stripped"],
)
def test_it_says_plainly_that_a_static_nccl_is_invisible(doctor, tmp_path, source, flags):
    program = compiled(tmp_path, source, *flags)
    status, text = doctor(program)["nccl"]
    assert status == "problem"
    assert f"NCCL is linked statically into {program}, and so is invisible" in text


def test_a_static_nccl_is_found_in_an_extension_of_python(doctor, tmp_path):
    library = compiled(tmp_path, "int ncclAllReduce(void) { return 0; }", "-shared", "-fvisibility=hidden")
    checks = doctor(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{library}')")
    assert f"linked statically into {library}" in checks["nccl"][1]
    assert sys.executable in checks["python"][1]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("pass", "no NCCL was loaded"),
        ("import ctypes; ctypes.CDLL('libnccl.so.2')", "no communicator was created"),
    ],
)
def test_it_says_why_no_call_was_seen(doctor, script, words):
    status, text = doctor(sys.executable, "-c", script)["nccl"]
    assert status == "problem"
    assert words in text


def test_the_commands_own_failure_is_told_apart(doctor):
    assert doctor("sh", "-c", "exit 3")["command"] == ("warning", "exited with status 3")
    assert doctor("no-such-program")["command"][0] == "problem"
