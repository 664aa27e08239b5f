"""Which skipped tests fail a run of CI."""

import shutil
import sys

import pytest

from support.programs import CHECKOUT, run

ABSENT = "the public samples are absent"


@pytest.mark.parametrize("has_samples", [False, True])
@pytest.mark.parametrize("reason", [ABSENT, "it needs root"])
@pytest.mark.parametrize("form", ['<skipped message="{}"/>', "<skipped>{}</skipped>"], ids=["pytest", "swift"])
def test_only_the_tests_of_absent_samples_may_be_skipped(tmp_path, has_samples, reason, form):
    (scripts := tmp_path / "clone/scripts").mkdir(parents=True)
    if has_samples:
        (tmp_path / "shared/data/public").mkdir(parents=True)
    (tmp_path / "unit.xml").write_text(f'<testsuite><testcase name="a">{form.format(reason)}</testcase></testsuite>')
    script = shutil.copy(CHECKOUT / "scripts/check_reports.py", scripts)
    result = run(sys.executable, script, tmp_path / "unit", check=False)
    assert (result.returncode == 0) == (reason == ABSENT and not has_samples)
    assert reason.encode() in result.stdout + result.stderr
