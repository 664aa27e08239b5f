"""Seal and Unseal, with pyhpke as the other side of HPKE."""

import os

import pytest
from pyhpke import AEADId, CipherSuite, KDFId, KEMId, KEMKey

from support.client import refused
from support.judges import public_key

either_algorithm = pytest.mark.parametrize("algorithm", ["aes256", "p256"])


@either_algorithm
def test_what_is_sealed_unseals_and_has_the_documented_shape(daemon, client, algorithm):
    version, overhead = {"aes256": (1, 1 + 32 + 16), "p256": (2, 1 + 65 + 16)}[algorithm]
    for level in daemon.levels:
        client.create(level, algorithm, purpose="seal", securityLevel=level)
        for size in [0, 1, 129, 1025, 65_536]:
            plaintext = os.urandom(size)
            sealed = client.seal(level, plaintext, context=b"context")
            assert (sealed[0], len(sealed)) == (version, size + overhead)
            assert client.unseal(level, sealed, context=b"context") == plaintext
            assert client.seal(level, plaintext, context=b"context")[-16:] != sealed[-16:]


@either_algorithm
def test_any_change_to_sealed_bytes_fails(daemon, client, algorithm):
    for level in daemon.levels:
        client.create(level, algorithm, purpose="seal", securityLevel=level)
        sealed = client.seal(level, b"secret")
        flipped = [sealed[:at] + bytes([sealed[at] ^ 1 << at % 8]) + sealed[at + 1 :] for at in range(len(sealed))]
        for changed in [*flipped, *(sealed[:size] for size in range(len(sealed))), sealed + b"\0"]:
            with refused("UnsealFailed"):
                client.unseal(level, changed)
        assert client.unseal(level, sealed) == b"secret"


@either_algorithm
def test_another_context_or_key_does_not_unseal(client, algorithm):
    client.create("key", algorithm, purpose="seal")
    sealed = client.seal("key", b"secret", context=b"mail")
    for options in [{}, {"context": b""}, {"context": b"Mail"}, {"context": b"mail\0"}]:
        with refused("UnsealFailed"):
            client.unseal("key", sealed, **options)
    for successor in ["aes256", "p256"]:
        client.delete("key")
        client.create("key", successor, purpose="seal")
        with refused("UnsealFailed"):
            client.unseal("key", sealed, context=b"mail")


def test_what_pyhpke_seals_to_the_public_key_unseals(daemon, client):
    suite = CipherSuite.new(KEMId.DHKEM_P256_HKDF_SHA256, KDFId.HKDF_SHA256, AEADId.AES256_GCM)
    for level in daemon.levels:
        recipient = KEMKey.from_pyca_cryptography_key(
            public_key(client.create(level, purpose="seal", securityLevel=level))
        )
        for size in range(40):
            plaintext, context = os.urandom(size * 7), os.urandom(size % 5)
            enc, sender = suite.create_sender_context(recipient, info=b"keystored/seal/v1")
            assert client.unseal(level, b"\2" + enc + sender.seal(plaintext, context), context=context) == plaintext

        enc, sender = suite.create_sender_context(recipient, info=b"another protocol")
        with refused("UnsealFailed"):
            client.unseal(level, b"\2" + enc + sender.seal(b"secret"))
