"""What the node's hardware says at a hang, and the kernel that a stalled GPU is in."""

import socket
import struct

import pytest

from scenarios.checks import expect_hang, expect_healthy_end, expect_one_warning_per_rank, expect_verdict
from scenarios.harness import LIVE_FOLDER
from scenarios.schema import expect_to_fit_the_schema

HOST = socket.gethostname()
CORE = {"HANGTRACE_GPU_CORE": "1", "HANGTRACE_ON_HANG": "abort"}


@pytest.fixture
def with_nvml(build, launch, tmp_path):
    """Launches a job whose GPU gets these faults once the library has seen it well."""
    (tmp_path / "libnvidia-ml.so.1").symlink_to(build.simulation / "libnvml.so")
    settings = {"LD_LIBRARY_PATH": f"{build.simulation}:{tmp_path}", "SIM_NVML": str(tmp_path / "faults")}

    def run(name, faults, env=None, listeners=3):
        job = launch(name, culprit=1, env={**settings, **(env or {})})
        job.wait_until(lambda: "".join(job.stdouts()).count("nvml listens") == listeners, "the listeners")
        job.wait_at("start")
        (tmp_path / "faults").write_text(faults)
        return job.start()

    return run


@pytest.mark.parametrize(
    ("faults", "text"),
    [
        ("xid ecc nvlink", "had Xid 79; has 2 uncorrected ECC errors; has lost NVLink 2"),
        ("xid lost", "has fallen off the bus; had Xid 79"),
    ],
)
def test_a_sick_gpu_is_shown_once_beside_the_verdict(with_nvml, faults, text):
    job = with_nvml("stalled_stream", faults)
    expect_hang(job, "device-stall", [1])
    assert job.live_text().count(f"  {HOST:<10} GPU-sick {text}\n") == 1
    report = job.analyze()
    expect_to_fit_the_schema(report)
    assert report["hardware"] == [{"host": HOST, "part": "GPU-sick", "text": text}]


def test_what_is_normal_is_not_shown(with_nvml):
    job = with_nvml("stalled_stream", "")
    job.wait_for_reports()
    assert job.analyze()["hardware"] == []


def test_the_hardware_can_be_left_alone(with_nvml):
    job = with_nvml("stalled_stream", "ecc", {"HANGTRACE_HARDWARE": "off"}, listeners=0)
    job.wait_for_reports()
    assert job.analyze()["hardware"] == []


def test_hardware_that_does_not_answer_holds_up_neither_the_report_nor_the_exit(with_nvml):
    job = with_nvml("late_rank", "hangs")
    assert job.wait_for_reports() == ["missing"]
    assert job.analyze()["hardware"] == [{"host": HOST, "part": "NVML", "text": "does not answer"}]
    for _ in range(2):
        job.release("load_batch", 1)
        job.release("end_of_step")
    job.finish()


def test_nccls_last_error_is_shown_as_text_and_only_beside_a_fault(launch):
    env = {"SIM_LAST_ERROR": "peer \x1b[2Jn018 closed\n"}
    job = launch("stopped_network", culprit=1, env=env).start()
    expect_hang(job, "transport", [])
    assert job.live_text().count("NCCL last warned: peer ?[2Jn018 closed\n") == 1
    healthy = launch("links_of_a_ring", env=env).start()
    expect_healthy_end(healthy)
    assert healthy.analyze()["hardware"] == []


def elf(*sections):
    """Each section is its type, link, size of an entry and bytes."""
    body, headers = b"", bytes(64)
    for kind, link, entry, data in sections:
        headers += struct.pack("<IIQQQQIIQQ", 0, kind, 0, 0, 64 + len(body), len(data), link, 0, 1, entry)
        body += data + bytes(-len(data) % 8)
    fields = struct.pack(
        "<HHIQQQIHHHHHH", 4, 190, 1, 0, 0, 64 + len(body), 0, 64, 0, 0, 64, len(sections) + 1, 0
    )
    return b"\x7fELF\x02\x01\x01\x33".ljust(16, b"\0") + fields + body + headers


def gpu_core():
    """As cudacoredump.h describes one, with a grid at the second function of the second module."""

    def module(*functions):
        names = b"\0" + b"".join(name + b"\0" for name, _ in functions)
        symbols = [struct.pack("<IBBHQQ", names.index(name), 0x12, 0, 1, at, 128) for name, at in functions]
        return elf((3, 0, 0, names), (2, 1, 24, bytes(24) + b"".join(symbols)))

    grid = struct.pack("<7Q4I6I", 1, 2, 3, 0x7000, 5, 0, 0, 0, 0, 0, 0, 8, 2, 1, 128, 1, 1).ljust(136, b"\0")
    modules = [module((b"other", 0x5000)), module((b"another", 0x6000), (b"_Z16waits_for_a_peerPVi", 0x7000))]
    return elf(*((0x80000007, 0, 0, each) for each in modules), (0x8000000C, 0, len(grid), grid))


def test_an_abort_takes_a_core_of_the_culprit_alone_which_names_its_kernel(build, launch, tmp_path):
    (tmp_path / "core").write_bytes(gpu_core())
    job = launch("stalled_stream", culprit=1, env={**CORE, "SIM_GPU_CORE": str(tmp_path / "core")}).start()
    assert job.wait_for_exits() == [75] * 3
    [core] = job.dumps.glob("*.gpucore")
    assert core.stem.endswith(f"-{job.ranks[1].process.pid}")
    assert not [pipe for rank in job.ranks for pipe in LIVE_FOLDER.glob(f"*-{rank.process.pid}.pipe")]
    expect_verdict(job, "device-stall", [1])
    report = job.analyze()
    expect_to_fit_the_schema(report)
    [kernel] = report["kernels"]
    assert (kernel["rank"], kernel["name"], kernel["grid"], report["skipped"]) == (
        1,
        "waits_for_a_peer",
        [8, 2, 1],
        [],
    )
    text = build.hangtrace("analyze", job.dumps).stdout
    assert "the GPU of rank 1 was in waits_for_a_peer, with a grid of 8x2x1 and blocks of 128x1x1" in text
    assert "its registers may hold values" in text

    for size in range(0, len(gpu_core()), 97):
        core.write_bytes(gpu_core()[:size])
        done = build.hangtrace("analyze", job.dumps)
        assert (done.returncode, "not a whole GPU core" in done.stderr, "  kernel " in done.stdout) == (
            1,
            True,
            False,
        )


@pytest.mark.parametrize(
    ("env", "naming"),
    [
        ({"HANGTRACE_GPU_CORE": "1"}, "unless HANGTRACE_ON_HANG is abort"),
        ({**CORE, "CUDA_COREDUMP_FILE": "/mine"}, "no settings of your own"),
    ],
)
def test_a_core_that_cannot_be_taken_is_warned_of(launch, env, naming):
    expect_one_warning_per_rank(launch("links_of_a_ring", env=env).start().finish(), naming)
