"""Four constructions look like a guard and fall to the chip's owner. Each move is shown to break the construction that
it is meant for, and to fail against the guard that keystored makes."""

import contextlib
import os

import pytest

from support.gates import PIN, create_with_pin, outcome
from support.guard import OWNER_WRITE, Guard
from support.store import StolenStore
from support.swtpm import SoftwareTPM

LIMIT = 3
GUESS = b"g" * 32
UNWRITTEN = [("policynvwritten", "c")]
KNOWS_PIN = [("policyauthvalue",), ("policycommandcode", "TPM2_CC_NV_ChangeAuth")]


def write_as_owner(guard, right):
    guard.write_count(LIMIT, "-C", "o")
    return guard.unseal(right)


def define_again(guard, _):
    guard.define_again(GUESS)
    with guard.tpm.policy(*UNWRITTEN) as session:
        guard.write_count(LIMIT, "-P", session)
    if secret := guard.unseal(GUESS):
        return secret
    guard.define_again(GUESS, OWNER_WRITE)
    assert guard.write_count(LIMIT, "-C", "o")
    return guard.unseal(GUESS)


def change_the_pin(guard, right):
    """Success confirms a guess that the limit should have stopped."""
    with guard.tpm.policy(*KNOWS_PIN) as session:
        proof = f"{session}+hex:{right.hex()}"
        return guard.tpm.tool("changeauth", "-c", hex(guard.index), "-p", proof, "new", check=False).returncode == 0


def reset_the_lockout(guard, right):
    guard.tpm.tool("dictionarylockout", "--clear-lockout")
    return guard.unseal(right)


def spend(guard, right):
    assert guard.unseal(right), "the guard does not open even with the right PIN"
    assert [guard.unseal(guess) for guess in [*[GUESS] * LIMIT, right]] == [None] * (LIMIT + 1)


@pytest.fixture
def tpm(workspace):
    chip = SoftwareTPM(workspace / "tpm")
    with contextlib.ExitStack() as stack:
        stack.callback(chip.power_off)
        chip.power_on()
        yield chip


def broken_guard(tpm, right, attributes, policy):
    guard = Guard(tpm, 0x01000100, b"")
    with tpm.policy(*policy) as session:
        (tpm.folder / "digest").rename(tpm.folder / "policy")
        guard.define(f"{attributes}|ownerread", right)
        assert guard.write_count(LIMIT, *(["-C", "o"] if "ownerwrite" in attributes else ["-P", session]))
    with tpm.policy(("policysecret", "-c", hex(guard.index), f"hex:{right.hex()}")):
        (tpm.folder / "secret").write_bytes(b"the strong secret")
    tpm.make_storage_key()
    tpm.tool("create", "-C", "storage.ctx", "-L", "digest", "-i", "secret", "-u", "sealed.pub", "-r", "sealed.priv")
    guard.sealed = (tpm.folder / "sealed.pub").read_bytes() + (tpm.folder / "sealed.priv").read_bytes()
    return guard


BROKEN = {
    write_as_owner: ("nt=pinfail|no_da|ownerwrite", UNWRITTEN),
    define_again: ("nt=pinfail|no_da|policywrite", UNWRITTEN),
    change_the_pin: ("nt=pinfail|no_da|ownerwrite", KNOWS_PIN),
    reset_the_lockout: ("authread|ownerwrite", UNWRITTEN),
}


@pytest.mark.parametrize("move", BROKEN)
def test_the_move_breaks_its_construction(tpm, move):
    right = os.urandom(32)
    tpm.tool("dictionarylockout", "--setup-parameters", "--max-tries", LIMIT, "-t", 1000, "-l", 1000)
    guard = broken_guard(tpm, right, *BROKEN[move])
    spend(guard, right)
    assert move(guard, right)


@pytest.mark.parametrize("move", BROKEN)
def test_the_move_fails_against_our_guard(tpm_daemon, move):
    create_with_pin(tpm_daemon.client, attempts=LIMIT)
    assert tpm_daemon.stop() == 0
    guard, right = StolenStore(tpm_daemon).pin_guard("key", PIN)
    spend(guard, right)
    assert guard.count() == (LIMIT, LIMIT)
    assert tpm_daemon.tpm.variable("TPM2_PT_LOCKOUT_COUNTER") == 0
    assert not move(guard, right)
    assert outcome(tpm_daemon.start().client.sign, "key", b"m", pin=PIN) == "KeyInvalidated"


def test_the_sealed_secret_takes_no_password(tpm_daemon):
    create_with_pin(tpm_daemon.client)
    assert tpm_daemon.stop() == 0
    guard, right = StolenStore(tpm_daemon).pin_guard("key", PIN)
    tpm_daemon.tpm.load(guard.sealed)
    assert [tpm_daemon.tpm.unseal(password) for password in ["", f"hex:{right.hex()}"]] == [None, None]
    assert guard.unseal(right)


def test_whoever_reaches_the_chip_can_spend_the_attempts_without_the_store(tpm_daemon):
    create_with_pin(tpm_daemon.client, attempts=LIMIT)
    assert tpm_daemon.stop() == 0
    tpm = tpm_daemon.tpm
    for index in list(tpm.indices()) * LIMIT:
        with tpm.policy(("policysecret", "-c", hex(index), "a guess")):
            pass
    assert outcome(tpm_daemon.start().client.sign, "key", b"m", pin=PIN) == "KeyInvalidated"
