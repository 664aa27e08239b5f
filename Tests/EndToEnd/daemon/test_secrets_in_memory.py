"""What stays in the daemon's memory after a call, and what crosses the TPM's bus during one."""

import secrets
from pathlib import Path

import pytest

from support.client import USER, frame, refused
from support.gates import BY_PASSCODE, WHEN_UNLOCKED, PendingSignature, create_with_pin, outcome
from support.judges import assert_signs
from support.memory import found_in, writable_memory
from support.programs import CHECKOUT, run
from support.store import StolenStore
from support.users import needs_root

pytestmark = [needs_root, pytest.mark.no_sanitizer]


def text():
    return secrets.token_urlsafe(36).encode()


@pytest.mark.parametrize("offset", range(3))
def test_the_scan_finds_a_planted_secret(daemon, offset):
    planted = {"alias": text(), "unfinished call": text(), "never sent": text()}
    assert_signs(daemon.client, daemon.client.create(planted["alias"].decode()))
    daemon.client.socket.sendall(frame("Seal", plaintext=bytes(offset) + planted["unfinished call"])[:-1])
    daemon.client.wait_until_read()
    assert found_in(writable_memory(daemon), planted) == {"alias", "unfinished call"}


def test_no_passcode_pin_or_plaintext_outlasts_its_call(daemon, client):
    known = {name: text() for name in ["passcode", "new passcode", "wrong", "pin", "plaintext"]}
    passcode, new, wrong, pin, plaintext = known.values()

    def assert_clean():
        assert found_in(writable_memory(daemon), known) == set()

    known["recovery code"] = client.set_passcode(passcode).encode()
    known["bare recovery code"] = known["recovery code"].replace(b"-", b"")
    assert_clean()
    assert outcome(client.unlock, wrong) == "WrongPasscode"
    client.unlock(passcode)
    assert_clean()
    client.set_passcode(new, current=passcode)
    client.set_passcode(passcode, recoveryCode=known["recovery code"].decode())
    assert_clean()

    key, prompter = client.create("asking", policy=BY_PASSCODE), daemon.connect().watch_prompts()
    call, prompt = PendingSignature(daemon, key), prompter.next_prompt()
    assert outcome(client.answer, prompt, wrong) == "WrongPasscode"
    client.answer(prompt, passcode)
    call.finish()
    assert_clean()

    for level in daemon.levels:
        for algorithm in ["aes256", "p256"]:
            alias = f"{algorithm}/{level}"
            create_with_pin(client, alias, pin=pin, algorithm=algorithm, purpose="seal", securityLevel=level)
            for data in [plaintext, plaintext * 5000]:
                sealed = client.seal(alias, data, pin=pin if algorithm == "aes256" else None)
                assert outcome(client.unseal, alias, sealed, pin=wrong) == "WrongPin"
                assert client.unseal(alias, sealed, pin=pin) == data
            assert_clean()

    with refused("InvalidParameter"):
        client.unlock(passcode, noSuchField=pin)
    with refused("InvalidParameter"):
        client.exchange(frame(f"{USER}.Unlock", passcode=passcode)[:-3] + b"\0")
    assert_clean()

    if daemon.relay:
        assert found_in([exchange.command + exchange.response for exchange in daemon.relay.exchanges], known) == set()


def test_wiping_a_stack_clears_a_single_byte_at_any_depth(workspace):
    shim = CHECKOUT / "Sources/System/CKeystoreShim"
    sources = [shim / "shim.c", Path(__file__).with_name("stack_probe.c")]
    run("clang", "-O2", "-I", shim / "include", *sources, "-o", workspace / "probe")
    assert run(workspace / "probe", text=True).stdout == "0 of 65 left\n"


def test_no_message_or_pin_outlasts_a_pipeline(file_daemon):
    client, known = file_daemon.client, {"message": text(), "pin": text()}
    client.create("mac", "hmacSha256")
    create_with_pin(client, "pin", pin=known["pin"])
    plain = frame("Sign", alias="mac", message=known["message"])
    client.socket.sendall(plain * 100 + frame("Sign", alias="pin", message=b"m", pin=known["pin"]) + plain * 100)
    assert all(client.receive()["signature"] for _ in range(201))
    client.status()
    assert found_in(writable_memory(file_daemon), known) == set()


def test_a_gated_key_that_was_made_and_never_used_is_not_in_memory_after_a_lock(daemon):
    daemon.client.set_passcode(passcode := text())
    for level in reversed(daemon.levels):
        daemon.client.create(level, securityLevel=level, policy=WHEN_UNLOCKED)
    daemon.client.lock()
    memory = list(writable_memory(daemon))
    assert daemon.stop() == 0
    store = StolenStore(daemon)
    user_secret = store.user_secret(passcode)
    assert found_in(memory, {level: store.key_secret(level, user_secret)[:32] for level in daemon.levels}) == set()


def test_the_result_of_a_long_hmac_is_not_in_memory_after_a_lock(tpm_daemon):
    """With PCRs, it is finished on another connection to the TPM than the one that loaded the key."""
    tpm_daemon.tpm.measure()
    tpm_daemon.client.create("mac", "hmacSha256", policy=WHEN_UNLOCKED | {"pcrs": [7]})
    mac = tpm_daemon.client.sign("mac", bytes(2000))
    tpm_daemon.client.lock()
    assert found_in(writable_memory(tpm_daemon), {"mac": mac}) == set()


def test_what_a_lock_closes_leaves_memory_and_never_crosses_the_bus(daemon):
    daemon.client.set_passcode(passcode := text())
    keys = [daemon.client.create(level, securityLevel=level, policy=WHEN_UNLOCKED) for level in daemon.levels]
    asking = daemon.client.create("asking", securityLevel="software", policy=BY_PASSCODE)
    assert daemon.stop() == 0
    store = StolenStore(daemon)
    user_secret = store.user_secret(passcode)
    while_unlocked = {level: store.key_secret(level, user_secret)[:32] for level in daemon.levels}
    while_unlocked["whenUnlocked class"] = store.class_key(user_secret, "whenUnlocked")
    never = {
        "user secret": user_secret,
        "passcode class": store.class_key(user_secret, "passcode"),
        "asking": store.key_secret("asking", user_secret),
    }
    known = while_unlocked | never

    client = daemon.start().client
    client.unlock(passcode)
    prompter, call = daemon.connect().watch_prompts(), PendingSignature(daemon, asking)
    client.answer(prompter.next_prompt(), passcode)
    call.finish()
    for key in keys * 2:
        assert_signs(client, key)
    held = daemon.tpm and daemon.manager.objects
    assert found_in(writable_memory(daemon), known) == set(while_unlocked)

    client.lock()
    assert found_in(writable_memory(daemon), known) == set()
    if daemon.tpm:
        assert daemon.manager.objects < held
        known |= {"device key": store.device_key} | store.guard_secrets(passcode)
        assert found_in([exchange.command + exchange.response for exchange in daemon.relay.exchanges], known) == set()
