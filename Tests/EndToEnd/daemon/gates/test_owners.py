"""Each uid has keys of its own, and only root reaches across."""

import contextlib
import os
from pathlib import Path

from support.client import USER, refused
from support.judges import assert_signs, encrypt
from support.leases import Issuer
from support.programs import run, wait_until
from support.users import ALICE, BOB, needs_root

pytestmark = needs_root


def test_one_uid_cannot_see_or_use_the_keys_of_another(daemon):
    alice, bob = daemon.connect(ALICE), daemon.connect(BOB)
    assert alice.status()["owner"] == f"uid:{ALICE}"
    signer = alice.create("sign")
    alice.create("seal", "aes256")
    alice.create("agree", purpose="agree")
    calls = [
        ("GetKey", {"alias": "sign"}),
        ("Sign", {"alias": "sign", "message": b"m"}),
        ("Seal", {"alias": "seal", "plaintext": b"m"}),
        ("Unseal", {"alias": "seal", "sealed": alice.seal("seal", b"secret")}),
        ("Agree", {"alias": "agree", "peerPublicKey": signer["publicKey"]}),
        ("Decrypt", {"alias": "rsa", "ciphertext": encrypt(alice.create("rsa", "rsa2048", purpose="decrypt"), b"m")}),
    ]
    for method, parameters in calls:
        alice.call(method, **parameters)
    for stranger in [bob, daemon.client]:
        assert stranger.keys() == []
        for method, parameters in [*calls, ("DeleteKey", {"alias": "sign"})]:
            with refused("KeyNotFound"):
                stranger.call(method, **parameters)
    assert_signs(alice, signer)


def test_the_same_alias_names_a_different_key_for_each_uid(daemon):
    alice, bob = daemon.connect(ALICE), daemon.connect(BOB)
    hers, his = alice.create("key"), bob.create("key")
    assert hers["id"] != his["id"]
    assert_signs(alice, hers)
    assert_signs(bob, his)
    bob.delete("key")
    assert_signs(alice, hers)


def test_naming_another_owner_is_denied_whether_or_not_the_key_exists(daemon):
    alice, bob = daemon.connect(ALICE), daemon.connect(BOB)
    key = alice.create("key")
    for owner in [f"uid:{ALICE}", "uid:0"]:
        with refused("PermissionDenied"):
            bob.keys(owner=owner)
        for alias in ["key", "missing"]:
            for method, extra in [
                ("GetKey", {}),
                ("DeleteKey", {}),
                ("Sign", {"message": b"m"}),
                ("Seal", {"plaintext": b"m"}),
                ("CreateKey", {"algorithm": "p256"}),
            ]:
                with refused("PermissionDenied"):
                    bob.call(method, alias=alias, owner=owner, **extra)
    assert alice.keys(owner=f"uid:{ALICE}") == [key]


def test_root_manages_and_signs_with_the_keys_of_others(daemon):
    root, alice, owner = daemon.client, daemon.connect(ALICE), f"uid:{ALICE}"
    key = root.create("key", owner=owner)
    assert key["owner"] == owner
    assert root.keys() == []
    assert root.keys(owner=owner) == alice.keys() == [root.get("key", owner=owner)]
    assert_signs(root, key, owner=owner)
    assert_signs(alice, key)
    root.delete("key", owner=owner)
    assert alice.keys() == []


def test_only_root_renews_the_lease_of_another(file_daemon):
    alice, issuer, owner = file_daemon.connect(ALICE), Issuer(), f"uid:{ALICE}"
    key = alice.create("key", policy=issuer.policy)
    terms = issuer.terms
    lease = issuer.sign(issuer.claims(file_daemon.client, owner=owner))
    with refused("PermissionDenied"):
        file_daemon.connect(BOB).call("BeginLease", terms=terms, owner=owner)
    with refused("PermissionDenied"):
        file_daemon.connect(BOB).call("RenewLease", terms=terms, lease=lease, owner=owner)
    with refused("LeaseRejected"):
        file_daemon.client.call("RenewLease", terms=terms, lease=lease)
    file_daemon.client.call("RenewLease", terms=terms, lease=lease, owner=owner)
    assert_signs(alice, key)


def test_root_watches_the_lock_of_another(file_daemon):
    with refused("PermissionDenied"):
        file_daemon.connect(BOB).call(f"{USER}.WatchState", more=True, uid=ALICE)
    watcher = file_daemon.connect()
    assert watcher.call(f"{USER}.WatchState", more=True, uid=ALICE) == {"locked": False}
    file_daemon.connect(ALICE).lock()
    assert watcher.receive() == {"locked": True}


def test_nobody_unseals_for_another_owner(daemon):
    alice = daemon.connect(ALICE)
    alice.create("key", "aes256")
    with refused("InvalidParameter", parameter="owner"):
        daemon.client.unseal("key", alice.seal("key", b"secret"), owner=f"uid:{ALICE}")


def test_purge_removes_the_keys_of_one_owner(daemon):
    # The other uid begins with the same digits.
    alice, other = daemon.connect(ALICE), daemon.connect(ALICE * 10)
    kept = other.create("kept")
    for level in daemon.levels:
        assert_signs(alice, alice.create(level, securityLevel=level))
    daemon.client.call("Purge", owner=f"uid:{ALICE}")
    for level in daemon.levels:
        with refused("KeyNotFound"):
            alice.sign(level, b"m")
    daemon.restart()
    assert daemon.connect(ALICE).keys() == []
    assert_signs(daemon.connect(ALICE * 10), kept)


def test_only_root_purges_and_resets(daemon):
    alice = daemon.connect(ALICE)
    key = alice.create("key")
    with refused("PermissionDenied"):
        alice.call("Purge", owner=f"uid:{ALICE}")
    with refused("PermissionDenied"):
        alice.call("Reset")
    assert_signs(alice, key)


def test_reset_starts_an_empty_store_and_keeps_the_old_one_whole(daemon):
    alice = daemon.connect(ALICE)
    old = alice.create("key")
    assert_signs(alice, old)
    daemon.client.call("Reset")
    with refused("KeyNotFound"):
        alice.sign("key", b"m")
    assert_signs(alice, alice.create("key"))
    [first] = daemon.state.glob("set-aside-*")
    daemon.client.call("Reset")
    assert len(list(daemon.state.glob("set-aside-*"))) == 2

    assert daemon.stop() == 0
    for path in first.iterdir():
        path.replace(daemon.state / path.name)
    assert_signs(daemon.start().connect(ALICE), old)


def test_a_caller_that_is_slow_to_identify_holds_up_no_other_uid(new_daemon, workspace):
    """A uid that systemd might have lent is looked up in the daemon's /etc/passwd, which here is a pipe."""
    daemon, passwd, wrapper = new_daemon("file"), workspace / "passwd", workspace / "wrapper"
    os.mkfifo(passwd)
    wrapper.write_text(
        f'#!/bin/sh\nexec unshare --mount sh -c \'mount --bind {passwd} /etc/passwd && exec "$0" "$@"\' '
        f'{daemon.executable} "$@"\n'
    )
    wrapper.chmod(0o700)
    daemon.executable = wrapper
    daemon.start().connect(61_200)

    def opens_the_pipe():
        threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
        with contextlib.suppress(OSError):
            return any((thread / "wchan").read_text() in ("wait_for_partner", "fifo_open") for thread in threads)

    wait_until(opens_the_pipe, "the daemon looks the uid up")
    run("nsenter", "--mount", f"--target={daemon.process.pid}", "umount", "--lazy", "/etc/passwd")
    client = daemon.connect(ALICE)
    assert_signs(client, client.create("key"))
    # This fails unless the first lookup still waits, and lets it go on.
    os.close(os.open(passwd, os.O_WRONLY | os.O_NONBLOCK))
