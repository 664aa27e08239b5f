"""A copy of a vault deletes none of its original's keys, and a vault that is moved or restored keeps its own."""

import shutil

import pytest

from support.devicebind import USAGE
from support.gates import PASSCODE
from support.vault import NEW_PASSWORD, PASSWORD, PIN, revoke

NEW_PIN = "758264"


def move(vault, name):
    vault.path = vault.path.rename(vault.folder / name)


def test_nothing_that_is_done_in_a_copy_reaches_the_original(local_vault, new_vault):
    vault = local_vault.add_pin()
    keys = vault.aliases
    for words, secrets in [
        (["factor", "remove", "pin"], {}),
        (["factor", "add", "pin"], {"password": PASSWORD, "new_pin": NEW_PIN}),
        (["change-password"], {"password": PASSWORD, "new_password": NEW_PASSWORD}),
        (["recover"], vault.quickly | {"new_password": NEW_PASSWORD}),
        (["rekey"], {"password": PASSWORD}),
    ]:
        copy = new_vault(vault.daemon).copy_from(vault)
        assert "devicevault claim" in copy.run(*words, **secrets).stderr
        assert set(copy.status()["keysOfOtherFolders"]) == keys
        copy.call("logout", "--leftovers", "--yes")
        copy.call("logout", "--yes")
        assert (vault.aliases, copy.stored_files()) == (keys, {}), words
    vault.assert_opens(password=PASSWORD)
    vault.assert_opens(pin=PIN)


def test_a_copy_spares_an_original_that_has_moved(local_vault, new_vault):
    vault, keys = local_vault, local_vault.aliases
    earlier = new_vault(vault.daemon).copy_from(vault)
    move(vault, "elsewhere")
    later = new_vault(vault.daemon).copy_from(vault)
    for copy in (earlier, later):
        copy.call("logout", "--yes")
    assert vault.aliases == keys


@pytest.mark.parametrize("how", ["renamed", "restored", "renamed and restored", "of format 1, opened and renamed"])
def test_a_vault_that_is_renamed_or_restored_in_place_retires_its_own_keys(local_vault, how):
    vault, first = local_vault, local_vault.aliases
    if "format 1" in how:
        vault.make_format_1().assert_opens()
    if "renamed" in how:
        move(vault, "elsewhere")
    if "restored" in how:
        vault.assert_opens()
        vault.restore(vault.stored_files())
    vault.call("change-password", password=PASSWORD, new_password=NEW_PASSWORD)
    assert vault.aliases == {vault.wrapper("password")["alias"]} != first
    move(vault, "further")
    vault.call("logout", "--yes")
    assert vault.aliases == set()


def test_a_vault_that_was_set_aside_spares_the_backup_in_its_place(local_vault):
    vault, home, keys = local_vault, local_vault.path, local_vault.aliases
    move(vault, "aside")
    shutil.copytree(vault.path, home)
    vault.assert_opens()
    vault.call("logout", "--yes")
    assert vault.aliases == keys


def test_a_vault_on_a_new_path_can_change_and_then_claim_what_it_left(local_vault, new_vault):
    vault, first = new_vault(local_vault.daemon).copy_from(local_vault), local_vault.aliases
    shutil.rmtree(local_vault.path)
    vault.call("change-password", password=PASSWORD, new_password=NEW_PASSWORD)
    assert vault.attempt("claim").status == USAGE
    assert set(vault.status()["keysOfOtherFolders"]) == first
    vault.call("claim", "--yes")
    assert vault.aliases == {vault.wrapper("password")["alias"]} != first
    vault.assert_opens(password=NEW_PASSWORD)


@pytest.mark.parametrize("how", ["claimed by a copy", "renamed", "renamed, and restored to the old path"])
def test_the_folder_that_a_vault_has_left_deletes_none_of_its_keys(local_vault, new_vault, how):
    former, vault = local_vault, new_vault(local_vault.daemon).copy_from(local_vault)
    if how == "claimed by a copy":
        vault.call("claim", "--yes")
    else:
        backup = vault.path.rename(vault.folder / "backup")
        former.path.rename(vault.path)
        vault.assert_opens()
        if "restored" in how:
            backup.rename(former.path)
    former.attempt("logout", "--leftovers", "--yes")
    former.attempt("logout", "--yes")
    assert not (former.path / "vault.db").exists()
    vault.assert_opens(password=PASSWORD)
    vault.call("logout", "--yes")
    assert vault.aliases == set()


def test_keys_that_are_newer_than_a_restored_backup_are_listed_and_kept(local_vault):
    vault, backup = local_vault, local_vault.stored_files()
    newer = vault.add_pin().wrapper("pin")["alias"]
    vault.restore(backup).assert_opens()
    assert vault.status()["leftoverKeys"] == [newer]
    vault.call("logout", "--leftovers", "--yes")
    assert vault.aliases == {vault.wrapper("password")["alias"]}


def test_a_revocation_that_a_copy_hears_takes_the_keys_of_all(leased_vault, new_vault, site):
    copy = new_vault(leased_vault.daemon).copy_from(leased_vault)
    revoke(site)
    copy.refuses("Revoked")
    assert leased_vault.aliases == set()


def test_a_claim_takes_the_passcode_of_a_locked_keystore_from_its_file(local_vault, new_vault):
    daemon = local_vault.daemon
    copy = new_vault(daemon).copy_from(local_vault)
    daemon.client.set_passcode(PASSCODE)
    daemon.client.lock()
    copy.call("claim", "--yes", passcode=PASSCODE)
    assert copy.status()["keysOfOtherFolders"] == []
