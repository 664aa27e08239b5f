"""Renaming, restricting and watching keys, in a real daemon and in the files that it leaves."""

import json

import pytest

from support.client import ATTESTATION, decode, refused
from support.endorsed import CHALLENGE, SCOPE
from support.fixtures import CONTEXT, FIXTURES, MESSAGE, notes_in, renew_lease
from support.gates import ALWAYS, PASSCODE, PIN, WHEN_UNLOCKED
from support.judges import assert_signs, verify
from support.store import Shut, StolenStore


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        ("GetKey", {}),
        ("DeleteKey", {}),
        ("RenameKey", {"newAlias": "moved"}),
        ("RestrictKey", {"policy": {"maxUses": 1}}),
        ("SetAttributes", {"attributes": {"a": "b"}}),
        ("UpdateAttributes", {"set": {"a": "b"}}),
        ("SetCertificates", {"certificates": []}),
        (f"{ATTESTATION}.AttestX509", {"challenge": CHALLENGE}),
    ],
)
def test_a_call_with_an_id_spares_the_key_that_took_the_alias(file_daemon, method, parameters):
    client = file_daemon.client
    old = client.create("key")
    client.delete("key")
    new = client.create("key")
    with refused("KeyNotFound", alias="key"):
        client.call(method, alias="key", id=old["id"], **parameters)
    assert client.keys() == [new]
    client.call(method, alias="key", id=new["id"], **parameters)


def test_a_stolen_store_has_a_restricted_key_only_behind_its_new_gates(daemon):
    client = daemon.client
    client.set_passcode(PASSCODE)
    key = client.create("key", policy=ALWAYS)
    assert_signs(client, key)
    before = StolenStore(daemon)
    client.restrict("key", WHEN_UNLOCKED | {"pinAttempts": 3}, pin=PIN)
    daemon.kill()
    left = before.wrappings_left_in(daemon.stored_files())
    assert left and not [each for each in left if each.startswith("key key")]
    after = StolenStore(daemon)
    user_secret = after.user_secret(PASSCODE)
    for known in [{"pin": PIN}, {"user_secret": user_secret}]:
        with pytest.raises(Shut):
            after.key_secret("key", **known)
    verify(key, MESSAGE, after.sign("key", MESSAGE, user_secret=user_secret, pin=PIN))


def test_evidence_gives_the_policy_that_has_always_held(enrolled, server):
    client = enrolled.client
    key = client.create("key", policy={"maxUses": 9})
    client.restrict("key", WHEN_UNLOCKED | {"maxUses": 2, "pinAttempts": 3}, pin=PIN)
    report = server.report(client.attest_tpm("key", CHALLENGE, SCOPE, pin=PIN))
    assert report["accepted"] and json.loads(report["facts"]["claimed_policy"]) == key["policy"]
    assert "pinAttempts" not in json.dumps(report)
    leaf = client.attest_x509("key", CHALLENGE)[0]
    assert b'"maxUses":9' in leaf and b"pinAttempts" not in leaf


def test_a_key_with_tpm_evidence_stays_out_of_the_agents_reach(enrolled):
    enrolled.client.create("key")
    enrolled.client.attest_tpm("key", CHALLENGE, SCOPE)
    with refused("PermissionDenied"):
        enrolled.client.rename("key", "ssh/key")


def test_changed_pcrs_stop_a_restriction(tpm_daemon):
    tpm_daemon.tpm.measure()
    key = tpm_daemon.client.create("key", policy={"pcrs": [7]})
    assert tpm_daemon.client.restrict("key", {"maxUses": 5})["enforcedBy"]["pcrs"] == "tpm"
    assert_signs(tpm_daemon.client, key)
    tpm_daemon.tpm.measure()
    with refused("PlatformStateChanged"):
        tpm_daemon.client.restrict("key", {"maxUses": 4})


def test_a_watch_begins_with_an_empty_reply_and_is_for_the_caller_alone(file_daemon):
    watcher = file_daemon.connect()
    with refused("InvalidParameter", parameter="owner"):
        watcher.call("WatchKeys", more=True, owner="uid:1")
    assert watcher.call("WatchKeys", more=True, prefix="ssh/") == {}
    for alias in ["other", "ssh/key"]:
        file_daemon.client.create(alias)
    assert watcher.receive() == {"alias": "ssh/key", "change": "made"}


def test_a_released_stores_keys_take_every_change_and_keep_their_ids(daemon_of, backend):
    folder = FIXTURES / f"0.1.0/store-{backend}"
    daemon, notes = daemon_of(folder), notes_in(folder)
    client, level = daemon.start().client, "tpm" if daemon.tpm else "software"
    released = client.keys()
    assert [key["id"] for key in released] == [key["id"] for key in notes["keys"]]
    assert not any("lastUsed" in key for key in released)
    for key in released:
        alias = f"new/{key['alias']}"
        renamed = client.rename(key["alias"], alias, id=key["id"])
        assert renamed | {"leaseSecondsLeft": 0} == key | {"alias": alias, "leaseSecondsLeft": 0}
        client.set_attributes(alias, {"was": key["alias"]})
    # The store has given evidence, and does not say for which keys.
    with refused("PermissionDenied"):
        client.rename(f"new/{level}/p256", "ssh/generated")
    client.rename(f"new/{level}/imported", "ssh/imported")

    passcode, sealer = decode(notes["passcode"]), f"new/{level}/aes256"
    client.restrict(sealer, WHEN_UNLOCKED | {"pinAttempts": 3}, pin=PIN)
    client.unlock(passcode)
    with daemon.connect().watch_prompts() as prompter, daemon.connect() as caller:
        caller.send("RestrictKey", alias=f"new/{level}/layers", policy={"pinAttempts": 2}, pin=decode(notes["pin"]))
        client.answer(prompter.next_prompt(), passcode)
        assert caller.receive()["key"]["pinAttemptsLeft"] == 2
    leased = client.get(f"new/{level}/leased")
    renew_lease(client, leased["policy"]["lease"], decode(notes["leaseKey"]), 3600)
    assert_signs(client, leased)

    client, sealed = daemon.restart().client, decode(notes["sealed"][f"{level}/aes256"])
    with refused("DeviceLocked"):
        client.unseal(sealer, sealed, context=CONTEXT, pin=PIN)
    client.unlock(passcode)
    assert client.unseal(sealer, sealed, context=CONTEXT, pin=PIN) == MESSAGE
    keys = client.keys()
    assert {key["attributes"]["was"]: key["id"] for key in keys} == {key["alias"]: key["id"] for key in released}
    assert {key["alias"] for key in keys if "lastUsed" in key} == {sealer, leased["alias"]}
    assert client.events(alias=f"{level}/aes256")[-1]["operation"] == "create"
