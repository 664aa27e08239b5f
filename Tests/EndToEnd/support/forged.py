"""Phones' evidence as a forger would make it, with Python's cryptography."""

import hashlib
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

CHALLENGE = b"nonce"
APP = "ABCDE12345.org.example.App"
SERIAL = 0x0ABC_DEF0_1234_5678_9ABC_DEF0_1234_5678


def sha256(data):
    return hashlib.sha256(data).digest()


def der(tag, *parts):
    content = b"".join(parts)
    assert len(content) < 0x100
    return bytes.fromhex(tag) + b"\x81" * (len(content) >= 0x80) + bytes([len(content)]) + content


def cbor(value):
    def head(kind, number):
        return bytes([kind << 5 | number]) if number < 24 else bytes([kind << 5 | 25]) + number.to_bytes(2)

    match value:
        case int():
            return head(0, value) if value >= 0 else head(1, -1 - value)
        case bytes():
            return head(2, len(value)) + value
        case str():
            return head(3, len(value)) + value.encode()
        case list():
            return head(4, len(value)) + b"".join(map(cbor, value))
    return head(5, len(value)) + b"".join(cbor(key) + cbor(item) for key, item in value.items())


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def named(name):
    return x509.Name.from_rfc4514_string(f"CN={name}")


def certificate(key, signer, subject, issuer, extension=None, serial=1):
    dates = datetime(2020, 1, 1, tzinfo=UTC), datetime(2099, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), serial, *dates)
    extension = extension or x509.BasicConstraints(ca=True, path_length=None)
    return builder.add_extension(extension, critical=False).sign(signer, hashes.SHA256())


def pem(chain):
    return b"".join(item.public_bytes(Encoding.PEM) for item in chain)


def forged_android(root_name=None, leaf_signer=None, key=None, challenge=CHALLENGE, claims=b""):
    """Says all that a locked phone says, and any further `claims`, under a root that is not Google's."""
    root_name = root_name or named("root")
    root, middle, version, tee = new_key(), new_key(), der("02", b"\x03"), der("0a", b"\x01")
    origin = der("bf853e", der("02", b"\0"))
    boot = der("bf8540", der("30", der("04"), der("01", b"\xff"), der("0a", b"\0")))
    lists = der("30"), der("30", claims, origin, boot)
    value = der("30", version, tee, version, tee, der("04", challenge), der("04"), *lists)
    description = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.3.6.1.4.1.11129.2.1.17"), value)
    return [
        certificate(key or new_key(), leaf_signer or middle, named("key"), named("middle"), description),
        certificate(middle, root, named("middle"), root_name, serial=SERIAL),
        certificate(root, root, root_name, root_name),
    ]


def forged_ios(key, leaf_signer=None, counter=0, challenge=CHALLENGE):
    """Says all that an iPhone says, under a root that only has the name of Apple's."""
    point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    credential = b"appattest".ljust(16, b"\0") + b"\0\x20" + sha256(point)
    cose = cbor({1: 2, 3: -7, -1: 1, -2: point[1:33], -3: point[33:]})
    data = sha256(APP.encode()) + b"\x40" + counter.to_bytes(4) + credential + cose
    value = der("30", der("a1", der("04", sha256(data + challenge))))
    nonce = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.840.113635.100.8.2"), value)
    middle, name = new_key(), named("Apple App Attestation CA 1")
    chain = [
        certificate(key, leaf_signer or middle, named("key"), name, nonce),
        certificate(middle, new_key(), name, named("Apple App Attestation Root CA")),
    ]
    statement = {"x5c": [item.public_bytes(Encoding.DER) for item in chain]}
    return cbor({"fmt": "apple-appattest", "attStmt": statement, "authData": data})


def assertion(key, counter, app=APP, challenge=CHALLENGE):
    data = sha256(app.encode()) + b"\x40" + counter.to_bytes(4)
    signature = key.sign(sha256(data + challenge), ec.ECDSA(hashes.SHA256()))
    return cbor({"signature": signature, "authenticatorData": data})
