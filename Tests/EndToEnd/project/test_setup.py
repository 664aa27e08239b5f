"""scripts/setup on a system without apt. A copy runs, with its own list of needs, so nothing can be installed."""

import os
import shutil
from pathlib import Path

import pytest

from support.programs import CHECKOUT, run

ABSENT = ["absent/header.h", "libabsent.so.1", "absent/module.so", "absent-program", "/absent/file"]


@pytest.fixture
def setup(tmp_path):
    programs, scripts = tmp_path / "bin", tmp_path / "scripts"
    programs.mkdir()
    scripts.mkdir()
    for folder in os.get_exec_path():
        for program in Path(folder).glob("*"):
            if not program.name.startswith(("apt", "dpkg")) and not (programs / program.name).is_symlink():
                (programs / program.name).symlink_to(program)

    def run_with(needs, *jobs):
        (scripts / "needs.txt").write_text("".join(f"{line}\n" for line in needs))
        script = shutil.copy(CHECKOUT / "scripts/setup", scripts)
        return run(script, *jobs, env={"PATH": str(programs)}, text=True, check=False)

    return run_with


def listed(result):
    return [line.split()[0] for line in result.stderr.splitlines() if line.startswith("  ")]


def test_all_that_debian_installed_for_the_tests_is_recognised(setup):
    # This leaves out the comments, and the rows that are for one release only.
    rows = [line.split() for line in (CHECKOUT / "scripts/needs.txt").read_text().splitlines() if line[:1].isalpha()]
    needs = [f"package {provides} build" for _, provides, *jobs in rows if {"build", "test"} & set(jobs)]
    assert "package cbor.h build" in needs
    result = setup(needs, "build")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_build_stops_with_what_it_lacks_and_the_next_step(setup):
    needs = [f"old/new {name} build" for name in [*ABSENT, "stdio.h", "libc.so.6", "sh"]]
    result = setup([*needs, "other absent-for-another-job fuzz"], "build")
    assert (result.returncode, listed(result)) == (1, ABSENT)
    assert "Debian has it in new" in result.stderr and "then run make again" in result.stderr


def test_a_missing_tool_is_listed_and_does_not_stop_the_build(setup):
    result = setup(["libc6-dev stdio.h build", "tool absent-program demo-tpm"], "build", "demo-tpm")
    assert (result.returncode, listed(result)) == (0, ["absent-program"])


@pytest.mark.parametrize("jobs", [[], [""], ["build", "nonsense"], ["build deb"]])
def test_an_unknown_job_is_a_usage_error(setup, jobs):
    result = setup([], *jobs)
    assert result.returncode == 2 and "usage:" in result.stderr
