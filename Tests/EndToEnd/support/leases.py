"""An issuer of leases, which PyJWT signs."""

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

TYPE, DAY = "keystored-lease+jwt", 86_400


class Issuer:
    """Its clock is decades away from the daemon's."""

    def __init__(self, subject="device", curve=None):
        self.key = ec.generate_private_key(curve or ec.SECP256R1())
        public = self.key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.terms = {"issuer": public, "subject": subject}
        self.policy = {"lease": self.terms}

    def claims(self, client, seconds=DAY, **options):
        nonce = client.call("BeginLease", terms=self.terms, **options)["nonce"]
        return {"nonce": nonce, "sub": self.terms["subject"], "iat": 1000, "exp": 1000 + seconds, "app": {"own": [1]}}

    def sign(self, claims, **headers):
        return jwt.encode(claims, self.key, "ES256", {"typ": TYPE} | headers)

    def offer(self, client, lease):
        return client.call("RenewLease", terms=self.terms, lease=lease)["secondsLeft"]

    def renew(self, client, seconds=DAY):
        return self.offer(client, self.sign(self.claims(client, seconds)))
