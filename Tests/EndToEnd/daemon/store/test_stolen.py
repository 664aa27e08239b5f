"""What a program other than the daemon can do with the whole state folder and the TPM."""

import pytest

from support.client import refused
from support.gates import (
    AFTER_FIRST_UNLOCK,
    ALWAYS,
    BY_PASSCODE,
    NEW_PASSCODE,
    PASSCODE,
    PIN,
    WHEN_UNLOCKED,
    WRONG,
    create_with_pin,
    outcome,
)
from support.judges import verify
from support.store import Shut, StolenStore


def create_keys(daemon, name, policy):
    return [daemon.client.create(f"{name}/{level}", securityLevel=level, policy=policy) for level in daemon.levels]


def steal(daemon):
    """The daemon is killed, so that it tidies nothing away and leaves the chip to the thief."""
    daemon.kill()
    return StolenStore(daemon)


def assert_thief_signs(store, keys, **secrets):
    for key in keys:
        verify(key, b"stolen", store.sign(key["alias"], b"stolen", **secrets))


def assert_thief_fails(store, keys, **secrets):
    for key in keys:
        with pytest.raises(Shut):
            store.sign(key["alias"], b"stolen", **secrets)


def test_without_a_passcode_the_lock_is_only_the_daemons(daemon):
    keys = create_keys(daemon, "always", ALWAYS) + create_keys(daemon, "unlocked", WHEN_UNLOCKED)
    daemon.client.lock()
    assert_thief_signs(steal(daemon), keys)


def test_with_a_passcode_a_locked_key_opens_to_nothing_else(daemon):
    ungated, gated = create_keys(daemon, "always", ALWAYS), create_keys(daemon, "older", WHEN_UNLOCKED)
    assert daemon.stop() == 0
    earlier_secret = StolenStore(daemon).user_secret()
    daemon.start().client.set_passcode(PASSCODE)
    for name, policy in [
        ("default", {}),
        ("newer", WHEN_UNLOCKED),
        ("first", AFTER_FIRST_UNLOCK),
        ("asking", BY_PASSCODE),
    ]:
        gated += create_keys(daemon, name, policy)
    daemon.client.lock()

    store = steal(daemon)
    assert_thief_signs(store, ungated)
    assert_thief_fails(store, gated)
    assert_thief_fails(store, gated, user_secret=earlier_secret)
    with pytest.raises(Shut):
        store.user_secret(WRONG)
    assert_thief_signs(store, gated, user_secret=store.user_secret(PASSCODE))


def test_a_key_with_a_pin_opens_to_nothing_else(daemon):
    keys = [create_with_pin(daemon.client, level, securityLevel=level) for level in daemon.levels]
    store = steal(daemon)
    assert_thief_fails(store, keys)
    assert_thief_fails(store, keys, pin=WRONG)
    assert_thief_signs(store, keys, pin=PIN)


def test_a_first_passcode_leaves_no_old_wrapping_in_the_database_or_its_log(daemon):
    for n in range(30):
        create_keys(daemon, str(n), WHEN_UNLOCKED)
    old = StolenStore(daemon)
    assert len(old.wrappings_left_in(daemon.stored_files())) > 30
    daemon.client.delete("0/software")
    daemon.client.set_passcode(PASSCODE)
    assert old.wrappings_left_in(daemon.stored_files()) == []


def test_a_change_leaves_nothing_that_the_old_passcode_opens(daemon):
    daemon.client.set_passcode(PASSCODE)
    old = StolenStore(daemon)
    assert old.wrappings_left_in(daemon.stored_files())
    daemon.client.set_passcode(NEW_PASSCODE, current=PASSCODE, newRecoveryCode=True)
    assert old.wrappings_left_in(daemon.stored_files()) == []


def test_a_key_whose_policy_is_edited_out_is_invalidated(daemon):
    daemon.client.create("key", policy=WHEN_UNLOCKED)
    assert daemon.stop() == 0
    daemon.sql("UPDATE keys SET facts = replace(facts, 'whenUnlocked', 'always')")
    with refused("KeyInvalidated", reason="damaged"):
        daemon.start().client.sign("key", b"m")


def test_deleting_the_users_row_opens_no_key(daemon):
    daemon.client.set_passcode(PASSCODE)
    daemon.client.create("key", policy=WHEN_UNLOCKED)
    assert daemon.stop() == 0
    daemon.sql("DELETE FROM users")
    assert outcome(daemon.start().client.sign, "key", b"m") == "KeyInvalidated"
    daemon.client.set_passcode(NEW_PASSCODE)
    assert outcome(daemon.client.sign, "key", b"m") == "KeyInvalidated"
