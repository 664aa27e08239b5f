"""ListEvents: what is recorded, who may read it, and how much is kept."""

import os
import time
from collections import Counter

from support.client import encode, refused
from support.gates import BY_PASSCODE, NEW_PASSCODE, PASSCODE, PIN, WRONG, PendingSignature, create_with_pin, outcome
from support.users import ALICE, BOB, needs_root

BURST, RING = 200, 250


def history(client, **options):
    """Oldest first."""
    events = client.events(limit=1000, **options)
    return [(event["operation"], event.get("alias"), event["outcome"]) for event in reversed(events)]


def flood(client, count):
    """Refusals of the key `expired`."""
    for _ in range(count):
        with refused("KeyNotValidNow"):
            client.sign("expired", b"m")


def test_changes_refusals_and_gated_uses_are_recorded_and_outlast_a_restart(daemon, client):
    start = int(time.time())
    client.create("plain")
    client.sign("plain", b"m")
    create_with_pin(client)
    client.sign("key", b"m", pin=PIN)
    outcome(client.sign, "key", b"m", pin=WRONG)
    client.delete("key")
    code = client.set_passcode(PASSCODE)
    client.lock()
    outcome(client.unlock, WRONG)
    client.unlock(PASSCODE)
    client.set_passcode(NEW_PASSCODE, recoveryCode=code)
    assert history(client) == [
        ("create", "plain", "ok"),
        ("create", "key", "ok"),
        ("sign", "key", "ok"),
        ("sign", "key", "WrongPin"),
        ("delete", "key", "ok"),
        ("setPasscode", None, "ok"),
        ("lock", None, "ok"),
        ("unlock", None, "WrongPasscode"),
        ("unlock", None, "ok"),
        ("recover", None, "ok"),
    ]
    events = client.events()
    for event in events:
        assert start <= event["time"] <= time.time()
        assert event["owner"] == f"uid:{os.geteuid()}"
        assert event.get("caller") is None
    assert client.events(limit=2) == events[:2]
    assert daemon.restart().client.events() == events

    for content in [daemon.log.encode(), *daemon.stored_files().values()]:
        for secret in [PASSCODE, NEW_PASSCODE, WRONG, code.encode()]:
            assert secret not in content
            assert encode(secret).encode() not in content


def test_a_wrong_answer_and_an_approved_use_are_recorded(daemon, client):
    client.set_passcode(PASSCODE)
    key, prompter = client.create("key", policy=BY_PASSCODE), daemon.connect().watch_prompts()
    call, prompt = PendingSignature(daemon, key), prompter.next_prompt()
    outcome(client.answer, prompt, WRONG)
    client.answer(prompt, PASSCODE)
    call.finish()
    assert Counter((operation, result) for operation, _, result in history(client)[2:]) == {
        ("answerPrompt", "WrongPasscode"): 1,
        ("sign", "ok"): 1,
    }


def test_the_limit_is_1_to_1000(file_daemon):
    for limit in [0, -1, 1001]:
        with refused("InvalidParameter", "LimitExceeded"):
            file_daemon.client.events(limit=limit)


@needs_root
def test_users_read_their_own_events_and_see_what_root_did_with_their_keys(daemon):
    root, alice, bob = daemon.client, daemon.connect(ALICE), daemon.connect(BOB)
    alice.create("hers")
    bob.create("his")
    root.sign("hers", b"m", owner=f"uid:{ALICE}")
    assert history(alice) == history(root, uid=ALICE) == [("create", "hers", "ok"), ("sign", "hers", "ok")]
    assert [event.get("caller") for event in alice.events()] == ["uid:0", None]
    assert history(bob) == [("create", "his", "ok")]


@needs_root
def test_a_flood_is_summed_up_and_evicts_nothing_of_another_owner_or_kind(daemon):
    alice, bob = daemon.connect(ALICE), daemon.connect(BOB)
    for client in [alice, bob]:
        client.create("expired", policy={"notAfter": 1})
    flood(bob, 1)
    alice.set_passcode(PASSCODE)
    outcome(alice.unlock, WRONG)
    hers, his = history(alice), history(bob)
    flood(alice, 1000)
    alice.delete("expired")
    flood(bob, 1)

    alice, bob = daemon.restart().connect(ALICE), daemon.connect(BOB)
    events = history(alice)
    assert events[: len(hers)] == hers
    assert ("delete", "expired", "ok") in events
    assert BURST - 1 <= events.count(("sign", "expired", "KeyNotValidNow")) <= RING
    assert any(operation == "suppressed" for operation, _, _ in events)
    assert history(bob) == [*his, his[-1]]
    assert len(daemon.log.splitlines()) < 500


def test_the_store_keeps_a_bounded_number_of_events(file_daemon):
    file_daemon.client.create("expired", policy={"notAfter": 1})
    for _ in range(3):
        flood(file_daemon.restart().client, BURST)
    assert file_daemon.stop() == 0
    [(count,)] = file_daemon.sql("SELECT count(*) FROM events")
    assert BURST < count <= RING + 1
