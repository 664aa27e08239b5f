"""scripts/check_imports.py, which `make lint` runs, on copies of the tree with one breach each."""

import copy
import runpy
import shutil

import pytest

from support.programs import CHECKOUT

CHECK = runpy.run_path(CHECKOUT / "scripts/check_imports.py")


@pytest.fixture(scope="module")
def declared():
    return CHECK["read_modules"](CHECKOUT)


@pytest.fixture
def rules(declared, tmp_path):
    """The real table and manifest, and no sources."""
    (tmp_path / "docs").mkdir()
    shutil.copy(CHECKOUT / "docs/architecture.md", tmp_path / "docs")
    made = CHECK["Rules"](tmp_path, copy.deepcopy(declared))
    assert list(made.breaches()) == []
    return made


@pytest.mark.parametrize(
    ("module", "line", "words"),
    [
        ("KeystorePOSIX", "import KeystoreJSON", "not below it"),
        ("KeystoreVarlink", "import KeystoreTPMStructures", "not below it"),
        ("keystorectl", "import KeystoreCore", "for the daemon alone"),
        ("LinuxHost", "internal import CTSS2", "for TPMBackend alone"),
        ("KeystoreCore", "internal import CSystemd", "for DBus and LinuxHost"),
        ("KeystoreCore", "import DBus", "not for KeystoreCore"),
        ("KeystoreCore", "import KeystoreVarlink", "not for KeystoreCore"),
        ("KeystoreCore", "let made = try UnixSocket.connect(to: path)", "uses a socket"),
        ("KeystoreCore", "let state: Guarded<Int> = Guarded(0)", "without a LockRank"),
        ("KeystoreCore", "switch method {\n    case .pin: true\n    default: false\n}", "has a default"),
        ("KeystoreCore", "switch method { case .pin: true; @unknown default: false }", "has a default"),
        ("KeystoreCore", "switch method {\n    case .pin: true\n    case _: false\n}", "has a default"),
        ("RelyingParty", "import CommandKit", "for Commands and Programs alone"),
        ("SSHAgent", "import KeystoreVarlink", "not for Adapters"),
        ("KeystoreJSON", "import Foundation", "not in the table"),
        (
            "KeystoreJSON",
            "import Glibc; @preconcurrency public import struct FoundationEssentials.Data",
            "not in the table",
        ),
        ("KeystoreFoundation", "import Foundation", "not in the table"),
        ("KeystoreDatabase", "import CKeystoreSQLite", "needs `internal import`"),
        ("KeystoreClient", "import KeystoreCryptography", "Package.swift does not give"),
    ],
)
def test_a_line_that_breaks_a_rule_is_named(rules, module, line, words):
    path = rules.modules[module].path / "Inner/Planted.swift"
    (rules.root / path).parent.mkdir(parents=True)
    (rules.root / path).write_text(f"// import Dispatch\n{line}\n")
    found = list(rules.breaches())
    assert all(each.startswith(f"{path}: ") and "Dispatch" not in each for each in found)
    assert any(words in each for each in found)


@pytest.mark.parametrize(
    ("module", "used", "words"),
    [
        ("KeystoreAPI", "KeystoreClient", "not below it"),
        ("devicevault", "KeystoreFileBackend", "for the daemon alone"),
        ("KeystoreVarlink", "KeystoreCryptography", "KeystoreClient links CKeystoreOpenSSL"),
        ("KeystoreAppAPI", "KeystoreCryptography", "KeystoreFoundation links CKeystoreOpenSSL"),
        ("keystorectl", "KeystoreFoundation", "not below it"),
        ("keystored", "KeystoreTesting", "not below it"),
        ("KeystoreTesting", "LinuxHost", "KeystoreTesting pulls in LinuxHost, which lacks the prefix"),
        ("LinuxHost", "CommandKit", "for Commands and Programs alone"),
        ("SealedStream", "SSHWire", "SealedStream pulls in SSHWire, which lacks the prefix"),
        ("KeystorePOSIX", "CMemoryFile", "OfflineVault pulls in CMemoryFile, which lacks the prefix"),
    ],
)
def test_a_dependency_that_breaks_a_rule_is_named(rules, module, used, words):
    rules.modules[module].dependencies.append(used)
    assert any(each.startswith("Package.swift: ") and words in each for each in rules.breaches())


def test_a_program_that_is_declared_a_product_is_named(rules):
    rules.modules["keystorectl"].is_product = True
    assert any("keystorectl pulls in CommandKit" in each for each in rules.breaches())


def test_the_core_may_give_a_dictionary_a_default(rules):
    assert list(rules.in_source(rules.modules["KeystoreCore"], "uses[epoch, default: 0] += 1\n")) == []


def test_the_table_lists_every_module_and_no_other(rules):
    rules.places["Gone"] = rules.places.pop("PAM")
    assert [("Gone" in each, "lacks PAM" in each) for each in rules.breaches()] == [(True, False), (False, True)]
