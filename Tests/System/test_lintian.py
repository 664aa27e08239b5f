"""The packages, as Debian's own checker sees them."""

import re

import pytest

from beds.host import run
from beds.trees import PACKAGES, built_package


@pytest.mark.parametrize("name", PACKAGES)
def test_the_only_error_is_the_missing_licence(name):
    report = run("lintian", "--allow-root", "--no-cfg", "--fail-on", "none", built_package(name))
    assert re.findall(r"^E: \S+ (.*)", report, re.MULTILINE) == ["no-copyright-file"], report
