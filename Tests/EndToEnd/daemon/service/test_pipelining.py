"""Many calls under way on one connection get the answers that they would have got one by one."""

import os
import random
import select
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.client import USER, decode, frame, refused
from support.gates import BY_LASTING_PRESENCE, BY_PRESENCE, PIN, WHEN_UNLOCKED, WRONG, create_with_pin, outcome
from support.judges import verify
from support.programs import wait_until


def sign(alias, message=b"m", method="Sign", **options):
    return frame(method, alias=alias, message=message, **options)


def outcomes(client, calls):
    client.socket.sendall(b"".join(calls))
    return [outcome(client.receive) for _ in calls]


@pytest.mark.parametrize("seed", range(2))
def test_replies_keep_their_order_across_slow_and_quick_keys_and_any_split(daemon, seed):
    chance, client = random.Random(seed), daemon.client
    keys = [client.create(kind, kind, securityLevel="software") for kind in ["rsa2048", "p256", "ed25519"]]
    keys.append(client.create("default"))
    calls = [
        (
            chance.choices(keys, [9, 9, 9, 1])[0],
            chance.randbytes(chance.choices([8, 900, 5000, 50_000], [90, 8, 1, 1])[0]),
        )
        for _ in range(500)
    ]
    data = b"".join(sign(key["alias"], message) for key, message in calls)
    cuts = [0, *sorted(chance.sample(range(len(data)), 100)), len(data)]
    with ThreadPoolExecutor(1) as writer:
        written = writer.map(
            client.socket.sendall, [data[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]
        )
        for key, message in calls:
            verify(key, message, decode(client.receive()["signature"]))
        assert len(list(written)) == 101


def test_a_signature_sees_each_change_before_it_and_none_after_it(file_daemon):
    client = file_daemon.client
    client.create("key", policy=WHEN_UNLOCKED)
    steps = [
        (frame(f"{USER}.Lock"), "DeviceLocked"),
        (frame(f"{USER}.Unlock"), "ok"),
        (frame("RenameKey", alias="key", newAlias="other"), "KeyNotFound"),
        (frame("RenameKey", alias="other", newAlias="key"), "ok"),
        (frame("DeleteKey", alias="key"), "KeyNotFound"),
    ]
    calls, expected = [sign("key")] * 20, ["ok"] * 20
    for change, result in steps:
        calls += [change] + [sign("key")] * 20
        expected += ["ok"] + [result] * 20
    assert outcomes(client, calls) == expected


def test_uses_and_guesses_are_counted_in_order(file_daemon):
    client = file_daemon.client
    client.create("plain")
    client.create("counted", policy={"maxUses": 5})
    create_with_pin(client, "pin")
    assert outcomes(client, [sign("counted"), sign("plain")] * 10) == ["ok"] * 10 + ["KeyUsedUp", "ok"] * 5
    guesses = [sign("pin", pin=pin) for pin in [WRONG, WRONG, PIN, WRONG, WRONG, PIN]]
    assert outcomes(client, guesses) == ["WrongPin", "WrongPin", "ok"] * 2


def test_bad_and_oneway_calls_keep_their_places(file_daemon):
    client = file_daemon.client
    client.create("key")
    oneway = b'{"oneway":true,' + sign("key")[1:]
    client.socket.sendall(b"".join([sign("key"), oneway, b"[\0", sign("key", extra=1), sign("none"), sign("key")] * 10))
    expected = ["ok", "InvalidParameter", "InvalidParameter", "KeyNotFound", "ok"] * 10
    assert [outcome(client.receive) for _ in expected] == expected
    assert client.status()["backend"] == "file"


def test_no_signature_made_before_a_lock_waits_behind_a_prompt(file_daemon):
    client, other = file_daemon.client, file_daemon.connect()
    client.create("asks", policy=BY_PRESENCE)
    client.create("key", "rsa2048", policy=WHEN_UNLOCKED)
    prompter = file_daemon.connect().watch_prompts()
    client.socket.sendall(sign("key") * 5 + sign("asks") + sign("key") * 20)
    prompter.next_prompt()
    assert [outcome(client.receive) for _ in range(5)] == ["ok"] * 5
    assert not client.has_read_ahead and not select.select([client.socket], [], [], 0)[0]
    other.lock()
    assert [outcome(client.receive) for _ in range(21)] == ["DeviceLocked"] * 21


def test_a_signature_that_is_held_back_for_slower_ones_does_not_outlast_a_lock(file_daemon):
    """The quick ones are made at once, and are too few to be sent before some of the slow ones are."""
    client, other = file_daemon.client, file_daemon.connect()
    client.create("quick", policy=WHEN_UNLOCKED)
    client.create("slow", "rsa4096")
    late = 0
    for _ in range(10):
        client.socket.sendall(sign("quick") * 2 + sign("slow") * 30)
        client.wait_until_read()
        other.lock()
        had_none = not select.select([client.socket], [], [], 0)[0]
        results = [outcome(client.receive) for _ in range(32)]
        assert results[2:] == ["ok"] * 30
        late += had_none and "ok" in results[:2]
        other.unlock()
    # A reply that was on its way at the moment of a lock may still arrive.
    assert late <= 1


def test_sign_at_once_asks_nobody_and_counts_nothing(daemon):
    client = daemon.client
    software = {"securityLevel": "software"}
    key = client.create("plain", policy=WHEN_UNLOCKED, **software)
    lasting = client.create("asks", policy=BY_LASTING_PRESENCE, **software)
    client.create("counted", policy={"maxUses": 1}, **software)
    create_with_pin(client, "pin", attempts=1, **software)
    client.create("default")
    prompter, events = daemon.connect().watch_prompts(), client.events()

    for call in [sign(alias, method="SignAtOnce") for alias in ["asks", "counted", "pin"]]:
        assert client.exchange(call) == {}
    assert client.call("SignAtOnce", alias="pin", message=b"m", pin=WRONG) == {}
    assert ("signature" in client.exchange(sign("default", method="SignAtOnce"))) == (daemon.tpm is None)
    assert client.events() == events
    client.sign("counted", b"m")
    client.sign("pin", b"m", pin=PIN)
    with refused("KeyUsedUp"):
        client.exchange(sign("counted", method="SignAtOnce"))

    client.send("Sign", alias="asks", message=b"m", reason="the first prompt")
    prompt = prompter.next_prompt()
    assert prompt["reason"] == "the first prompt"
    daemon.connect().approve(prompt)
    client.receive()
    for each in [key, lasting]:
        verify(each, b"m", decode(client.exchange(sign(each["alias"], method="SignAtOnce"))["signature"]))
    client.lock()
    for each in [key, lasting]:
        assert client.exchange(sign(each["alias"], method="SignAtOnce")) == {}


def test_helpers_come_with_the_work_and_go_with_it(file_daemon):
    client, tasks = file_daemon.client, Path(f"/proc/{file_daemon.process.pid}/task")
    client.create("key", "rsa2048")
    client.sign("key", b"m")
    before, seen = set(os.listdir(tasks)), set()
    client.socket.sendall(sign("key") * 300)
    for _ in range(300):
        client.receive()
        seen |= set(os.listdir(tasks))
    assert bool(seen - before) == (len(os.sched_getaffinity(0)) > 1)
    client.socket.sendall(sign("key") * 300)
    client.close()
    wait_until(lambda: set(os.listdir(tasks)) < before, "the connection's threads have ended")
