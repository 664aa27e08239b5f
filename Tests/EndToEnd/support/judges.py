"""Checks that many tests make. Signatures are judged by OpenSSL, through the cryptography package."""

import os

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .client import decode, refused
from .programs import wait_until


def public_key(key):
    return serialization.load_der_public_key(decode(key["publicKey"]))


def subject_public_key_info(public):
    return public.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)


def verify(key, message, signature, algorithm=hashes.SHA256):
    """Raises unless the signature is strict DER and was made over the message by the key."""
    public_key(key).verify(signature, message, ec.ECDSA(algorithm()))


def assert_signs(client, key, **options):
    message = os.urandom(20)
    verify(key, message, client.sign(key["alias"], message, **options))


def assert_unavailable(client, cause=""):
    """The daemon answers, names the cause, and neither uses nor makes a key. Returns its account of the problem."""
    problem = client.status().get("problem")
    assert problem, "the status reports no problem"
    assert cause in problem
    with refused("BackendUnavailable"):
        client.sign("key", b"m")
    with refused("BackendUnavailable"):
        client.create("another")
    return problem


def wait_for_recovery(client):
    """After a slow attempt to open its store the daemon pauses before the next, so a mended fault can take a moment."""
    wait_until(lambda: client.status().get("problem") is None, "the status reports no problem")
