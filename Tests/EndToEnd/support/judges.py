"""Checks that many tests make. Signatures are judged by OpenSSL, through the cryptography package."""

import os

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from .client import decode, refused
from .programs import wait_until


def public_key(key):
    return serialization.load_der_public_key(decode(key["publicKey"]))


def subject_public_key_info(public):
    return public.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)


def verify(key, message, signature, algorithm=None, pss=False):
    """Raises unless the key made the signature over the message: strict DER for ECDSA, and a salt as TLS wants it."""
    public = public_key(key)
    digest = (algorithm or (hashes.SHA384 if key.get("algorithm") == "p384" else hashes.SHA256))()
    if isinstance(public, ed25519.Ed25519PublicKey):
        public.verify(signature, message)
    elif isinstance(public, rsa.RSAPublicKey):
        assert len(signature) * 8 == public.key_size
        scheme = padding.PSS(padding.MGF1(digest), digest.digest_size) if pss else padding.PKCS1v15()
        public.verify(signature, message, scheme, digest)
    else:
        public.verify(signature, message, ec.ECDSA(digest))


def oaep_padding(name="sha256"):
    digest = getattr(hashes, name.upper())()
    return padding.OAEP(padding.MGF1(digest), digest, None)


def encrypt(key, message, name="sha256"):
    return public_key(key).encrypt(message, oaep_padding(name))


def assert_signs(client, key, **options):
    message = os.urandom(20)
    verify(key, message, client.sign(key["alias"], message, **options))


def as_unused(key):
    """A key's description without the one field that every use changes."""
    return {name: value for name, value in key.items() if name != "lastUsed"}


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
