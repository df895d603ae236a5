"""What explains the inspector: its help, its man page, bash completion and the reference."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def options(build) -> dict[str, set[str]]:
    """By verb."""
    listing = build.hangtrace("--help").stdout.partition("Subcommands:")[2]
    helps = {verb: build.hangtrace(verb, "--help").stdout for verb in re.findall(r"^  (\w+)", listing, re.M)}
    assert {"run", "analyze", "doctor"} <= set(helps)
    for verb, text in helps.items():
        assert re.search(f"^Example.*hangtrace {verb} ", text, re.M)
    return {
        verb: set(re.findall(r"^ +(?:-., ?)?(--[a-z-]+)", text, re.M)) - {"--help"}
        for verb, text in helps.items()
    }


def complete(build, *words: str) -> list[str]:
    script = f"""source {shlex.quote(str(ROOT / "tools/inspector/completion.bash"))}
        COMP_WORDS=({shlex.join([str(build.cli), *words])}) COMP_CWORD={len(words)}
        _hangtrace; echo "${{COMPREPLY[@]}}" """
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.split()


def test_the_man_page_has_every_verb_option_and_variable(build, options):
    page = (build.folder / "tools/hangtrace.1").read_text().replace("\\-", "-")
    sections = dict(re.findall(r"^\.SS (\w+)\n(.*?)(?=^\.S[SH])", page, re.M | re.S))
    assert list(sections) == list(options)
    for verb, names in options.items():
        assert [name for name in names if name not in sections[verb]] == []
    assert re.findall(r"^\.TP\n.*\n\.[A-Z].*", page, re.M) == [], "an option has no description of its own"
    assert "-- COMMAND" in sections["run"]
    variables = re.findall(r'^    \{"([A-Z_]+)",', (ROOT / "dump/settings.cc").read_text(), re.M)
    assert set(re.findall(r"^\.B HANGTRACE_(\w+)$", page, re.M)) == set(variables)


def test_a_mistyped_verb_gets_the_list(build):
    done = build.hangtrace("analyse", "dumps")
    assert (done.returncode, done.stdout) == (2, "")
    assert " analyze " in done.stderr


def test_the_reference_has_every_verb_and_option(options):
    reference = (ROOT / "docs/reference.md").read_text()
    for verb, names in options.items():
        [synopsis] = re.findall(f"^    hangtrace {verb} .*", reference, re.M)
        assert [name for name in names - {"--output"} if name not in synopsis] == [], verb


def test_bash_completes_verbs_options_choices_and_commands(build, options):
    assert set(complete(build, "")) == {*options, "--help", "--version"}
    for verb, names in options.items():
        assert set(complete(build, verb, "--")) == {*names, "--help"}
    assert complete(build, "export", "--format", "per") == ["perfetto"]
    assert complete(build, "export", "--format", "=", "h") == ["html"]
    assert "bash" in complete(build, "run", "--", "bas")
    assert complete(build, "analyze", "some/pa") == []
