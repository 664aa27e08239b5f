"""Names of format 1, which kept the spellings of one text apart."""

import pytest

from support.devicebind import NOT_FOUND
from support.faulty_disk import Fault, FaultyDisk
from support.vault import FIELD, PASSWORD, RECORD, VALUE
from support.vault_reader import VaultReader

# Three spellings of one letter.
COMPOSED, DECOMPOSED, MIXED = "\u1ec7", "e\u0323\u0302", "\u00ea\u0323"
RECORDS = {
    COMPOSED: {COMPOSED: "1", DECOMPOSED: "2"},
    DECOMPOSED: {DECOMPOSED: "3", "empty": ""},
    f"git/{DECOMPOSED}": {"field": "4"},
    f"git/{MIXED}": {"field": "5"},
    f"single {MIXED}": {MIXED: "6"},
}


@pytest.fixture
def vault(new_vault, file_daemon):
    vault = new_vault(file_daemon).init_local("--insecure-allow-software").make_format_1()
    for name, fields in RECORDS.items():
        VaultReader(vault).add_as_format_1(name, fields)
    return vault


def assert_whole(vault):
    assert VaultReader(vault).contents() == RECORDS | {RECORD: {FIELD: VALUE}}
    for name, fields in RECORDS.items():
        assert {field: vault.read("get", name, field).decode() for field in fields} == fields
    assert vault.read("get", f"single {COMPOSED}", DECOMPOSED) == b"6"


def test_every_twin_is_kept_by_an_upgrade_and_a_rekey(vault):
    assert_whole(vault)
    assert (vault.sql("PRAGMA user_version"), vault.header["twins"]) == ([(2,)], 2)
    vault.use_recovery_key(vault.call("rekey", password=PASSWORD)["recoveryKey"])
    assert_whole(vault)


def test_they_open_on_a_disk_that_cannot_take_the_upgrade(vault):
    disk = FaultyDisk(vault.path)
    vault.environment |= disk.variables
    disk.spoil(1, Fault.READ_ONLY)
    assert_whole(vault)
    assert vault.sql("PRAGMA user_version") == [(1,)]


def test_a_twin_is_changed_and_removed_alone_and_the_other_then_takes_every_spelling(vault):
    vault.put(COMPOSED, DECOMPOSED, "new")
    assert VaultReader(vault).contents()[COMPOSED] == {COMPOSED: "1", DECOMPOSED: "new"}
    vault.call("rm", COMPOSED, **vault.quickly)
    assert vault.read("get", COMPOSED, COMPOSED) == b"3"
    vault.call("rm", MIXED, **vault.quickly)
    vault.fails(NOT_FOUND, "NotFound", "list", DECOMPOSED, **vault.quickly)
