"""Reports say where each rank is."""

import re
import shutil

from scenarios.harness import JOBS_FOLDER


def line_of(file, text):
    [number] = [n for n, line in enumerate((JOBS_FOLDER / file).read_text().splitlines(), 1) if text in line]
    return f"{file}:{number}"


def hung(launch, name, **options):
    job = launch(name, 3, culprit=1, **options).start()
    job.wait_for_reports()
    job.kill()
    return job


def test_the_report_tells_a_blocked_read_from_a_wait_inside_cuda(launch, build):
    job = hung(launch, "waiters_blocked_in_free")
    assert "blocked in read()" in job.live_text()
    assert re.search(r"ranks 0, 2 inside cuMemFree", job.live_text())
    text = build.hangtrace("analyze", job.dumps).stdout
    assert f"blocked in read(), at {line_of('kit.cc', 'read(STDIN_FILENO')} in " in text
    assert f"called at {line_of('kit.cc', 'ncclAllReduce(')} in " in text


def test_identical_stacks_print_once_with_their_ranks(launch, build):
    text = build.hangtrace("analyze", "--stacks", hung(launch, "waiters_blocked_in_free").dumps).stdout
    stacks = [stack for stack in text.split("\n\n")[1:] if "waiters_blocked_in_free" in stack]
    assert [stack.split(", thread")[0] for stack in stacks] == ["ranks 0, 2", "rank 1"]
    assert "load_batch" in stacks[1]
    assert "load_batch" not in stacks[0]


def test_a_module_that_has_been_rebuilt_is_not_trusted(launch, build, tmp_path):
    program = tmp_path / "program"
    shutil.copy(build.job_command("late_rank")[0], program)
    job = hung(launch, "late_rank", launcher=["sh", "-c", f'exec {program} "$1"'])
    assert "called at kit.cc:" in build.hangtrace("analyze", job.dumps).stdout
    contents = program.read_bytes()
    build_id = contents.index(b"\x14\0\0\0\x03\0\0\0GNU\0") + 12
    program.write_bytes(contents[:build_id] + bytes(20) + contents[build_id + 20 :])
    text = build.hangtrace("analyze", job.dumps).stdout
    assert "called at program+0x" in text
    assert "kit.cc" not in text


def test_a_python_rank_is_placed_by_its_python_frames(launch):
    live = hung(launch, "through_ctypes.py").live_text()
    assert re.search(r"called at through_ctypes\.py:\d+ in ", live)
    assert re.search(r"blocked in read\(\), at through_ctypes\.py:\d+ in ", live)
