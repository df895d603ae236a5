"""Shows that the simulation can fail: it has to find each known fault when the code against it is taken out.

usage: python3 tests/protocol/take_out_fixes.py BUILD_FOLDER
"""

import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
SEEDS = 3000

# Each is a file, some of its code, and what replaces that.
DEATHS_ARE_POLLED = (
    ("dump/protocol/protocol.cc", "if (!any) return;", "return;"),
    ("dump/protocol/spokesman.cc", "(neighbour.ended ? 1 : 0)", "0"),
    ("dump/protocol/spokesman.cc", "eager = in.now < last_death(in) + periods_.eager_for;", "eager = false;"),
)
THE_FIRST_DEATH_HEARD_OF_IS_THE_FIRST = (
    ("dump/protocol/reporter_episodes.cc", "needs_no_other_cause(dead) ||", "true ||"),
    (
        "dump/protocol/reporter_episodes.cc",
        "if (count.awaited == 0)",
        "if (count.awaited == 0 || is_fact(now))",
    ),
    ("dump/analysis/deaths.cc", "all(std::not_fn(needs_no_other_cause)) ?", "false ?"),
)
ONLY_WAITS_SHOW_A_FAILURE = (
    ("dump/analysis/moment.cc", "return name_unneeded_death();", "return std::nullopt;"),
    ("dump/analysis/outdated.cc", "report.verdict != Verdict::Healthy || report.ended", "true"),
)
A_PASS_IS_ONE_STEP = (
    ("dump/protocol/survey.cc", "(details ? kDetailsAtOnce : batch_)", "~size_t{0}"),
    (
        "dump/protocol/protocol.cc",
        "sight_.note_delay(delay / static_cast<int64_t>(calls_), in.now, periods_)",
        "(delay > periods_.stale ? sight_.note_blindness(in.now) : void())",
    ),
)
THE_NOTICE_IS_WRITTEN_UNREAD = (("dump/exchange/errands.cc", "if (!errands.replaced.empty())", "if (false)"),)


@dataclass(frozen=True)
class Fix:
    name: str
    edits: tuple
    violation: str


FIXES = (
    Fix(
        "a rank that aborts after a death on another node",
        DEATHS_ARE_POLLED + THE_FIRST_DEATH_HEARD_OF_IS_THE_FIRST,
        r"\(death, fair\): an innocent rank is blamed: dead",
    ),
    Fix(
        "a crash, and then the launcher ends the job",
        DEATHS_ARE_POLLED + ONLY_WAITS_SHOW_A_FAILURE,
        r"\(death, fair\): afterwards, a failed job is healthy",
    ),
    Fix(
        "a crash, and then the launcher ends its node",
        DEATHS_ARE_POLLED,
        r"\(death, fair\): an innocent rank is blamed: unresponsive",
    ),
    Fix("a slow pass over the heartbeats", A_PASS_IS_ONE_STEP, r", slow reads\): no report"),
    Fix("a reporter that thaws after its stand-in's report", THE_NOTICE_IS_WRITTEN_UNREAD, r"no recovery"),
)


def simulate_without(fix: Fix, build: Path, scratch: Path) -> str:
    shutil.copytree(ROOT / "dump", scratch / "dump")
    for file, code, instead in fix.edits:
        (scratch / file).write_text((scratch / file).read_text().replace(code, instead))
    folders = {Path(file).parent for file, _, _ in fix.edits}
    for folder in folders:
        includes = [f'#include "{source}"\n' for source in sorted((scratch / folder).glob("*.cc"))]
        (scratch / f"{folder.name}.cc").write_text("".join(includes))
    parts = [*scratch.glob("*.cc"), *(build / "tests/protocol/simulate.p").glob("*.o")]
    libraries = ["-Wl,--start-group", *(build / "dump").glob("*.a"), "-Wl,--end-group", "-lhiredis"]
    flags = ["-std=c++20", "-O1", "-w", f"-I{scratch}", "-Wl,--gc-sections"]
    subprocess.run(["c++", *flags, *parts, *libraries, "-o", scratch / "simulate"], check=True)
    return subprocess.run([scratch / "simulate", "1", str(SEEDS)], capture_output=True, text=True).stdout


def main() -> int:
    missed = 0
    for fix in FIXES:
        with tempfile.TemporaryDirectory() as scratch:
            found = re.findall(fix.violation, simulate_without(fix, Path(sys.argv[1]), Path(scratch)))
        print(f"{fix.name}: found in {len(found)} of {SEEDS} seeds", flush=True)
        missed += not found
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
