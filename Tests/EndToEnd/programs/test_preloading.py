"""The programs under a preloaded library."""

import pytest

from support.programs import c_library, program, run

pytestmark = pytest.mark.no_sanitizer


@pytest.mark.parametrize("name", ["keystorectl", "devicebind", "devicevault", "devicebind-server", "keystored-prints"])
def test_a_program_reads_its_arguments_after_the_environment_has_moved(name):
    preloaded = {"LD_PRELOAD": str(c_library("sets_a_variable"))}
    assert run(program(name), "--version", env=preloaded).stdout == run(program(name), "--version").stdout
