"""A store belongs to one TPM, which it shares with an owner and with other programs."""

import shutil

import pytest

from support.client import refused
from support.judges import assert_signs, assert_unavailable, wait_for_recovery
from support.relay import Command, Response
from support.users import needs_root

STORAGE_HANDLE = 0x81000001
FIXED = "fixedtpm|fixedparent|sensitivedataorigin|userwithauth|noda"
OWNER_AUTH = "keystored.tpm-owner-auth"

either_loss = pytest.mark.parametrize(("event", "cause"), [("clear", "cleared"), ("replace", "replaced")])


@pytest.fixture
def unstarted(new_daemon):
    """A daemon whose chip the test prepares. Whatever the test does, the daemon must not administer the chip."""
    daemon = new_daemon("tpm")
    yield daemon
    assert not {exchange.code for exchange in daemon.relay.exchanges} & {
        Command.CLEAR,
        Command.EVICT_CONTROL,
        Command.HIERARCHY_CHANGE_AUTH,
        Command.DICTIONARY_ATTACK_LOCK_RESET,
        Command.DICTIONARY_ATTACK_PARAMETERS,
    }


def assert_works_across_a_reboot(daemon):
    key = daemon.start().client.create("key")
    assert key["securityLevel"] == "tpm"
    assert daemon.stop() == 0
    daemon.tpm.reboot()
    with daemon.relay.recording() as exchanges:
        assert_signs(daemon.start().client, key)
    # Proving an owner password takes a throwaway key in the null hierarchy, to salt the session.
    hierarchies = [exchange.command[10:14].hex() for exchange in exchanges if exchange.code == Command.CREATE_PRIMARY]
    salt = ["40000007"] if daemon.credentials.exists() else []
    assert hierarchies in ([], [*salt, "40000001"])


@either_loss
def test_a_lost_tpm_is_named_at_the_next_start_and_the_store_is_kept(tpm_daemon, event, cause):
    tpm_daemon.client.create("key", securityLevel="software")
    assert tpm_daemon.stop() == 0
    before = tpm_daemon.stored_files()
    getattr(tpm_daemon.tpm, event)()

    problem = assert_unavailable(tpm_daemon.start().client, cause)
    assert ("cleared" in problem) == (event == "clear")
    assert "reset" in problem
    assert tpm_daemon.stop() == 0
    assert tpm_daemon.stored_files() == before


@either_loss
def test_a_tpm_lost_under_a_running_daemon_is_named_and_signs_nothing(tpm_daemon, event, cause):
    assert_signs(tpm_daemon.client, tpm_daemon.client.create("key"))
    getattr(tpm_daemon.tpm, event)()
    with refused("BackendUnavailable") as caught:
        tpm_daemon.client.sign("key", b"m")
    assert cause in caught.value.parameters["reason"]
    assert_unavailable(tpm_daemon.client, cause)


def test_a_store_copied_to_another_machine_is_useless_there(tpm_daemon, new_daemon):
    key = tpm_daemon.client.create("key", securityLevel="software")
    assert tpm_daemon.stop() == 0
    elsewhere = new_daemon("tpm")
    shutil.copytree(tpm_daemon.state, elsewhere.state)
    assert_unavailable(elsewhere.start().client, "replaced")
    assert_signs(tpm_daemon.start().client, key)


@needs_root
@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
def test_reset_gives_a_working_store_after_a_clear(tpm_daemon, restart):
    tpm_daemon.client.create("key")
    tpm_daemon.tpm.clear()
    client = (tpm_daemon.restart() if restart else tpm_daemon).client
    client.call("Reset")
    assert client.status().get("problem") is None
    assert_signs(client, client.create("key"))
    assert len(list(tpm_daemon.state.glob("set-aside-*/keystore.db"))) == 1


def test_a_tpm_that_is_late_at_start_is_used_once_it_is_there(tpm_daemon):
    key = tpm_daemon.client.create("key")
    assert tpm_daemon.stop() == 0
    tpm_daemon.tpm.power_off()
    assert_unavailable(tpm_daemon.start().client, "cannot be reached")
    tpm_daemon.tpm.power_on()
    wait_for_recovery(tpm_daemon.client)
    assert_signs(tpm_daemon.client, key)


def test_auto_makes_the_store_on_the_tpm(unstarted):
    unstarted.backend = "auto"
    assert_works_across_a_reboot(unstarted)
    assert unstarted.client.status()["backend"] == "tpm"


def test_auto_never_takes_a_failing_tpm_as_a_reason_to_use_the_file(unstarted):
    unstarted.backend = "auto"
    unstarted.relay.fail(None, Response.FAILURE)
    assert_unavailable(unstarted.start().client)
    assert not (unstarted.state / "device.key").exists()
    unstarted.relay.restore()
    wait_for_recovery(unstarted.client)
    assert unstarted.client.create("key")["securityLevel"] == "tpm"


def test_auto_keeps_a_file_store_when_a_tpm_appears(unstarted):
    unstarted.backend = "file"
    key = unstarted.start().client.create("key")
    unstarted.backend = "auto"
    assert unstarted.restart().client.status()["backend"] == "file"
    assert_signs(unstarted.client, key)
    assert unstarted.relay.exchanges == []


@pytest.mark.parametrize(("first", "second"), [("tpm", "file"), ("file", "tpm")])
def test_a_store_stays_on_the_backend_that_made_it(unstarted, first, second):
    unstarted.backend = first
    key = unstarted.start().client.create("key")
    unstarted.backend = second
    assert_unavailable(unstarted.restart().client, first)
    unstarted.backend = first
    assert_signs(unstarted.restart().client, key)


@pytest.mark.parametrize("algorithm", ["rsa2048:aes128cfb", "ecc256:aes128cfb"])
def test_a_storage_key_at_the_usual_handle_serves_despite_an_owner_password(unstarted, algorithm):
    unstarted.tpm.persist_primary(STORAGE_HANDLE, "-G", algorithm, "-a", f"{FIXED}|restricted|decrypt")
    unstarted.tpm.tool("changeauth", "-c", "owner", "hunter2")
    assert_works_across_a_reboot(unstarted)


@pytest.mark.parametrize("ending", [b"", b"\n", b"\r\n"])
def test_an_owner_password_is_asked_for_and_taken_from_the_credential(unstarted, ending):
    unstarted.tpm.tool("changeauth", "-c", "owner", "hunter2")
    assert OWNER_AUTH in assert_unavailable(unstarted.start().client, "owner password")
    unstarted.set_credential(OWNER_AUTH, b"hunter3")
    assert_unavailable(unstarted.restart().client, "owner password")
    assert unstarted.stop() == 0

    unstarted.set_credential(OWNER_AUTH, b"hunter2" + ending)
    assert_works_across_a_reboot(unstarted)
    assert "hunter" not in unstarted.log
    assert [exchange for exchange in unstarted.relay.exchanges if b"hunter" in exchange.command] == []


@pytest.mark.parametrize("algorithm", ["p256", "aes256"])
@pytest.mark.parametrize("level", ["tpm", "software"])
def test_nothing_is_sealed_after_a_clear(tpm_daemon, algorithm, level):
    client = tpm_daemon.client
    client.create("box", algorithm, purpose="seal", securityLevel=level)
    client.seal("box", b"before")
    tpm_daemon.tpm.clear()
    with refused("BackendUnavailable"):
        client.seal("box", b"after")


def test_an_owner_password_set_later_is_not_mistaken_for_a_clear(unstarted):
    key = unstarted.start().client.create("key")
    assert unstarted.stop() == 0
    unstarted.tpm.tool("changeauth", "-c", "owner", "hunter2")
    assert "cleared" not in assert_unavailable(unstarted.start().client, "owner password")
    unstarted.set_credential(OWNER_AUTH, b"hunter2")
    assert_signs(unstarted.restart().client, key)


def test_an_endorsement_password_does_not_stop_a_store(unstarted):
    unstarted.tpm.tool("changeauth", "-c", "endorsement", "hunter2")
    assert_works_across_a_reboot(unstarted)


FOREIGN_KEYS = {
    "a signing key": ["-G", "ecc256:ecdsa", "-a", f"{FIXED}|sign"],
    "a storage key with a password": ["-G", "ecc256:aes128cfb", "-a", f"{FIXED}|restricted|decrypt", "-p", "theirs"],
    "a storage key under lockout": ["-G", "ecc256:aes128cfb", "-p", "theirs"],
}


@pytest.mark.parametrize("kind", FOREIGN_KEYS)
def test_a_foreign_key_at_the_usual_handle_is_left_alone(unstarted, kind):
    unstarted.tpm.persist_primary(STORAGE_HANDLE, *FOREIGN_KEYS[kind])
    assert_works_across_a_reboot(unstarted)
    assert unstarted.tpm.handles("persistent") == [STORAGE_HANDLE]
    assert unstarted.tpm.variable("TPM2_PT_LOCKOUT_COUNTER") == 0


def test_a_foreign_key_and_an_owner_password_together_are_explained(unstarted):
    unstarted.tpm.persist_primary(STORAGE_HANDLE, *FOREIGN_KEYS["a signing key"])
    unstarted.tpm.tool("changeauth", "-c", "owner", "hunter2")
    assert OWNER_AUTH in assert_unavailable(unstarted.start().client, "owner password")


def test_a_storage_key_that_appears_later_does_not_strand_the_store(unstarted):
    key = unstarted.start().client.create("key")
    assert unstarted.stop() == 0
    unstarted.tpm.persist_primary(STORAGE_HANDLE, "-G", "rsa2048:aes128cfb", "-a", f"{FIXED}|restricted|decrypt")
    assert_signs(unstarted.start().client, key)


@needs_root
def test_a_reset_does_not_drop_to_the_file_because_the_tpm_is_off(tpm_daemon):
    key = tpm_daemon.client.create("key")
    assert tpm_daemon.stop() == 0
    tpm_daemon.tpm.power_off()
    tpm_daemon.backend = "auto"
    with refused("BackendUnavailable") as caught:
        tpm_daemon.start().client.call("Reset")
    assert "set the backend to file" in caught.value.parameters["reason"]
    tpm_daemon.tpm.power_on()
    assert_signs(tpm_daemon.restart().client, key)
