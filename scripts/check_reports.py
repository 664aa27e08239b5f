"""Fails unless the JUnit reports of each suite show that tests ran and that none was skipped."""

import sys
from pathlib import Path
from xml.etree import ElementTree


def faults(reports: list[Path]) -> list[str]:
    cases: list[ElementTree.Element] = [
        case for report in reports for case in ElementTree.parse(report).iter("testcase")
    ]
    if not cases:
        return ["no test ran"]
    return [
        f"skipped: {case.get('classname')} {case.get('name')}" for case in cases if case.find("skipped") is not None
    ]


def main(prefixes: list[str]) -> int:
    """Each argument is the start of one suite's report names: Swift writes a file for each testing library."""
    found: list[str] = [
        f"{prefix}: {fault}"
        for prefix in map(Path, prefixes)
        for fault in faults(sorted(prefix.parent.glob(f"{prefix.name}*.xml")))
    ]
    for line in found:
        print(line, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("usage: check_reports.py REPORT_PREFIX...")
    sys.exit(main(sys.argv[1:]))
