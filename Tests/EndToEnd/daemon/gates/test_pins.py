"""Keys with a PIN of their own."""

from support.client import refused
from support.gates import PASSCODE, PIN, WHEN_UNLOCKED, WRONG, create_with_pin, guard_of, outcome
from support.judges import assert_signs


def test_every_use_needs_the_pin(daemon, client):
    for level in daemon.levels:
        key = create_with_pin(client, level, securityLevel=level)
        assert key["enforcedBy"] == {"accessibility": "daemon", "pinAttempts": guard_of(daemon)}
        assert key["pinAttemptsLeft"] == 3
        assert_signs(client, key, pin=PIN)
        with refused("PinRequired", alias=level):
            client.sign(level, b"m")
        with refused("WrongPin", attemptsLeft=2):
            client.sign(level, b"m", pin=WRONG)
        assert_signs(client, key, pin=PIN)
        assert client.get(level)["pinAttemptsLeft"] == 3


def test_a_pin_guards_sealing_too(client):
    create_with_pin(client, algorithm="aes256")
    assert outcome(client.seal, "key", b"m") == "PinRequired"
    sealed = client.seal("key", b"kept", pin=PIN)
    assert outcome(client.unseal, "key", sealed, pin=WRONG) == "WrongPin"
    assert client.unseal("key", sealed, pin=PIN) == b"kept"


def test_the_last_wrong_pin_invalidates_that_key_for_good(daemon):
    create_with_pin(daemon.client)
    other = create_with_pin(daemon.client, "other")
    for left in [2, 1, 0]:
        with refused("WrongPin", attemptsLeft=left):
            daemon.client.sign("key", b"m", pin=b"1")
        daemon.kill()
        assert daemon.start().client.get("key")["pinAttemptsLeft"] == left
    with refused("KeyInvalidated", alias="key", reason="pinAttemptsSpent"):
        daemon.client.sign("key", b"m", pin=PIN)
    assert [key["alias"] for key in daemon.client.keys() if key["invalidated"]] == ["key"]
    assert_signs(daemon.client, other, pin=PIN)
    daemon.client.delete("key")
    assert_signs(daemon.client, create_with_pin(daemon.client), pin=PIN)


def test_the_right_pin_on_the_last_attempt_keeps_the_key(client):
    key = create_with_pin(client, attempts=1)
    for _ in range(2):
        assert_signs(client, key, pin=PIN)


def test_pins_are_compared_in_nfkc(client):
    assert_signs(client, create_with_pin(client, pin="\uff11\uff12\uff13\uff14".encode()), pin=b"1234")


def test_a_pin_and_its_attempts_come_together_and_within_their_limits(client):
    bad = [(0, PIN), (-1, PIN), (11, PIN), (None, PIN), (3, None), (3, b"123"), (3, b"1" * 1025), (3, b"\xff" * 4)]
    for attempts, pin in bad:
        with refused("InvalidParameter", "LimitExceeded"):
            create_with_pin(client, attempts=attempts, pin=pin)
    assert client.keys() == []
    assert_signs(client, create_with_pin(client, attempts=10, pin=b"1" * 1024), pin=b"1" * 1024)


def test_the_fifth_wrong_pin_brings_a_delay_that_outlasts_the_daemon(new_daemon, backend):
    daemon = new_daemon(backend).set_policy("[Keystore]\nRetryDelays=1h\n").start()
    create_with_pin(daemon.client, attempts=10)
    assert [outcome(daemon.client.sign, "key", b"m", pin=WRONG) for _ in range(6)] == ["WrongPin"] * 5 + ["Throttled"]
    client = daemon.restart().client
    assert outcome(client.sign, "key", b"m", pin=PIN) == "Throttled"
    assert client.get("key")["pinAttemptsLeft"] == 5


def test_a_locked_key_takes_no_guess_and_keeps_its_pin_under_a_first_passcode(client):
    key = client.create("key", policy=WHEN_UNLOCKED | {"pinAttempts": 3}, pin=PIN)
    client.set_passcode(PASSCODE)
    client.lock()
    assert [outcome(client.sign, "key", b"m", pin=pin) for pin in [PIN, WRONG]] == ["DeviceLocked"] * 2
    client.unlock(PASSCODE)
    with refused("WrongPin", attemptsLeft=2):
        client.sign("key", b"m", pin=WRONG)
    assert_signs(client, key, pin=PIN)
