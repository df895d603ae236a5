"""Prints one line of totals for several test runners: count_tests.py JUNIT_FILE EXIT_STATUS..."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    if "skipped" in tags or case.get("status") == "notrun":
        return "skipped"
    return "passed"


def count(report: Path, status: int) -> Counter[str]:
    """A runner that fails without blaming a test, as by a crash, counts as one failure."""
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
    counts = Counter(map(outcome, cases))
    if status != 0:
        counts["failed"] = max(counts["failed"], 1)
    return counts


def main(arguments: list[str]) -> int:
    total: Counter[str] = Counter()
    for report, status in zip(arguments[::2], arguments[1::2], strict=True):
        total += count(Path(report), int(status))
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
