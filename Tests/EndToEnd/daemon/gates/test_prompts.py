"""Per-use authentication by passcode: the call waits while a prompter asks the user."""

import os
import unicodedata

import pytest

from support.client import refused
from support.gates import BY_PASSCODE, PASSCODE, PIN, WHEN_UNLOCKED, WRONG, PendingSignature, outcome
from support.judges import assert_signs
from support.programs import wait_until
from support.users import ALICE, needs_root


@pytest.fixture
def key(client):
    client.set_passcode(PASSCODE)
    return client.create("key", policy=BY_PASSCODE)


@pytest.fixture
def prompter(daemon):
    return daemon.connect().watch_prompts()


def approve(daemon, prompter, key, **options):
    call = PendingSignature(daemon, key, **options)
    prompt = prompter.next_prompt()
    daemon.client.answer(prompt, PASSCODE)
    call.finish()
    return prompt


def assert_asks(daemon, prompter, key):
    call = PendingSignature(daemon, key)
    daemon.client.answer(prompter.next_prompt())
    with refused("AuthenticationFailed", reason="refused"):
        call.finish()


def test_a_key_cannot_ask_for_a_passcode_that_is_not_set(client):
    with refused("PasscodeNotSet"):
        client.create("key", policy=BY_PASSCODE)


def test_with_no_prompter_the_call_is_refused_at_once(client, key):
    assert key["enforcedBy"] == {"accessibility": "cryptography", "authentication": "cryptography"}
    with refused("AuthenticationRequired", methods=["passcode"]):
        client.sign("key", b"m")


def test_an_approval_serves_the_call_that_was_shown_and_no_later_one(daemon, client, key, prompter):
    prompt = approve(daemon, prompter, key, reason="Log in to example.org")
    expected = {"alias": "key", "operation": "sign", "reason": "Log in to example.org", "methods": ["passcode"]}
    assert {name: prompt[name] for name in expected} == expected
    assert str(os.getpid()) in prompt["caller"]
    assert prompter.next_ended() == prompt["id"]
    with refused("PromptNotFound", id=prompt["id"]):
        client.answer(prompt, PASSCODE)
    assert_asks(daemon, prompter, key)
    assert client.state()["attemptsLeft"] == 10


def test_a_wrong_passcode_counts_and_leaves_the_prompt_open(daemon, client, key, prompter):
    call, prompt = PendingSignature(daemon, key), prompter.next_prompt()
    for left in [9, 8]:
        with refused("WrongPasscode", attemptsLeft=left):
            client.answer(prompt, WRONG)
    client.answer(prompt, PASSCODE)
    call.finish()
    assert client.state()["attemptsLeft"] == 10


def test_a_caller_that_hangs_up_ends_its_prompt(daemon, client, key, prompter):
    call, prompt = PendingSignature(daemon, key), prompter.next_prompt()
    call.client.close()
    assert prompter.next_ended() == prompt["id"]
    assert outcome(client.answer, prompt, PASSCODE) == "PromptNotFound"


def test_a_prompt_passes_to_a_new_prompter_and_ends_with_the_last(daemon, key, prompter):
    call, prompt = PendingSignature(daemon, key), prompter.next_prompt()
    second = daemon.connect().watch_prompts()
    assert second.next_prompt() == prompt
    prompter.close()
    daemon.client.answer(prompt, PASSCODE)
    call.finish()

    call = PendingSignature(daemon, key)
    second.next_prompt()
    second.close()
    with refused("AuthenticationRequired"):
        call.finish()


def test_eight_prompts_wait_at_once_and_are_answered_in_any_order(daemon, client, key, prompter):
    calls = [PendingSignature(daemon, key, reason=str(n)) for n in range(8)]
    prompts = {int(prompt["reason"]): prompt for prompt in [prompter.next_prompt() for _ in calls]}
    with refused("LimitExceeded", limit=8):
        client.sign("key", b"m")
    assert_signs(client, client.create("ungated"))
    for n in [5, 0, 7, 2, 1, 6, 3, 4]:
        client.answer(prompts[n], PASSCODE if n in (5, 2) else None)
        assert outcome(calls[n].finish) == ("ok" if n in (5, 2) else "AuthenticationFailed")
    assert_asks(daemon, prompter, key)


@needs_root
def test_a_prompter_for_its_own_calls_serves_no_other_process(daemon, key):
    own = daemon.connect().watch_prompts(ownCallsOnly=True)
    # A connection that names a uid comes from another process, even if the uid is ours.
    with refused("AuthenticationRequired"):
        PendingSignature(daemon, key, uid=0).finish()

    general = daemon.connect().watch_prompts()
    PendingSignature(daemon, key, uid=0, reason="theirs")
    general.next_prompt()
    assert approve(daemon, own, key, reason="ours")["reason"] == "ours"


@needs_root
def test_another_user_neither_sees_nor_answers_a_prompt(daemon, client, key):
    alice, hers = daemon.connect(ALICE), daemon.connect(ALICE).watch_prompts()
    alice.set_passcode(PASSCODE)
    assert outcome(client.sign, "key", b"m") == "AuthenticationRequired"
    ours = daemon.connect().watch_prompts()
    call, prompt = PendingSignature(daemon, key), ours.next_prompt()
    assert [outcome(alice.answer, prompt, answer) for answer in [PASSCODE, None]] == ["PromptNotFound"] * 2
    client.answer(prompt, PASSCODE)
    call.finish()
    PendingSignature(daemon, alice.create("hers", policy=BY_PASSCODE), uid=ALICE)
    assert hers.receive()["prompt"]["alias"] == "hers"


def test_a_call_that_needs_an_unlock_asks_for_it(daemon, client):
    client.set_passcode(PASSCODE)
    key = client.create("key", policy=WHEN_UNLOCKED)
    client = daemon.restart().client
    prompter = daemon.connect().watch_prompts()
    call, prompt = PendingSignature(daemon, key), prompter.next_prompt()
    assert prompt["operation"] == "unlock"
    client.answer(prompt)
    assert outcome(call.finish) == "DeviceLocked"
    assert client.state()["locked"]
    approve(daemon, prompter, key)
    assert not client.state()["locked"]
    assert_signs(client, key)


def test_a_user_without_a_passcode_is_not_asked_to_unlock(client, prompter):
    client.create("key", policy=WHEN_UNLOCKED)
    client.lock()
    assert outcome(client.sign, "key", b"m") == "DeviceLocked"


def test_valid_seconds_cover_one_key_until_a_lock_or_a_restart(daemon, client, key, prompter):
    policy = {"authentication": {"methods": ["passcode"], "validSeconds": 3600}}
    lasting, twin = client.create("lasting", policy=policy), client.create("twin", policy=policy)
    approve(daemon, prompter, lasting)
    assert_signs(daemon.connect(), lasting)
    assert_asks(daemon, prompter, twin)
    client.lock()
    client.unlock(PASSCODE)
    assert_asks(daemon, prompter, lasting)

    approve(daemon, prompter, lasting)
    client.delete("lasting")
    assert_asks(daemon, prompter, client.create("lasting", policy=policy))
    approve(daemon, prompter, twin)
    daemon.restart().client.unlock(PASSCODE)
    assert outcome(daemon.client.sign, "twin", b"m") == "AuthenticationRequired"


def test_valid_seconds_run_out(daemon, client, key, prompter):
    approve(
        daemon,
        prompter,
        client.create("brief", policy={"authentication": {"methods": ["passcode"], "validSeconds": 1}}),
    )
    prompter.close()
    wait_until(lambda: outcome(client.sign, "brief", b"m") == "AuthenticationRequired", "the approval ends")


def test_a_reason_cannot_steer_the_prompters_screen(daemon, key, prompter):
    PendingSignature(daemon, key, reason="pay\x1b[2J\r\n\u202eAd\u00e1\u2066\x85\0\u2028")
    shown = prompter.next_prompt()["reason"]
    assert "pay" in shown
    assert "Ad\u00e1" in shown
    assert [letter for letter in shown if unicodedata.category(letter) in ("Cc", "Cf", "Zl")] == []


def test_nobody_is_asked_for_a_call_that_must_fail(daemon, client, key, prompter):
    client.create("expired", policy=BY_PASSCODE | {"notAfter": 1})
    both = client.create("both", policy=BY_PASSCODE | WHEN_UNLOCKED | {"pinAttempts": 3}, pin=PIN)
    assert outcome(client.sign, "expired", b"m") == "KeyNotValidNow"
    assert outcome(client.seal, "key", b"m") == "WrongPurpose"
    assert outcome(client.sign, "both", b"m") == "PinRequired"
    assert outcome(client.sign, "both", b"m", pin=WRONG) == "WrongPin"
    assert approve(daemon, prompter, both, pin=PIN, reason="the first")["reason"] == "the first"


def test_a_refused_call_spends_no_use(daemon, client, key, prompter):
    once = client.create("once", policy=BY_PASSCODE | {"maxUses": 1})
    assert_asks(daemon, prompter, once)
    approve(daemon, prompter, once)
    assert outcome(client.sign, "once", b"m") == "KeyUsedUp"


def test_a_waiting_prompt_does_not_hold_up_a_stop(daemon, key, prompter):
    PendingSignature(daemon, key)
    prompter.next_prompt()
    assert daemon.stop() == 0
