"""`hangtrace metrics`, as node_exporter's textfile collector would read it."""

import subprocess

import pytest

from scenarios.synthetic import report_of, synth

AWKWARD_NAME = b'say "hi"\\\n\xff} 1'


def metrics(build, *arguments) -> str:
    done = build.hangtrace("metrics", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def samples(text: str) -> dict[str, float]:
    """By name and labels, less the job's name. A timestamp would be taken for the value."""
    rows = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    found = {
        key.replace('job_name="synthetic"', "").replace("{,", "{").removesuffix("{}"): float(value)
        for key, value in rows
    }
    assert len(found) == len(rows)
    return found


def promtool_accepts(text: str) -> bool:
    done = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=False)
    return done.returncode == 0


def test_a_hang_gives_its_verdict_and_the_culprits_node(build, tmp_path):
    synth(build, 64, tmp_path)
    report = report_of(build, tmp_path)
    where = 'rank="{rank}",host="{host}",gpu_uuid="{gpu_uuid}"'.format(**report["culprit_details"][0])
    found = samples(metrics(build, tmp_path))
    expected = {
        f'hangtrace_job_info{{job_id="{report["job"]}"}}': 1,
        f"hangtrace_culprit_info{{{where}}}": 1,
        'hangtrace_verdict{verdict="missing"}': 1,
        'hangtrace_job_state{state="running"}': 1,
        "hangtrace_job_start_time_seconds": report["started"],
        "hangtrace_culprits": 1,
        "hangtrace_ranks_heard": 64,
        "hangtrace_ranks_waiting": 63,
        "hangtrace_timeout_seconds": 60,
        # The heartbeats are 5 s newer than the dumps of the report.
        "hangtrace_longest_wait_seconds": report["waited_seconds"] + 5,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert sorted(value for key, value in found.items() if key.startswith("hangtrace_verdict")) == [0] * 8 + [
        1
    ]


def test_the_number_of_series_does_not_grow_with_the_job(build, tmp_path):
    for ranks in (64, 1024):
        synth(build, ranks, tmp_path / str(ranks), "deadlock")
    small, large = (samples(metrics(build, tmp_path / ranks)) for ranks in ("64", "1024"))
    assert large["hangtrace_culprits"] == 1024
    assert len(large) == len(small)


def test_job_picks_whose_metrics_they_are(build, tmp_path):
    synth(build, 8, tmp_path, "dead", seed=1)
    synth(build, 4, tmp_path, "none", seed=2, options=["--name", "eval"])
    assert samples(metrics(build, tmp_path))['hangtrace_verdict{job_name="eval",verdict="healthy"}'] == 1
    assert samples(metrics(build, "--job", "synthetic", tmp_path))['hangtrace_verdict{verdict="dead"}'] == 1


@pytest.mark.parametrize("fault", ["none", "missing", "no-show", "deadlock"])
def test_promtool_accepts_the_text_whatever_the_job_is_called(build, tmp_path, fault):
    synth(build, 64, tmp_path, fault, options=["--name", AWKWARD_NAME])
    text = metrics(build, tmp_path)
    assert r'job_name="say \"hi\"\\??} 1"' in text
    assert promtool_accepts(text)
    assert not promtool_accepts(text.replace(r"\"", '"'))
