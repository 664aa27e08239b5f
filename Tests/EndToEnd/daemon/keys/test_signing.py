"""Sign and Agree, judged by OpenSSL."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from support.client import decode, refused
from support.judges import assert_signs, public_key, subject_public_key_info, verify
from support.programs import run


def test_openssl_verifies_thousands_of_signatures_short_ones_included(client, workspace):
    public = workspace / "public.der"
    public.write_bytes(decode(client.create("key")["publicKey"]))

    def openssl_accepts(number, message):
        command = ["openssl", "dgst", "-sha256", "-keyform", "DER", "-verify", public]
        return run(*command, "-signature", workspace / f"{number}.sig", input=message, check=False).returncode == 0

    # One number in 512 is so small that its DER form is shorter than 32 bytes.
    short, verdicts = set(), []
    with ThreadPoolExecutor(2) as pool:
        while len(verdicts) < 3000 or short != {"r", "s"}:
            number = len(verdicts)
            assert number < 20_000, f"the only short numbers were {short}"
            signature = client.sign("key", b"%d" % number)
            short |= {name for name, value in zip("rs", decode_dss_signature(signature), strict=True) if value < 2**247}
            (workspace / f"{number}.sig").write_bytes(signature)
            verdicts.append(pool.submit(openssl_accepts, number, b"%d" % number))
    assert [number for number, verdict in enumerate(verdicts) if not verdict.result()] == []
    assert not openssl_accepts(0, b"another message")


@pytest.mark.parametrize("algorithm", [hashes.SHA256, hashes.SHA384, hashes.SHA512])
def test_a_message_and_its_digest_are_signed_alike(daemon, client, algorithm):
    for level in daemon.levels:
        key = client.create(level, securityLevel=level)
        for message in [b"", b"\0", os.urandom(5000)]:
            verify(key, message, client.sign(level, message, hash=algorithm.name), algorithm)
            digest = hashlib.new(algorithm.name, message).digest()
            reply = client.call("Sign", alias=level, digest=digest, hash=algorithm.name)
            verify(key, message, decode(reply["signature"]), algorithm)


def test_sign_takes_one_input_of_the_right_shape(client):
    client.create("key")
    client.create("mac", "hmacSha256")
    for parameters in [
        {"alias": "key"},
        {"alias": "key", "message": b"m", "digest": bytes(32)},
        {"alias": "key", "digest": b""},
        {"alias": "key", "digest": bytes(31)},
        {"alias": "key", "digest": bytes(33)},
        {"alias": "key", "digest": bytes(32), "hash": "sha384"},
        {"alias": "key", "message": b"m", "hash": "sha1"},
    ]:
        with refused("InvalidParameter"):
            client.call("Sign", **parameters)
    for parameters in [
        {"alias": "key", "message": b"m", "padding": "pss"},
        {"alias": "mac", "digest": bytes(32)},
        {"alias": "mac", "message": b"m", "hash": "sha512"},
    ]:
        with refused("InvalidParameter", "Unsupported"):
            client.call("Sign", **parameters)


def test_an_id_keeps_a_later_key_of_the_same_alias_from_signing(file_daemon):
    client = file_daemon.client
    first = client.create("key")
    assert_signs(client, first, id=first["id"])
    client.delete("key")
    client.create("key", policy={"maxUses": 1})
    with refused("KeyNotFound", alias="key"):
        client.sign("key", b"m", id=first["id"])
    assert client.get("key")["usesLeft"] == 1


def test_a_mac_depends_on_the_key_and_on_every_byte_of_the_message(daemon, client):
    # The sizes lie around the 1,024 bytes that a TPM takes in one command.
    messages = [bytes(size) for size in (0, 1, 1023, 1024, 1025, 2048, 2049, 70_000)]
    messages += [b"\1" + message[1:] for message in messages[2:]] + [message[:-1] + b"\1" for message in messages[1:]]
    aliases = [
        client.create(f"{level}{n}", "hmacSha256", securityLevel=level)["alias"]
        for level in daemon.levels
        for n in (1, 2)
    ]
    macs = {(alias, message): client.sign(alias, message) for alias in aliases for message in messages}
    assert {len(mac) for mac in macs.values()} == {32}
    assert len(set(macs.values())) == len(macs)

    client = daemon.restart().client
    assert all(client.sign(alias, message) == mac for (alias, message), mac in macs.items())


def test_agree_gives_the_secret_that_the_peer_computes(daemon, client):
    for level in daemon.levels:
        ours = public_key(client.create(level, purpose="agree", securityLevel=level))
        peers = iter(lambda: ec.generate_private_key(ec.SECP256R1()), None)
        for peer in [
            next(peers),
            next(peer for peer in peers if peer.exchange(ec.ECDH(), ours)[0] == 0),
            next(peer for peer in peers if peer.public_key().public_numbers().x < 2**248),
        ]:
            assert client.agree(level, subject_public_key_info(peer.public_key())) == peer.exchange(ec.ECDH(), ours)


def test_a_key_serves_its_one_purpose(client):
    peer = client.create("peer")["publicKey"]
    calls = {
        "sign": [("Sign", {"message": b"m"})],
        "seal": [("Seal", {"plaintext": b"m"}), ("Unseal", {"sealed": b"\1" + bytes(100)})],
        "agree": [("Agree", {"peerPublicKey": peer})],
    }
    for algorithm, purpose in [*(("p256", name) for name in calls), ("aes256", "seal"), ("hmacSha256", "sign")]:
        alias = client.create(f"{algorithm}-{purpose}", algorithm, purpose=purpose)["alias"]
        for method, parameters in [call for other in calls if other != purpose for call in calls[other]]:
            with refused("WrongPurpose", alias=alias):
                client.call(method, alias=alias, **parameters)


def test_parallel_callers_each_get_their_own_signatures(daemon):
    keys = [daemon.client.create(f"{level}{n}", securityLevel=level) for level in daemon.levels for n in range(5)]

    def sign_with_all(client):
        for key in keys * 3:
            assert_signs(client, key)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(sign_with_all, [daemon.connect() for _ in range(8)]))
