"""Fails unless the JUnit reports of each suite show that tests ran and that none was skipped.

Only where the public samples are absent may the tests that read them be skipped.
"""

import sys
from pathlib import Path
from xml.etree import ElementTree

SAMPLES: Path = Path(__file__).resolve().parents[2] / "shared/data/public"
ABSENCE: str = "the public samples are absent"


def faults(reports: list[Path]) -> list[str]:
    cases = [case for report in reports for case in ElementTree.parse(report).iter("testcase")]
    if not cases:
        return ["no test ran"]
    found = []
    for case in cases:
        if (skip := case.find("skipped")) is None:
            continue
        name, reason = f"{case.get('classname')} {case.get('name')}", skip.get("message") or skip.text or ""
        if reason.strip() == ABSENCE and not SAMPLES.exists():
            print(f"skipped, since {ABSENCE}: {name}")
        else:
            found.append(f"skipped: {name}: {reason}")
    return found


def main(prefixes: list[str]) -> int:
    """Each argument is the start of one suite's report names: Swift writes a file for each testing library."""
    found = [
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
