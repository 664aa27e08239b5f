"""Locking, changing a vault's keys, and logging out."""

import os
import signal

import pytest

from support.devicebind import NOT_FOUND, USAGE
from support.gates import PASSCODE
from support.memory import found_in, writable_pages
from support.programs import DEADLINE
from support.users import needs_root
from support.vault import FIELD, NEW_PASSWORD, PASSWORD, PIN, RECORD, VALUE, add_account
from support.vault_reader import VaultReader

DOCUMENT = b"minutes of the meeting" * 5000


def assert_whole(vault):
    assert VaultReader(vault).contents() == {RECORD: {FIELD: VALUE}, "minutes": DOCUMENT}
    assert vault.aliases == {vault.wrapper("password")["alias"]}
    assert len(vault.daemon.tpm.indices()) == 1


def test_a_device_lock_locks_the_vault_and_an_unlocked_device_does_not_open_it(local_vault):
    vault, client = local_vault.add_pin(), local_vault.daemon.client
    client.set_passcode(PASSCODE)
    with vault.shell(pin=PIN) as shell:
        shell.assert_reads()
        shell.process.send_signal(signal.SIGSTOP)
        client.lock()
        for secret in [{"pin": PIN}, {"password": PASSWORD}, {"recovery_code": vault.recovery_key}]:
            vault.refuses("DeviceLocked", **secret)
        client.unlock(PASSCODE)
        shell.process.send_signal(signal.SIGCONT)
        shell.assert_ends("has locked")
    with vault.shell(pin=PIN) as shell:
        vault.daemon.kill()
        assert shell.process.wait(DEADLINE) != 0


@needs_root
@pytest.mark.no_sanitizer
def test_an_unlocked_vault_keeps_only_subkeys_in_memory(local_vault):
    reader = VaultReader(local_vault)
    secrets = {"data key": reader.data_key, "subkey": reader.shelf_key("general")}
    secrets |= {"record key": reader.objects()[RECORD][2], "recovery key": local_vault.recovery_key.encode()}
    for secret in [{"password": PASSWORD}, local_vault.quickly]:
        with local_vault.shell(**secret) as shell:
            shell.assert_reads()
            shell.process.send_signal(signal.SIGSTOP)
            os.waitpid(shell.process.pid, os.WUNTRACED)
            assert found_in(list(writable_pages(shell.process.pid)), secrets) == {"subkey"}


def test_rekey_retires_all_that_opened_the_vault_but_the_password(local_vault):
    vault = local_vault.add_pin()
    stream = vault.add_document("minutes", DOCUMENT)
    old_files, old_reader, old_recovery_key = vault.stored_files(), VaultReader(vault), vault.recovery_key
    old_record_key = old_reader.objects()[RECORD][2]
    with vault.shell() as shell:
        vault.use_recovery_key(vault.call("rekey", password=PASSWORD)["recoveryKey"])
        shell.assert_ends("has locked")
    assert_whole(vault)
    assert VaultReader(vault).data_key != old_reader.data_key
    assert VaultReader(vault).objects()[RECORD][2] != old_record_key
    assert stream.read_bytes() == old_files[f"documents/{stream.name}"]
    vault.refuses("WrongSecret", recovery_code=old_recovery_key)
    vault.refuses("NoSuchFactor", pin=PIN)
    vault.restore(old_files).refuses("OtherDevice", password=PASSWORD)
    vault.refuses("OtherDevice", pin=PIN)


def test_rekey_keeps_every_field_on_both_shelves(local_vault):
    fields = {"\u00e9": "a letter", "empty": ""}
    records = {"letters": fields, "git/https://code.example.org:443": fields}
    for name in records:
        for field, value in fields.items():
            local_vault.put(name, field, value)
    local_vault.use_recovery_key(local_vault.call("rekey", password=PASSWORD)["recoveryKey"])
    assert VaultReader(local_vault).contents() == records | {RECORD: {FIELD: VALUE}}


def test_a_password_change_retires_the_old_password_in_copies_too(local_vault):
    vault = local_vault
    vault.add_document("minutes", DOCUMENT)
    first_files = vault.stored_files()
    vault.call("change-password", password=PASSWORD, new_password=NEW_PASSWORD)
    assert_whole(vault)
    vault.refuses("WrongSecret", password=PASSWORD)
    vault.restore(first_files).refuses("OtherDevice", password=PASSWORD)


def test_logout_leaves_nothing_usable_and_spares_other_accounts(leased_vault, new_vault, device):
    vault, own = leased_vault, leased_vault.aliases
    other = new_vault(device.daemon).init_leased(add_account(device))
    vault.add_document("minutes", DOCUMENT)
    files, keys = vault.stored_files(), set(device.daemon.client.aliases())
    assert vault.attempt("logout").status == USAGE
    with vault.shell() as shell:
        vault.call("logout", "--yes")
        shell.assert_ends("no vault", status=NOT_FOUND)
    assert (vault.state, vault.stored_files()) == ("unenrolled", {})
    assert set(device.daemon.client.aliases()) == keys - own
    vault.restore(files).refuses("OtherDevice")
    vault.refuses("OtherDevice", password=PASSWORD)
    other.assert_opens()
    assert other.call("check-in")["state"] == "locked"


@needs_root
def test_logout_destroys_keys_before_files_and_the_next_command_finishes_it(local_vault):
    vault = local_vault.add_pin()
    stream = vault.add_document("minutes", DOCUMENT)
    tracer = ["strace", "-qq", "-o", vault.folder / "trace", "-P", stream, "-e", "inject=/^(unlink|rmdir):signal=KILL"]
    assert vault.run("logout", "--yes", under=tracer, check=False).returncode == -signal.SIGKILL
    assert (vault.aliases, stream.exists()) == (set(), True)
    vault.refuses("NotEnrolled", status=NOT_FOUND)
    assert vault.stored_files() == {}


def test_logout_spares_the_users_own_files_in_the_folder(new_vault, file_daemon):
    own = {"notes.txt": b"beside it", "documents/thesis.odt": b"the only copy", "documents/drafts/one": b"deeper"}
    vault = new_vault(file_daemon).restore(own).init_local("--insecure-allow-software")
    vault.add_document("minutes", DOCUMENT)
    vault.call("logout", "--yes")
    assert (vault.stored_files(), vault.aliases) == (own, set())


def test_keys_of_a_folder_that_is_gone_are_listed_and_removed_only_on_confirmation(local_vault):
    vault, away = local_vault, local_vault.folder / "unmounted"
    vault.path.rename(away)
    status = vault.status()
    assert (status["state"], status["leftoverKeys"]) == ("unenrolled", [*vault.aliases])
    assert vault.attempt("logout").status == USAGE
    away.rename(vault.path)
    vault.assert_opens(password=PASSWORD)
    vault.path.rename(away)
    vault.call("logout", "--yes")
    assert vault.aliases == set()


def test_a_copy_from_before_the_vault_was_finished_takes_no_key_with_it(local_vault, new_vault):
    copy = new_vault(local_vault.daemon).copy_from(local_vault)
    copy.edit_header(stage="unfinished")
    assert copy.state == "unenrolled"
    assert copy.stored_files() == {}
    local_vault.assert_opens(password=PASSWORD)
