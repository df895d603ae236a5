"""Other users of dlsym, and other preloaded libraries, get what they would without this one.

TEST_EMULATOR is a command like qemu-aarch64, for a build that is made for another processor.
"""

import os
import shlex
import subprocess

import pytest
from scenarios.harness import PATIENCE, clean_environment

WORKED = "gave 0\n"


@pytest.fixture
def compare(build, tmp_path):
    def run(story, preloaded):
        loader = {
            "LD_PRELOAD": ":".join(map(str, preloaded)),
            "LD_LIBRARY_PATH": f"{build.simulation}:{build.host('lookups').parent}",
        }
        settings = [f"{name}={value}" for name, value in loader.items()]
        emulator = shlex.split(os.environ.get("TEST_EMULATOR", ""))
        launcher = [*emulator, *(word for each in settings for word in ("-E", each))]
        done = subprocess.run(
            [*(launcher if emulator else ["env", *settings]), build.host("lookups"), story],
            env={**clean_environment(), "SIM_DIR": str(tmp_path), "HANGTRACE_DIR": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def both_ways(story, before=(), after=()):
        without = run(story, [*before, *after])
        assert run(story, [*before, build.shim, *after]) == without
        return without

    return both_ways


def test_next_and_default_are_searched_from_the_library_that_asks(compare):
    output = compare("layers")
    assert [line for line in output.splitlines() if line.startswith("gave")] == ["gave 1", "gave 2"]
    assert "\nlayer: absent, error" in output


def test_a_probe_finds_only_the_calls_that_this_nccl_has(compare):
    output = compare("probes")
    assert output.startswith("ncclAllReduce: absent, error")
    assert "ncclAllReduce: found, no error" in output
    assert output.count("ncclPutSignal: absent, error") == 8


@pytest.mark.parametrize("story", ["by_handle", "globally"])
def test_calls_that_were_looked_up_are_traced(compare, tmp_path, story):
    assert compare(story).count(WORKED) == 3
    assert len(list(tmp_path.glob("*.dump"))) == 1


def test_nccl_is_closed_and_opened_again(compare, tmp_path):
    assert compare("reloads").count(WORKED) == 12
    assert len(list(tmp_path.glob("*.dump"))) == 1


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("story", ["by_handle", "globally"])
def test_another_wrapper_of_nccl_sees_the_same_calls(compare, build, tmp_path, story, place):
    output = compare(story, **{place: [build.host("libnccl_interposer.so")]})
    assert output.count(WORKED) == 3
    assert output.count("the other tool saw") == (story == "globally")
    assert len(list(tmp_path.glob("*.dump"))) == 1


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("story", ["by_handle", "globally"])
def test_another_wrapper_of_dlsym_sees_the_same_lookups(compare, build, story, place):
    output = compare(story, **{place: [build.host("libdlsym_interposer.so")]})
    assert (output.count(WORKED), output.count("the other tool saw")) == (3, 1)
