"""ImportKey and SetCertificates, with keys and certificates that OpenSSL made."""

import datetime
import functools
import os
import random

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa, x25519

from support.client import decode, refused
from support.endorsed import CHALLENGE, SCOPE
from support.gates import PASSCODE, WHEN_UNLOCKED, outcome
from support.judges import as_unused, assert_signs, public_key, subject_public_key_info
from support.memory import found_in, writable_memory
from support.programs import run
from support.store import StolenStore
from support.users import ALICE, BOB, needs_root

MAKERS = {
    "p256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "p384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "rsa2048": lambda: rsa.generate_private_key(65537, 2048),
    "rsa3072": lambda: rsa.generate_private_key(65537, 3072),
    "ed25519": ed25519.Ed25519PrivateKey.generate,
}


@functools.cache
def private(algorithm):
    return MAKERS[algorithm]()


def pkcs8(key):
    return key.private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def adopt(client, alias, key, **options):
    der = key if isinstance(key, bytes) else pkcs8(key)
    return client.call("ImportKey", alias=alias, privateKey=der, **options)["key"]


def certificate(public, filler=0):
    name = x509.Name.from_rfc4514_string("CN=test")
    now = datetime.datetime.now(datetime.UTC)
    builder = x509.CertificateBuilder(name, name, public, x509.random_serial_number(), now, now)
    padding = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.3.6.1.4.1.32473.1"), bytes(filler))
    return (
        builder.add_extension(padding, False)
        .sign(private("p256"), hashes.SHA256())
        .public_bytes(serialization.Encoding.DER)
    )


def test_each_kind_of_key_signs_as_it_did_outside_and_says_where_it_came_from(daemon):
    listed = daemon.client.status()["algorithms"]
    keys = []
    for algorithm in MAKERS:
        for level in listed[algorithm]:
            key = adopt(daemon.client, algorithm + level, private(algorithm), securityLevel=level)
            assert (key["algorithm"], key["securityLevel"], key["origin"]) == (algorithm, level, "imported")
            assert decode(key["publicKey"]) == subject_public_key_info(private(algorithm).public_key())
            keys.append(key)
    assert len(keys) == (9 if daemon.tpm else 5)
    client = daemon.restart().client
    for key in keys:
        assert_signs(client, key)
    assert {event["operation"] for event in client.events()} == {"import"}


def test_a_p256_key_can_agree_even_with_a_short_scalar(client):
    ours, peer = ec.derive_private_key(0x1234 << 200, ec.SECP256R1()), private("p256")
    adopt(client, "key", ours, purpose="agree")
    assert client.agree("key", subject_public_key_info(peer.public_key())) == peer.exchange(
        ec.ECDH(), ours.public_key()
    )


@pytest.mark.parametrize("form", [["-conv_form", "compressed"], ["-no_public"], ["-param_enc", "explicit"]])
def test_other_encodings_of_a_curve_key_give_the_same_key(file_daemon, form):
    pem = run("openssl", "ec", "-inform", "DER", *form, input=pkcs8(private("p384"))).stdout
    der = run("openssl", "pkcs8", "-topk8", "-nocrypt", "-outform", "DER", input=pem).stdout
    assert der != pkcs8(private("p384"))
    key = adopt(file_daemon.client, "key", der)
    assert decode(key["publicKey"]) == subject_public_key_info(private("p384").public_key())
    assert_signs(file_daemon.client, key)


def test_unfit_keys_are_refused_by_name(client):
    for other in [
        ec.generate_private_key(ec.SECP521R1()),
        ec.generate_private_key(ec.SECP256K1()),
        x25519.X25519PrivateKey.generate(),
        rsa.generate_private_key(65537, 1024),
    ]:
        with refused("Unsupported"):
            adopt(client, "key", other)
    good, curve = pkcs8(private("rsa2048")), pkcs8(private("p256"))
    three_primes = run("openssl", "genrsa", "-primes", "3", "2048").stdout
    for bad in [
        b"",
        good[:-1],
        good + b"\0",
        good[:-1] + bytes([good[-1] ^ 1]),
        curve[:-65] + pkcs8(MAKERS["p256"]())[-65:],
        subject_public_key_info(private("p256").public_key()),
        run("openssl", "pkcs8", "-topk8", "-nocrypt", "-outform", "DER", input=three_primes).stdout,
    ]:
        with refused("InvalidParameter", parameter="privateKey"):
            adopt(client, "key", bad)
    with refused("LimitExceeded"):
        adopt(client, "key", bytes(4097))
    assert client.aliases() == []


def test_a_key_of_another_algorithm_is_refused_unread(file_daemon):
    """OpenSSL computes a DSA key's public half as it reads it, which for a made-up key takes seconds."""
    dsa_without_numbers = bytes.fromhex("3011 020100 3009 0607 2a8648ce380401 040100")
    with refused("Unsupported"):
        adopt(file_daemon.client, "key", dsa_without_numbers)


def test_a_damaged_key_is_refused_or_signs_for_its_public_key(file_daemon):
    client, chance = file_daemon.client, random.Random(8)
    outcomes = set()
    for number in range(300):
        der = bytearray(pkcs8(private(chance.choice(["p256", "p384", "ed25519"]))))
        der[chance.randrange(len(der))] ^= 1 << chance.randrange(8)
        outcomes.add(result := outcome(adopt, client, str(number), bytes(der)))
        if result == "ok":
            assert_signs(client, client.get(str(number)))
    assert {"ok", "InvalidParameter"} <= outcomes <= {"ok", "InvalidParameter", "Unsupported"}


def test_a_key_that_the_chip_refuses_does_not_fall_back_to_software(tpm_daemon):
    client, unusual = tpm_daemon.client, rsa.generate_private_key(3, 2048)
    with refused("Unsupported") as caught:
        adopt(client, "key", unusual)
    assert "level software" in caught.value.parameters["what"]
    assert_signs(client, adopt(client, "key", unusual, securityLevel="software"))


def test_an_imported_key_is_never_attested(enrolled):
    adopt(enrolled.client, "key", private("p256"))
    with refused("Unsupported"):
        enrolled.client.attest_tpm("key", CHALLENGE, SCOPE)
    with refused("Unsupported"):
        enrolled.client.attest_x509("key", CHALLENGE)


def test_a_key_imported_again_has_only_its_new_gates(client):
    client.set_passcode(PASSCODE)
    assert_signs(client, adopt(client, "key", private("p256")))
    client.delete("key")
    adopt(client, "key", private("p256"), policy=WHEN_UNLOCKED)
    client.lock()
    with refused("DeviceLocked"):
        client.sign("key", b"m")


@needs_root
@pytest.mark.no_sanitizer
def test_the_key_is_left_in_no_memory_file_or_bus_message(daemon):
    curve, pair = private("p384"), private("rsa2048")
    numbers = {
        "scalar": curve.private_numbers().private_value.to_bytes(48),
        "p": pair.private_numbers().p.to_bytes(128),
        "q": pair.private_numbers().q.to_bytes(128),
    }
    keys = [adopt(daemon.client, "curve", curve), adopt(daemon.client, "rsa", pair)]
    bus = [each.command + each.response for each in daemon.relay.exchanges] if daemon.tpm else []
    assert found_in([*writable_memory(daemon), *daemon.stored_files().values(), *bus], numbers) == set()
    for key in keys:
        assert_signs(daemon.client, key)
    # Once used, a software key is open, which shows that the search can find one.
    assert found_in(writable_memory(daemon), numbers) == (set() if daemon.tpm else set(numbers))


@pytest.mark.parametrize("policy", [{}, {"pcrs": [7]}])
def test_the_chip_does_not_let_an_imported_key_out_again(tpm_daemon, policy):
    tpm_daemon.tpm.measure()
    assert_signs(tpm_daemon.client, adopt(tpm_daemon.client, "key", private("p256"), policy=policy))
    tpm_daemon.stop()
    tpm, secret = tpm_daemon.tpm, StolenStore(tpm_daemon).key_secret("key")
    tpm.load(secret[32:])
    to_nowhere = ["-C", "null", "-c", "object.ctx", "-G", "null", "-r", "copy", "-s", "seed"]
    own = [("policypcr", "-l", "sha256:7"), ("policyauthvalue",)]
    for steps in [own, [*own, ("policycommandcode", "TPM2_CC_Duplicate")]]:
        with tpm.policy(*steps) as session:
            result = tpm.tool("duplicate", *to_nowhere, "-p", f"{session}+hex:{secret[:32].hex()}", check=False)
        assert result.returncode != 0 and "Esys_Duplicate" in result.stderr, result.stderr


def test_certificates_are_kept_replaced_and_removed(daemon):
    client = daemon.client
    key = client.create("key")
    chain = [certificate(public_key(key)), certificate(private("ed25519").public_key())]
    client.call("SetCertificates", alias="key", certificates=chain)
    client = daemon.restart().client
    assert [decode(each) for each in client.get("key")["certificates"]] == chain
    assert client.keys() == [client.get("key")]
    assert_signs(client, key)
    client.call("SetCertificates", alias="key", certificates=[])
    assert as_unused(client.get("key")) == key


def test_certificates_that_do_not_fit_change_nothing(file_daemon):
    client = file_daemon.client
    own = certificate(public_key(client.create("key", "ed25519")))
    other = certificate(private("ed25519").public_key())
    client.create("mac", "hmacSha256")
    client.call("SetCertificates", alias="key", certificates=[own])
    for error, alias, chain in [
        ("InvalidParameter", "key", [other, own]),
        ("InvalidParameter", "key", [own, os.urandom(300)]),
        ("InvalidParameter", "key", [own + b"\0"]),
        ("InvalidParameter", "mac", [own]),
        ("LimitExceeded", "key", [own] * 9),
        ("LimitExceeded", "key", [own, certificate(private("p256").public_key(), 16 << 10)]),
        ("KeyNotFound", "none", [own]),
    ]:
        with refused(error):
            client.call("SetCertificates", alias=alias, certificates=chain)
    assert [decode(each) for each in client.get("key")["certificates"]] == [own]


def test_a_listing_of_large_certificates_comes_in_pages_that_fit_a_message(file_daemon):
    client, chain = file_daemon.client, [certificate(private("p256").public_key(), 15_000)]
    aliases = [f"{number:03}" for number in range(120)]
    for alias in aliases:
        adopt(client, alias, private("p256"))
        client.call("SetCertificates", alias=alias, certificates=chain)
    assert 50 < len(client.call("ListKeys")["keys"]) < len(aliases)
    assert client.aliases() == aliases
    assert len(file_daemon.ctl("list").stdout.splitlines()) == len(aliases) + 1


@needs_root
def test_only_root_imports_and_sets_certificates_for_others(file_daemon):
    alice, bob, owner = file_daemon.connect(ALICE), file_daemon.connect(BOB), f"uid:{ALICE}"
    chain = [certificate(private("p256").public_key())]
    with refused("PermissionDenied"):
        adopt(bob, "key", private("p256"), owner=owner)
    assert_signs(alice, adopt(file_daemon.client, "key", private("p256"), owner=owner))
    with refused("PermissionDenied"):
        bob.call("SetCertificates", alias="key", certificates=chain, owner=owner)
    file_daemon.client.call("SetCertificates", alias="key", certificates=chain, owner=owner)
    assert len(alice.get("key")["certificates"]) == 1
