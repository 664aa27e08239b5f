"""Lock and Unlock, and the keys that follow them."""

import json
import os
import signal
import sys

import pytest

from support.client import USER, connect, decode, frame, refused
from support.gates import AFTER_FIRST_UNLOCK, ALWAYS, PASSCODE, WHEN_UNLOCKED, outcome
from support.judges import assert_signs
from support.programs import run, wait_until
from support.users import ALICE, BOB, needs_root


def create_one_of_each(daemon):
    policies = {"always": ALWAYS, "first": AFTER_FIRST_UNLOCK, "unlocked": WHEN_UNLOCKED}
    return [
        daemon.client.create(f"{name}/{level}", securityLevel=level, policy=policy)
        for name, policy in policies.items()
        for level in daemon.levels
    ]


def assert_only_these_sign(client, keys, *names):
    for key in keys:
        if key["alias"].partition("/")[0] in names:
            assert_signs(client, key)
        else:
            with refused("DeviceLocked"):
                client.sign(key["alias"], b"m")


def flags(client, **options):
    return {name for name, value in client.state(**options).items() if value is True}


def test_a_user_without_a_passcode_starts_unlocked_and_locks_on_request(daemon, client):
    keys = create_one_of_each(daemon)
    assert flags(client) == {"unlockedSinceStart"}
    assert client.state().get("attemptsLeft") is None
    assert_only_these_sign(client, keys, "always", "first", "unlocked")
    for _ in range(2):
        client.lock()
    assert flags(client) == {"locked", "unlockedSinceStart"}
    assert_only_these_sign(client, keys, "always", "first")
    for _ in range(2):
        client.unlock()
    assert_only_these_sign(client, keys, "always", "first", "unlocked")


@pytest.mark.parametrize("keys_first", [True, False])
def test_a_user_with_a_passcode_starts_locked_and_only_the_passcode_unlocks(daemon, client, keys_first):
    keys = create_one_of_each(daemon) if keys_first else None
    client.set_passcode(PASSCODE)
    keys = keys or create_one_of_each(daemon)
    assert_only_these_sign(client, keys, "always", "first", "unlocked")

    client = daemon.restart().client
    assert flags(client) == {"locked", "hasPasscode"}
    with refused("InvalidParameter"):
        client.unlock()
    assert_only_these_sign(client, keys, "always")
    client.unlock(PASSCODE)
    assert flags(client) == {"unlockedSinceStart", "hasPasscode"}
    assert_only_these_sign(client, keys, "always", "first", "unlocked")
    client.lock()
    assert_only_these_sign(client, keys, "always", "first")


def test_a_passcode_that_is_not_set_unlocks_nothing(client):
    client.lock()
    with refused("PasscodeNotSet"):
        client.unlock(PASSCODE)
    assert client.state()["locked"]


def test_keys_are_made_listed_and_deleted_before_the_first_unlock(daemon):
    daemon.client.set_passcode(PASSCODE)
    client = daemon.restart().client
    keys = create_one_of_each(daemon)
    client.delete(keys.pop()["alias"])
    assert client.keys() == sorted(keys, key=lambda key: key["alias"])
    assert_only_these_sign(client, keys, "always")
    client.unlock(PASSCODE)
    assert_only_these_sign(client, keys, "always", "first", "unlocked")


def test_a_lock_stops_every_operation_but_sealing_to_a_public_key(client):
    client.set_passcode(PASSCODE)
    peer = decode(client.create("agree", purpose="agree", policy=WHEN_UNLOCKED)["publicKey"])
    client.create("mac", "hmacSha256", policy=WHEN_UNLOCKED)
    client.create("box", "aes256", policy=WHEN_UNLOCKED)
    client.create("inbox", purpose="seal", policy=WHEN_UNLOCKED)
    boxed = client.seal("box", b"kept")
    client.lock()
    posted = client.seal("inbox", b"posted")
    calls = [
        (client.agree, "agree", peer),
        (client.sign, "mac", b"m"),
        (client.seal, "box", b"m"),
        (client.unseal, "box", boxed),
        (client.unseal, "inbox", posted),
    ]
    assert [outcome(*call) for call in calls] == ["DeviceLocked"] * 5
    client.unlock(PASSCODE)
    assert [outcome(*call) for call in calls] == ["ok"] * 5
    assert client.unseal("inbox", posted) == b"posted"


def test_accessibility_is_enforced_by_cryptography_once_there_is_a_passcode(client):
    assert client.create("key", policy=WHEN_UNLOCKED)["enforcedBy"] == {"accessibility": "daemon"}
    client.set_passcode(PASSCODE)
    assert client.get("key")["enforcedBy"] == {"accessibility": "cryptography"}
    assert client.create("later", policy=AFTER_FIRST_UNLOCK)["enforcedBy"] == {"accessibility": "cryptography"}
    assert client.create("open", policy={"accessibility": "always"})["enforcedBy"] == {}


def test_watchers_hear_the_state_and_each_change(daemon, client):
    watchers = [daemon.connect().watch_state() for _ in range(2)]

    def assert_heard(locked):
        assert [watcher.receive() for watcher in watchers] == [{"locked": locked}] * len(watchers)

    assert_heard(False)
    client.lock()
    assert_heard(True)
    watchers.pop().close()
    client.lock()
    client.set_passcode(PASSCODE)
    assert_heard(False)
    client.lock()
    assert_heard(True)
    assert daemon.stop() == 0


@pytest.mark.parametrize("method", ["WatchState", "WatchPrompts"])
def test_watching_needs_more(file_daemon, method):
    with refused("org.varlink.service.ExpectedMore", "InvalidParameter"):
        file_daemon.client.call(f"{USER}.{method}")
    assert not file_daemon.client.state()["locked"]


@needs_root
def test_a_user_reaches_no_other_users_state(daemon):
    alice, bob = daemon.connect(ALICE), daemon.connect(BOB)
    key = bob.create("key", policy=WHEN_UNLOCKED)
    alice.set_passcode(PASSCODE)
    alice.lock(uid=ALICE)
    for call in [alice.state, alice.lock, alice.unlock, alice.events]:
        assert outcome(call, uid=BOB) == "PermissionDenied"
    assert outcome(alice.set_passcode, PASSCODE, uid=BOB) == "PermissionDenied"
    assert flags(bob) == {"unlockedSinceStart"}
    assert_signs(bob, key)


@needs_root
def test_root_may_name_a_user_and_needs_their_passcode_like_anyone(daemon):
    root, alice = daemon.client, daemon.connect(ALICE)
    key = alice.create("key", policy=WHEN_UNLOCKED)
    alice.set_passcode(PASSCODE)
    root.lock(uid=ALICE)
    assert root.state(uid=ALICE) == alice.state()
    assert flags(root) == {"unlockedSinceStart"}
    assert outcome(root.sign, "key", b"m", owner=f"uid:{ALICE}") == "DeviceLocked"
    assert outcome(root.unlock, uid=ALICE) == "InvalidParameter"
    assert outcome(root.set_passcode, b"root's own", uid=ALICE) == "InvalidParameter"
    assert outcome(root.unlock, b"root's own", uid=ALICE) == "WrongPasscode"
    root.unlock(PASSCODE, uid=ALICE)
    assert_signs(alice, key)
    for uid in [-1, 2**32, "alice"]:
        assert outcome(root.state, uid=uid) == "InvalidParameter"


SEND_AND_EXIT = (
    "import socket as s, sys; c = s.socket(s.AF_UNIX); c.connect(sys.argv[1]); c.sendall(sys.stdin.buffer.read())"
)


@pytest.mark.parametrize("has_exited", [True, False])
@pytest.mark.parametrize("oneway", [True, False])
def test_a_lock_is_obeyed_though_its_sender_has_gone(file_daemon, has_exited, oneway):
    file_daemon.client.create("key")
    calls = json.dumps({"method": "io.keystored.User.Lock", "oneway": oneway}).encode() + b"\0"
    file_daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(file_daemon.process.pid, os.WUNTRACED)
    if has_exited:
        run(sys.executable, "-c", SEND_AND_EXIT, file_daemon.socket, input=frame("DeleteKey", alias="key") + calls)
    else:
        with connect(file_daemon.socket) as connection:
            connection.sendall(calls)
    file_daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: file_daemon.client.state()["locked"], "the user is locked")
    assert file_daemon.client.aliases() == ["key"]
