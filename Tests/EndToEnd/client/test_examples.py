"""The Swift in the docs compiles as an app's would: that of today's pages, and that of each release."""

import re

import pytest

from support import interfaces
from support.programs import CHECKOUT, run

pytestmark = pytest.mark.no_sanitizer

RELEASED = sorted((CHECKOUT / "Tests/Compatibility/examples").glob("*/*"))
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
BLOCKS = {
    f"{page.relative_to(CHECKOUT)}:{number}": block
    for page in [*PAGES, *(path for path in RELEASED if path.is_file())]
    for number, block in enumerate(re.findall(r"^```swift\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
    if block.startswith("import ")
}
# What the pages leave to the reader.
GIVEN = """
import SecretMemory

let input: Int32 = 0, output: Int32 = 1, cacheFolder = "cache", balance = SecretBytes(copying: [])
func askForPassword() -> SecretBytes { SecretBytes(copying: []) }
"""


def complaints(*files):
    options = ["-typecheck", "-swift-version", "6", "-module-name", "Example", *interfaces.module_options()]
    result = run("swiftc", *options, *files, text=True, check=False, timeout=300)
    return result.returncode, result.stderr


def test_the_first_release_is_kept():
    assert len([name for name in BLOCKS if "/0.1.0/" in name]) == 4


@pytest.mark.parametrize("program", [path for path in RELEASED if path.is_dir()], ids=lambda path: path.name)
def test_a_released_program_compiles(program):
    assert complaints(*program.iterdir()) == (0, "")


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_of_a_page_compiles(name, tmp_path):
    (tmp_path / "main.swift").write_text(BLOCKS[name])
    (tmp_path / "Given.swift").write_text(GIVEN)
    assert complaints(*tmp_path.iterdir()) == (0, "")
