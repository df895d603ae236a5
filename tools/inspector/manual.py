"""Writes the man page from the inspector's own help and the reference's synopses and variables."""

import argparse
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

# A name, and then its description after a gap or on the next line.
ENTRY = re.compile(r"^  (\S.*?)(?:\s{2,}(.*))?$")


def roff(text: str) -> str:
    """Text that roff takes literally."""
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return r"\&" + escaped if escaped.startswith(".") else escaped


def help_of(inspector: str, *words: str) -> list[str]:
    return subprocess.run([inspector, *words], capture_output=True, text=True, check=True).stdout.splitlines()


def verbs_of(inspector: str) -> list[str]:
    lines = help_of(inspector, "--help")
    return [line.split()[0] for line in lines[lines.index("Subcommands:") :] if re.match(r"  \S", line)]


def describe_verb(inspector: str, verb: str, reference: str) -> Iterator[str]:
    yield f".SS {verb}"
    in_prose = False
    for line in help_of(inspector, verb, "--help"):
        entry = ENTRY.match(line)
        continues, in_prose = in_prose, False
        if (
            not line.strip()
            or line.lower() in ("options:", "positionals:")
            or "-h,--help" in line.replace(" ", "")
        ):
            continue
        if line.startswith("Usage: "):
            [synopsis] = re.findall(f"^    (hangtrace {verb} .*)", reference, re.MULTILINE)
            yield from (".PP", ".B " + roff(synopsis))
        elif line.startswith("Example"):
            yield from (".PP", "Example:", ".IP", ".nf", roff(line.partition(":")[2].strip()), ".fi")
        elif entry:
            yield from (".TP", rf"\fB{roff(entry[1].strip())}\fR", *([roff(entry[2])] if entry[2] else []))
        elif line.startswith(" "):
            yield roff(line.strip())
        else:
            yield from (*([] if continues else [".PP"]), roff(line))
            in_prose = True


def describe_variables(reference: str) -> Iterator[str]:
    plain = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", reference).replace("`", "")
    for name, meaning, default in re.findall(r"^\| (HANGTRACE_\w+) \| (.*) \| (.*) \|$", plain, re.MULTILINE):
        yield from (".TP", f".B {name}", roff(f"{meaning}. Default: {default}."))


def page(inspector: str, reference: str) -> Iterator[str]:
    yield f'.TH HANGTRACE 1 "" "{help_of(inspector, "--version")[0]}"'
    yield from (".SH NAME", r"hangtrace \- find the rank that hangs an NCCL job")
    yield from (".SH SYNOPSIS", r"\fBhangtrace\fR \fIVERB\fR [\fIOPTION\fR...] [\fIPATH\fR...]")
    yield from (
        ".SH DESCRIPTION",
        r"\fBhangtrace run\fR starts a job with a library that records its NCCL calls",
    )
    yield "and reports a hang. The other verbs read the dumps that it leaves, and need no GPU."
    yield r"A \fIPATH\fR is a dump, a folder of dumps, a job's log or a redis:// address."
    yield ".SH VERBS"
    for verb in verbs_of(inspector):
        yield from describe_verb(inspector, verb, reference)
    yield from (".SH ENVIRONMENT", *describe_variables(reference))
    yield from (".TP", ".B NO_COLOR", "turns the inspector's colours off.")
    yield from (
        ".SH EXIT STATUS",
        "2 means that the input or the usage was bad. Each verb above gives the rest.",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inspector")
    parser.add_argument("reference", type=Path)
    options = parser.parse_args()
    print(*page(options.inspector, options.reference.read_text()), sep="\n")


if __name__ == "__main__":
    main()
