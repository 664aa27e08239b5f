"""Checks of the daemon's output by OpenSSL, through the cryptography package."""

import os

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .client import decode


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
