"""RSA keys that decrypt, judged by OpenSSL."""

import os

import pytest
from cryptography.hazmat.primitives.asymmetric import padding

from support.client import refused
from support.gates import PASSCODE, WHEN_UNLOCKED
from support.judges import encrypt, public_key
from support.relay import Command, Response

HASHES = ["sha1", "sha256", "sha384", "sha512"]
SCHEME, HASH = 0x092 | 0x240, 0x083 | 0x240


def assert_decrypts_only_what_is_sound(client, key):
    for name in HASHES:
        longest = public_key(key).key_size // 8 - 2 * {"sha1": 20}.get(name, int(name[3:]) // 8) - 2
        for message in [b"", b"\0\0m", os.urandom(longest)]:
            assert client.decrypt("key", encrypt(key, message, name), hash=name) == message
    good = encrypt(key, b"m")
    size, modulus = len(good), public_key(key).public_numbers().n
    wrong = [b"", good[1:], good + b"\0", good[:-1] + bytes([good[-1] ^ 1]), encrypt(key, b"m", "sha1")]
    wrong += [number.to_bytes(size) for number in [0, 1, modulus - 1, modulus]]
    for ciphertext in [*wrong, public_key(key).encrypt(b"m", padding.PKCS1v15())]:
        with refused("UnsealFailed"):
            client.decrypt("key", ciphertext)
        assert client.decrypt("key", good) == b"m"
    assert client.status().get("problem") is None


@pytest.mark.parametrize("algorithm", ["rsa2048", "rsa4096"])
def test_every_hash_opens_and_every_fault_is_the_same_error(daemon, algorithm):
    key = daemon.client.create("key", algorithm, purpose="decrypt")
    assert key["securityLevel"] == daemon.client.status()["algorithms"][algorithm][0]
    assert_decrypts_only_what_is_sound(daemon.restart().client, key)


@pytest.mark.parametrize("policy", [{}, {"pcrs": [7]}], ids=["plain", "pcrs"])
def test_a_chip_that_refuses_the_bare_operation_takes_the_padding_off_itself(tpm_daemon, policy):
    tpm_daemon.tpm.measure()
    client = tpm_daemon.client
    key = client.create("key", "rsa2048", purpose="decrypt", policy=policy)
    client.create("signer", "rsa2048")
    tpm_daemon.relay.fail(Command.RSA_DECRYPT, SCHEME, times=1)
    client.sign("signer", b"m")
    assert_decrypts_only_what_is_sound(client, key)
    tpm_daemon.relay.fail(Command.RSA_DECRYPT, HASH)
    with refused("Unsupported"):
        client.decrypt("key", encrypt(key, b"m", "sha512"), hash="sha512")


def test_a_failure_of_the_chip_is_not_blamed_on_the_ciphertext(tpm_daemon):
    client, relay = tpm_daemon.client, tpm_daemon.relay
    ciphertext = encrypt(client.create("key", "rsa2048", purpose="decrypt"), b"m")
    relay.fail(Command.RSA_DECRYPT, SCHEME, times=1)
    relay.fail(Command.RSA_DECRYPT, Response.FAILURE, times=1)
    assert client.decrypt("key", ciphertext) == b"m"
    relay.fail(Command.RSA_DECRYPT, SCHEME, times=1)
    relay.break_at(Command.RSA_DECRYPT)
    with refused("BackendUnavailable"):
        client.decrypt("key", ciphertext)


def test_the_plaintext_crosses_the_bus_encrypted(tpm_daemon):
    client, secret = tpm_daemon.client, os.urandom(32)
    key = client.create("key", "rsa2048", purpose="decrypt")
    # The first attempt is refused, so the chip itself takes the padding off.
    tpm_daemon.relay.fail(Command.RSA_DECRYPT, SCHEME, times=1)
    with tpm_daemon.relay.recording() as exchanges:
        assert client.decrypt("key", encrypt(key, secret)) == secret
    assert [each.code for each in exchanges].count(Command.RSA_DECRYPT) == 2
    assert not any(secret in each.response for each in exchanges)


def test_a_key_signs_or_decrypts_and_never_both(file_daemon):
    client = file_daemon.client
    signer, _ = client.create("signer", "rsa2048"), client.create("key", "rsa2048", purpose="decrypt")
    with refused("WrongPurpose"):
        client.decrypt("signer", encrypt(signer, b"m"))
    with refused("WrongPurpose"):
        client.sign("key", b"m")
    with refused("InvalidParameter", parameter="hash"):
        client.decrypt("key", bytes(256), hash="md5")
    with refused("InvalidParameter", parameter="purpose"):
        client.create("curve", "p256", purpose="decrypt")


def test_the_gates_hold_and_a_guess_at_the_padding_spends_a_use(file_daemon):
    client = file_daemon.client
    client.set_passcode(PASSCODE)
    key = client.create("key", "rsa2048", purpose="decrypt", policy=WHEN_UNLOCKED | {"maxUses": 3})
    assert client.decrypt("key", encrypt(key, b"m")) == b"m"
    for ciphertext in [b"short", encrypt(key, b"m", "sha1")]:
        with refused("UnsealFailed"):
            client.decrypt("key", ciphertext)
    assert client.get("key")["usesLeft"] == 1
    client.lock()
    with refused("DeviceLocked"):
        client.decrypt("key", encrypt(key, b"m"))


def test_a_recoverable_key_of_the_largest_size_decrypts_on_another_machine(file_daemon, new_daemon):
    client = file_daemon.client
    code = client.new_code()
    key = client.create("key", "rsa4096", purpose="decrypt", recoverable=True)
    other = new_daemon("file").start().client
    other.restore(client.kit(), code)
    assert other.decrypt("key", encrypt(key, b"m")) == b"m"


def test_the_command_names_what_to_check(file_daemon):
    key = file_daemon.client.create("key", "rsa2048", purpose="decrypt")
    ciphertext = encrypt(key, b"\xff\0", "sha1")
    assert file_daemon.ctl("decrypt", "key", "--hash", "sha1", input=ciphertext).stdout == b"\xff\0"
    for wrong in [ciphertext, ciphertext * 100]:
        failed = file_daemon.ctl("decrypt", "key", input=wrong, check=False)
        assert (failed.returncode, failed.stdout) == (1, b"") and b"--hash" in failed.stderr
