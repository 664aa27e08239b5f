"""A reader and writer of recovery kits that follows docs/formats.md and shares no code with the product."""

import hashlib
import hmac
import json
import os

from cryptography.hazmat.primitives.asymmetric import x25519
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pyhpke import KEMKey

from .client import decode, encode
from .store import CLASS_SUITE, Shut, hkdf

INFO = b"keystored/kit/v1/copy"
CODE = "0123-4567-89AB-CDEF-GHJK-MNPQ-RSTV-WXYZ"


class Code:
    def __init__(self, text):
        symbols = text.strip().replace("-", "").encode()
        self.private = x25519.X25519PrivateKey.from_private_bytes(hkdf(symbols, "keystored/kit/v1/encryption"))
        self.authentication = hkdf(symbols, "keystored/kit/v1/authentication")

    def tag(self, kind, field):
        message = b"".join(len(each).to_bytes(8) + each for each in [kind.encode(), field])
        return hmac.digest(self.authentication, message, "sha256")

    def opens(self, head):
        claims, tag = head.rsplit(" ", 1)
        return self.tag("head", claims.encode()).hex() == tag

    def seal(self, plaintext, context):
        enc, sender = CLASS_SUITE.create_sender_context(
            KEMKey.from_pyca_cryptography_key(self.private.public_key()), INFO
        )
        key, nonce = os.urandom(32), os.urandom(12)
        sealed = enc + sender.seal(key) + nonce + AESGCM(key).encrypt(nonce, plaintext, context.encode())
        return encode(sealed + self.tag("part", sealed))

    def open(self, word, context):
        sealed, tag = decode(word)[:-32], decode(word)[-32:]
        if tag != self.tag("part", sealed):
            raise Shut(context)
        recipient = CLASS_SUITE.create_recipient_context(
            sealed[:32], KEMKey.from_pyca_cryptography_key(self.private), INFO
        )
        return AESGCM(recipient.open(sealed[32:80])).decrypt(sealed[80:92], sealed[92:], context.encode())

    def end(self, head, lines):
        digest = bytes.fromhex(head.split()[-1])
        for line in lines:
            digest = hashlib.sha256(digest + line.encode()).digest()
        return f"end {encode(self.tag('end', digest))}"

    def read(self, kit):
        """A whole kit's records by kind and name. Each has its `values`, the present one first."""
        head, *lines, end = kit
        if not self.opens(head):
            raise Shut("head")
        assert end == self.end(head, lines)
        records = {}
        for word, sealed, *parts in map(str.split, lines):
            facts = json.loads(self.open(sealed, "facts"))
            assert ((facts["kind"], facts["name"]) in records) == (word == "earlier")
            values = records.setdefault((facts["kind"], facts["name"]), facts | {"values": []})["values"]
            for part in parts:
                values.append(self.open(part, _context(facts, len(values))))
        return records

    def line(self, record):
        facts = {name: value for name, value in record.items() if name != "values"}
        values = [self.seal(value, _context(facts, age)) for age, value in enumerate(record["values"])]
        return " ".join(["copy", self.seal(json.dumps(facts).encode(), "facts"), *values])

    def write(self, records, has_passcode=False, changed=1):
        recipient = self.private.public_key().public_bytes_raw().hex()
        claims = f"keystored-kit 1 {'ab' * 16} {changed} 1 {int(has_passcode)} {recipient}"
        head, lines = f"{claims} {self.tag('head', claims.encode()).hex()}", [self.line(each) for each in records]
        return [head, *lines, self.end(head, lines)]


def _context(facts, age):
    version = facts["facts"].get("secret", {}).get("version", 0)
    return f"value/{decode(facts['record']).hex()}/{version - age}"


def secret_record(name, *values, owner="uid:7", **attributes):
    secret = {"label": name, "attributes": attributes, "contentType": "text/plain", "modified": 2}
    secret |= {"recoverable": True, "version": len(values)}
    facts = {"secret": secret, "policy": {"accessibility": "afterFirstUnlock"}, "created": 1}
    record = encode(os.urandom(16))
    return {"kind": "secret", "record": record, "owner": owner, "name": name, "facts": facts, "values": values}


def text_of(kit):
    return "".join(f"{line}\n" for line in kit)


def names(report):
    """What a restore reports, without the empty lists."""
    lists = ["restored", "present", "failed", "leftBehind"]
    return {each: sorted(entry["name"] for entry in report[each]) for each in lists if report[each]}
