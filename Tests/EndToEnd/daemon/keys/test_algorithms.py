"""P-384, RSA and Ed25519 keys, judged by OpenSSL and by the verifiers of evidence."""

import hashlib
import itertools
import os

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.padding import MGF1, PSS
from fido2.attestation import TpmAttestation
from fido2.webauthn import AttestationObject

from support.client import decode, refused
from support.endorsed import CHALLENGE, SCOPE
from support.gates import PASSCODE, PIN, WHEN_UNLOCKED
from support.judges import assert_signs, public_key, verify
from support.relay import HEADER, Command, Response

HASHES = [hashes.SHA256, hashes.SHA384, hashes.SHA512]


@pytest.mark.parametrize(
    ("algorithm", "bits"), [("p384", 384), ("rsa2048", 2048), ("rsa3072", 3072), ("rsa4096", 4096)]
)
def test_every_hash_and_padding_verifies_before_and_after_a_restart(daemon, algorithm, bits):
    key = daemon.client.create("key", algorithm)
    # swtpm lacks RSA-4096.
    assert (key["securityLevel"], public_key(key).key_size) == ("software" if bits == 4096 else daemon.levels[0], bits)
    assert key["id"] == hashlib.sha256(decode(key["publicKey"])).hexdigest()
    assert_signs(daemon.client, key)
    client = daemon.restart().client
    for digest, padding in itertools.product(HASHES, [None] if algorithm == "p384" else ["pkcs1", "pss"]):
        message, options = os.urandom(100), {"hash": digest.name, "padding": padding}
        reply = client.call("Sign", alias="key", digest=hashlib.new(digest.name, message).digest(), **options)
        for signature in [decode(reply["signature"]), client.sign("key", message, **options)]:
            verify(key, message, signature, digest, pss=padding == "pss")


def test_a_pss_salt_has_the_length_that_is_asked_for(client):
    public, digest = public_key(client.create("key", "rsa2048")), hashes.SHA384()
    for length in [0, 20, 206]:
        signature = client.sign("key", b"m", hash="sha384", padding="pss", saltLength=length)
        public.verify(signature, b"m", PSS(MGF1(digest), length), digest)
    for scheme, length in [("pss", -1), ("pss", 207), ("pkcs1", 48), (None, 48)]:
        with refused("InvalidParameter", parameter="saltLength"):
            client.sign("key", b"m", hash="sha384", padding=scheme, saltLength=length)


def test_an_rsa_signature_with_a_leading_zero_keeps_its_length(client):
    key = client.create("key", "rsa2048")
    messages = (b"%d" % number for number in range(5000))
    message = next(message for message in messages if client.sign("key", message)[0] == 0)
    verify(key, message, client.sign("key", message))


def test_ed25519_signs_whole_messages_in_software(client):
    key = client.create("key", "ed25519")
    assert key["securityLevel"] == "software"
    for message in [b"", os.urandom(1 << 20)]:
        verify(key, message, client.sign("key", message))
    for wrong in [{"digest": bytes(32)}, {"message": b"m", "hash": "sha256"}, {"message": b"m", "padding": "pkcs1"}]:
        with refused("InvalidParameter"):
            client.call("Sign", alias="key", **wrong)


def test_these_keys_neither_seal_nor_agree_and_take_digests_of_their_hash(file_daemon):
    client = file_daemon.client
    for algorithm, purpose in itertools.product(["p384", "rsa2048", "ed25519"], ["seal", "agree"]):
        with refused("InvalidParameter", parameter="purpose"):
            client.create("key", algorithm, purpose=purpose)
    client.create("curve", "p384")
    client.create("rsa", "rsa2048")
    for wrong in [
        {"alias": "curve", "digest": bytes(32)},
        {"alias": "curve", "message": b"m", "padding": "pss"},
        {"alias": "rsa", "digest": bytes(256)},
        {"alias": "rsa", "message": b"m", "padding": "none"},
    ]:
        with refused("InvalidParameter"):
            client.call("Sign", **wrong)


def test_gates_hold_for_an_rsa_key(client):
    client.set_passcode(PASSCODE)
    key = client.create("key", "rsa2048", policy=WHEN_UNLOCKED | {"pinAttempts": 3}, pin=PIN)
    assert_signs(client, key, pin=PIN)
    with refused("PinRequired"):
        client.sign("key", b"m")
    client.lock()
    with refused("DeviceLocked"):
        client.sign("key", b"m", pin=PIN)


def test_the_chip_never_chooses_a_pss_salt_and_a_warm_signature_is_one_command(tpm_daemon):
    client = tpm_daemon.client
    key = client.create("key", "rsa2048")
    for _ in range(2):
        assert_signs(client, key)
    with tpm_daemon.relay.recording() as commands:
        verify(key, b"m", client.sign("key", b"m", padding="pss"), pss=True)
    assert [each.code for each in commands] == [Command.RSA_DECRYPT]


def test_a_weaker_chip_is_listed_as_it_is(new_daemon):
    def without_p384(response):
        # TPM_CAP_ECC_CURVES: a flag, the capability, a count, and then the curves.
        if response[11:15] != (8).to_bytes(4):
            return response
        curves = [response[at : at + 2] for at in range(19, len(response), 2) if response[at : at + 2] != b"\0\4"]
        body = response[HEADER.size : 15] + len(curves).to_bytes(4) + b"".join(curves)
        return HEADER.pack(0x8001, HEADER.size + len(body), Response.SUCCESS) + body

    daemon = new_daemon("tpm")
    daemon.relay.rewrite(Command.GET_CAPABILITY, response=without_p384)
    daemon.relay.rewrite(Command.TEST_PARMS, command=lambda asked: asked.replace((3072).to_bytes(2), b"\0\1"))
    client = daemon.start().client
    in_chip = {name for name, levels in client.status()["algorithms"].items() if "tpm" in levels}
    assert in_chip == {"p256", "rsa2048", "aes256", "hmacSha256"}
    for algorithm in ["p384", "rsa3072"]:
        with refused("Unsupported"):
            client.create("key", algorithm, securityLevel="tpm")
    assert client.create("key", "p384")["securityLevel"] == "software"


@pytest.mark.parametrize("algorithm", ["p384", "rsa2048"])
def test_tpm_evidence_is_about_that_key(enrolled, algorithm):
    key = enrolled.client.create("key", algorithm)
    parsed = AttestationObject(enrolled.client.attest_tpm("key", CHALLENGE, SCOPE))
    TpmAttestation().verify(parsed.att_stmt, parsed.auth_data, CHALLENGE)
    parsed.auth_data.credential_data.public_key.verify(b"m", enrolled.client.sign("key", b"m"))
    assert parsed.auth_data.credential_data.credential_id.hex() == key["id"]


def test_x509_evidence_is_about_that_key(file_daemon):
    for algorithm in ["p384", "rsa2048", "ed25519"]:
        key = file_daemon.client.create(algorithm, algorithm)
        leaf, root = map(x509.load_der_x509_certificate, file_daemon.client.attest_x509(algorithm, CHALLENGE))
        leaf.verify_directly_issued_by(root)
        assert leaf.public_key() == public_key(key)
