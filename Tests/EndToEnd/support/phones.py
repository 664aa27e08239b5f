"""Simulated phones. They follow the protocol with outside libraries, and share no code with our client."""

import base64
import hmac
import os

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, x25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from pyhpke import AEADId, CipherSuite, KDFId, KEMId, KEMKey

from .forged import assertion, der, forged_android, forged_ios, new_key, sha256

PACKAGE = "org.example.phone"
_SUITE = CipherSuite.new(KEMId.DHKEM_X25519_HKDF_SHA256, KDFId.HKDF_SHA256, AEADId.AES128_GCM)


def b64(data):
    return base64.b64encode(data).decode()


def new_transport_key():
    """The private key, and the public one's bytes."""
    key = x25519.X25519PrivateKey.generate()
    return key, key.public_key().public_bytes_raw()


def open_secret(transport, key_id, enc, ciphertext):
    private = KEMKey.from_pyca_cryptography_key(transport)
    context = _SUITE.create_recipient_context(enc, private, info=b"ory/deviceauthn/pin-secret/v1")
    return context.open(ciphertext, aad=key_id.encode())


def pin_proof(secret, key_id, nonce):
    return hmac.digest(secret, b"ory/deviceauthn/pin-proof/v1" + key_id.encode() + nonce, "sha256")


class Phone:
    """One key at the level `pin`, `platform` or `none`. Its methods give the bodies of submissions."""

    def __init__(self, level="pin", name="A phone"):
        self.level, self.name = level, name
        self.key = new_key()
        self.id = sha256(self.key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).hex()
        self.secret = self.transport = None

    def registration(self, nonce, **changes):
        fields = {"device_name": self.name, "version": 1, "user_verification": self.level}
        challenge = nonce
        if self.level == "pin":
            self.transport, public = new_transport_key()
            fields |= {"pin_protected": True, "transport_public_key": b64(public)}
            challenge = sha256(nonce + public)
        return {"method": "deviceauthn", "deviceauthn_register": fields | self.evidence(challenge) | changes}

    def rotation(self, nonce, **changes):
        self.transport, public = new_transport_key()
        fields = {"client_key_id": self.id, "transport_public_key": b64(public)}
        fields["signature"] = b64(self.sign(nonce + public))
        return {"method": "deviceauthn", "rotate_secret": fields | changes}

    def removal(self, _nonce=None):
        return {"method": "deviceauthn", "deviceauthn_remove": self.id}

    def login(self, nonce, **changes):
        body = {"method": "deviceauthn", "client_key_id": self.id, "signature": b64(self.sign(nonce))}
        if self.secret:
            body["pin_proof"] = b64(pin_proof(self.secret, self.id, nonce))
        return body | changes

    def check_in(self, nonce):
        signature = self.sign(f"keystored/check-in/v1{self.id}{nonce}".encode())
        return {"client_key_id": self.id, "nonce": nonce, "signature": b64(signature)}

    def wrong_login(self, nonce):
        """What a wrong PIN leads to: a good signature, and a proof made with other bytes."""
        return self.login(nonce, pin_proof=b64(pin_proof(os.urandom(32), self.id, nonce)))

    def receive(self, flow):
        """Keeps the PIN secret that a successful settings flow carries for a PIN key."""
        sealed = [each["data"] for each in flow.get("continue_with") or [] if each["action"] == "show_pin_entry_ui"]
        assert len(sealed) == (self.level == "pin"), flow
        for data in sealed:
            parts = (base64.b64decode(data[name], validate=True) for name in ("enc", "ciphertext"))
            self.secret = open_secret(self.transport, self.id, *parts)
            assert len(self.secret) == 32
        return self


class Android(Phone):
    def evidence(self, challenge):
        by_biometric, by_nothing = der("bf8378", der("02", b"\x02")), der("bf8377", der("05"))
        claims = by_biometric if self.level == "platform" else by_nothing
        packages = der("31", der("30", der("04", PACKAGE.encode()), der("02", b"\x01")))
        claims += der("bf8545", der("04", der("30", packages, der("31"))))
        chain = forged_android(key=self.key, challenge=challenge, claims=claims)
        return {"certificate_chain_android": [b64(each.public_bytes(Encoding.DER)) for each in chain]}

    def sign(self, message):
        return self.key.sign(message, ec.ECDSA(hashes.SHA256()))


class IPhone(Phone):
    counter = 0

    def evidence(self, challenge):
        return {"attestation_ios": b64(forged_ios(self.key, challenge=challenge))}

    def sign(self, message):
        self.counter += 1
        return assertion(self.key, self.counter, challenge=message)
