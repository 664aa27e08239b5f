"""Setting, changing, guessing and recovering a passcode."""

import json
import resource

import pytest

from support.client import USER, frame, refused
from support.gates import NEW_PASSCODE, PASSCODE, WHEN_UNLOCKED, WRONG, guard_of, outcome
from support.judges import assert_signs
from support.programs import wait_until


def assert_opens_with(daemon, passcode, key):
    client = daemon.restart().client
    client.unlock(passcode)
    assert_signs(client, key)


def guess_wrong(client, times):
    for _ in range(times):
        with refused("WrongPasscode"):
            client.unlock(WRONG)


def test_a_change_needs_the_current_passcode_and_ends_it(daemon, client):
    key = client.create("key", policy=WHEN_UNLOCKED)
    assert client.set_passcode(PASSCODE)
    with refused("InvalidParameter"):
        client.set_passcode(NEW_PASSCODE)
    with refused("WrongPasscode", attemptsLeft=9):
        client.set_passcode(NEW_PASSCODE, current=WRONG)
    client.lock()
    assert client.set_passcode(NEW_PASSCODE, current=PASSCODE) is None
    assert_signs(client, key)
    with refused("WrongPasscode", attemptsLeft=9):
        client.unlock(PASSCODE)
    assert_opens_with(daemon, NEW_PASSCODE, key)


def test_a_first_passcode_takes_no_proof(client):
    for proof in [{"current": PASSCODE}, {"recoveryCode": "AAAA-AAAA"}]:
        with refused("PasscodeNotSet", "InvalidParameter"):
            client.set_passcode(PASSCODE, **proof)
    assert not client.state()["hasPasscode"]


def test_wrong_guesses_are_counted_across_a_kill_until_a_right_one(daemon, client):
    client.set_passcode(PASSCODE)
    client.lock()
    assert client.state()["attemptsEnforcedBy"] == guard_of(daemon)
    for left, guess in [(9, WRONG), (8, b"x")]:
        with refused("WrongPasscode", attemptsLeft=left):
            client.unlock(guess)
    daemon.kill()
    client = daemon.start().client
    assert client.state()["attemptsLeft"] == 8
    client.unlock(PASSCODE)
    assert daemon.restart().client.state()["attemptsLeft"] == 10


def test_after_ten_wrong_guesses_only_the_recovery_code_helps(impatient):
    client = impatient.client
    key = client.create("key", policy=WHEN_UNLOCKED)
    code = client.set_passcode(PASSCODE)
    client.lock()
    for left in reversed(range(10)):
        with refused("WrongPasscode", attemptsLeft=left):
            client.unlock(WRONG)
    client = impatient.restart().client
    assert outcome(client.unlock, PASSCODE) == "PasscodeBlocked"
    assert outcome(client.set_passcode, NEW_PASSCODE, current=PASSCODE) == "PasscodeBlocked"
    assert outcome(client.sign, "key", b"m") == "DeviceLocked"

    assert client.set_passcode(NEW_PASSCODE, recoveryCode=code) not in (None, code)
    assert client.state()["attemptsLeft"] == 10
    assert_signs(client, key)
    assert_opens_with(impatient, NEW_PASSCODE, key)


def test_a_recovery_code_outlives_a_change_and_serves_once(daemon, client):
    key = client.create("key", policy=WHEN_UNLOCKED)
    first = client.set_passcode(PASSCODE)
    client.set_passcode(NEW_PASSCODE, current=PASSCODE)
    second = client.set_passcode(PASSCODE, recoveryCode=f" {first.swapcase().replace('-', ' ')} ")
    third = client.set_passcode(PASSCODE, current=PASSCODE, newRecoveryCode=True)
    assert len({first, second, third}) == 3
    for stale in [first, second, third[:-5], "?"]:
        with refused("WrongRecoveryCode"):
            client.set_passcode(WRONG, recoveryCode=stale)
    daemon.restart().client.set_passcode(NEW_PASSCODE, recoveryCode=third.replace("-", ""))
    assert_opens_with(daemon, NEW_PASSCODE, key)


def test_passcodes_are_compared_in_nfkc(client):
    client.set_passcode("caf\u00e9 \ufb01ve \uff11".encode())
    client.unlock("cafe\u0301 five 1".encode())
    for other in ["cafe five 1", "CAF\u00c9 FIVE 1", "caf\u00e9 five 1\0", "caf\u00e9 five 1 "]:
        with refused("WrongPasscode"):
            client.unlock(other.encode())


def test_a_passcode_is_6_to_1024_bytes_of_utf8(client):
    for bad in [b"", b"12345", b"x" * 1025, b"\xff\xfe\xfd\xfc\xfb\xfa"]:
        with refused("InvalidParameter", "LimitExceeded"):
            client.set_passcode(bad)
    client.set_passcode(b"123456")
    client.set_passcode(b"x" * 1024, current=b"123456")
    for bad in [b"", b"x" * 1025, b"\xff" * 8]:
        with refused("InvalidParameter", "LimitExceeded"):
            client.unlock(bad)
    with refused("WrongPasscode", attemptsLeft=9):
        client.unlock(b"x" * 1023 + b"y")
    client.unlock(b"x" * 1024)


def test_the_fifth_wrong_guess_brings_a_delay_that_outlasts_the_daemon(new_daemon, backend):
    daemon = new_daemon(backend).set_policy("[Keystore]\nRetryDelays=1h\n").start()
    code = daemon.client.set_passcode(PASSCODE)
    guess_wrong(daemon.client, 4)
    assert not daemon.client.state().get("retrySeconds")
    guess_wrong(daemon.client, 1)
    daemon.kill()
    client = daemon.start().client

    with refused("Throttled") as caught:
        client.unlock(PASSCODE)
    assert 3000 < caught.value.parameters["retrySeconds"] <= 3600
    assert outcome(client.set_passcode, NEW_PASSCODE, current=PASSCODE) == "Throttled"
    state = client.state()
    assert (state["locked"], state["attemptsLeft"]) == (True, 5)
    assert 3000 < state["retrySeconds"] <= 3600

    client.set_passcode(NEW_PASSCODE, recoveryCode=code)
    client.unlock(NEW_PASSCODE)


def test_a_delay_ends_and_the_next_is_longer(new_daemon):
    client = new_daemon("file").set_policy("[Keystore]\nRetryDelays=1s 1h\n").start().client
    client.set_passcode(PASSCODE)
    guess_wrong(client, 5)
    wait_until(lambda: not client.state().get("retrySeconds"), "the delay ends")
    guess_wrong(client, 1)
    assert client.state()["retrySeconds"] > 3000


def test_a_call_that_takes_no_reply_cannot_replace_the_recovery_code(client):
    code = client.set_passcode(PASSCODE)
    call = json.loads(frame(f"{USER}.SetPasscode", passcode=NEW_PASSCODE, recoveryCode=code)[:-1])
    client.socket.sendall(json.dumps(call | {"oneway": True}).encode() + b"\0")
    client.unlock(PASSCODE)
    assert client.set_passcode(NEW_PASSCODE, recoveryCode=code) != code


@pytest.mark.no_sanitizer
def test_argon2_needs_no_threads_of_its_own(new_daemon):
    """libargon2 crashes if it can start only some of them. Theirs have the default stack, which here cannot be had."""
    terabyte, most = 1 << 40, resource.getrlimit(resource.RLIMIT_STACK)[1]
    if most != resource.RLIM_INFINITY:
        pytest.skip("needs a stack without a hard limit")
    daemon = new_daemon("file")
    client = daemon.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (terabyte, most))).client
    client.set_passcode(PASSCODE)
    client.lock()
    assert outcome(client.unlock, b"not the passcode") == "WrongPasscode"
    client.unlock(PASSCODE)
