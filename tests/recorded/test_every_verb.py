"""Every verb on every recorded job. Under a sanitizer this is what takes the inspector through its code."""

import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent
JOBS = sorted(
    {file.parent for pattern in ("*/*.hang", "*/*.dump", "*/*/*/rank_0") for file in HERE.glob(pattern)}
    - {*HERE.glob("*/*/starting")}
)
VERBS = ("analyze", "show", "diff", "jobs", "top", "stragglers")


@pytest.mark.parametrize("job", JOBS, ids=lambda job: str(job.relative_to(HERE)))
def test_each_verb_answers_and_agrees_on_the_verdict(build, job, tmp_path):
    verdict = json.loads(build.hangtrace("analyze", "--json", job).stdout)["verdict"]
    for verb in VERBS:
        refused = verb == "stragglers" and "flight-recorder" in job.parts
        expected = 2 if refused else int(verb == "analyze" and verdict != "healthy")
        text, data = build.hangtrace(verb, job), build.hangtrace(verb, "--json", job)
        assert (text.returncode, data.returncode) == (expected, expected), (verb, text.stderr, data.stderr)
        if verb != "stragglers":
            assert verdict in text.stdout
            assert f'"verdict":"{verdict}"' in data.stdout
    for words in ("analyze", "--stacks"), ("show", "--all-stacks", "--latest"), ("metrics",):
        assert verdict in build.hangtrace(*words, job).stdout
    for kind in "html", "perfetto", "flight-recorder":
        done = build.hangtrace("export", "--format", kind, job, "-o", tmp_path / kind)
        assert done.returncode == 0, done.stderr
        assert (tmp_path / kind).stat().st_size > 0


def test_doctor_and_run_find_the_library(build):
    assert json.loads(build.hangtrace("doctor", "--json").stdout)["checks"][0]["text"].startswith("/")
    assert build.hangtrace("run", "--", "/no/such/program").returncode == 127
