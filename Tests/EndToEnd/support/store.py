"""A reader of the store that follows docs/formats.md and shares no code with the product."""

import contextlib
import functools
import hmac
import json
import sqlite3
import tempfile
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, x25519
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pyhpke import AEADId, CipherSuite, KDFId, KEMId, KEMKey, OpenError

from .client import decode
from .guard import Guard

CLASS_SUITE = CipherSuite.new(KEMId.DHKEM_X25519_HKDF_SHA256, KDFId.HKDF_SHA256, AEADId.AES256_GCM)


class Shut(Exception):
    """A layer does not open with what the reader has."""


def hkdf(secret, info, salt=None):
    return HKDF(hashes.SHA256(), 32, salt, info.encode()).derive(secret)


def _unwrap(key, wrapped, context):
    try:
        return AESGCM(key).decrypt(wrapped[:12], wrapped[12:], context.encode())
    except InvalidTag:
        raise Shut(context) from None


class StolenStore:
    """A copy of a state folder with one user. On the tpm backend, opening anything needs the chip to itself."""

    def __init__(self, daemon):
        self._tpm, self._files = daemon.tpm, daemon.stored_files()
        with tempfile.TemporaryDirectory() as folder:
            for name, content in self._files.items():
                Path(folder, name).write_bytes(content)
            with contextlib.closing(sqlite3.connect(Path(folder, "keystore.db"))) as database:
                [self._binding] = [json.loads(text) for (text,) in database.execute("SELECT binding FROM store")]
                self._user = next((json.loads(text) for (text,) in database.execute("SELECT facts FROM users")), None)
                rows = database.execute("SELECT alias, facts, secret FROM keys")
                self._keys = {alias: (json.loads(facts), secret) for alias, facts, secret in rows}
                has_secrets = database.execute("SELECT 1 FROM sqlite_schema WHERE name = 'secrets'").fetchall()
                rows = database.execute("SELECT alias, id, facts, secret, previous FROM secrets") if has_secrets else []
                self._secrets = {alias: rest for alias, *rest in rows}
                rows = database.execute("SELECT record, value, previous FROM copies") if has_secrets else []
                self._copies = {record: parts for record, *parts in rows}

    @functools.cached_property
    def device_key(self):
        if not self._tpm:
            return hkdf(self._files["device.key"], "keystored/device-key/v1", decode(self._binding["salt"]))
        self._tpm.load(decode(self._binding["deviceKey"]))
        return self._tpm.unseal()

    def user_secret(self, passcode=None):
        key = self._bind("user", self._strong_secret(self._user["guard"], passcode)) if passcode else self._wrapping_key
        return _unwrap(key, decode(self._user["secret"]), f"user/{self._user['uid']}")

    def class_key(self, user_secret, name):
        return hkdf(user_secret, f"keystored/class-key/v1/{name}")

    def key_secret(self, alias, user_secret=None, pin=None):
        """The engine's secret. Where the caller gives nothing for a layer, the device key is tried."""
        facts, secret = self._keys[alias]
        context = f"key/{facts['id']}"
        secret = self._remove_outer_layers(secret, facts["policy"], context, user_secret)
        if "guard" in facts:
            secret = _unwrap(self._strong_secret(facts["guard"], pin) if pin else self._wrapping_key, secret, context)
        return secret

    def secret_facts(self, name):
        record, facts, *_ = self._secrets[name]
        return json.loads(_unwrap(self._wrapping_key, facts, f"facts/{record.hex()}"))

    def secret_values(self, name, user_secret=None):
        """The present one, and then any earlier one."""
        record, _, *values = self._secrets[name]
        policy, context = self.secret_facts(name)["policy"], f"secret/{record.hex()}"
        return [self._remove_outer_layers(each, policy, context, user_secret) for each in values if each]

    def _remove_outer_layers(self, secret, policy, context, user_secret):
        secret = _unwrap(self._wrapping_key, secret, context)
        if (accessibility := policy.get("accessibility", "always")) != "always":
            secret = self._open_class(user_secret or self.user_secret(), accessibility, secret, context)
        if policy.get("authentication", {}).get("methods") == ["passcode"]:
            secret = self._open_class(user_secret or self.user_secret(), "passcode", secret, context)
        return secret

    def sign(self, alias, message, **secrets):
        secret = self.key_secret(alias, **secrets)
        if self._keys[alias][0]["securityLevel"] == "software":
            return ec.derive_private_key(int.from_bytes(secret), ec.SECP256R1()).sign(
                message, ec.ECDSA(hashes.SHA256())
            )
        self._tpm.load(secret[32:])
        (self._tpm.folder / "message").write_bytes(message)
        self._tpm.tool(
            "sign", "-c", "object.ctx", "-p", f"hex:{secret[:32].hex()}", "-f", "plain", "-o", "signature", "message"
        )
        self._tpm.flush()
        return (self._tpm.folder / "signature").read_bytes()

    def pin_guard(self, alias, pin):
        """A key's guard in the chip, and the authValue that the PIN gives."""
        record = self._keys[alias][0]["guard"]
        return self._chip_guard(record), self._authorization(record, pin)

    def guard_secrets(self, passcode):
        """What the passcode turns into on its way to the user secret, by name."""
        record = self._user["guard"]
        return {"authorization": self._authorization(record, passcode), "strong": self._strong_secret(record, passcode)}

    def drop_fact(self, daemon, alias, name):
        """Takes a member out of a key's facts in a stopped daemon's store, and tags the row anew."""
        [(record, owner, secret)] = daemon.sql("SELECT id, owner, secret FROM keys WHERE alias = ?", alias)
        facts = json.dumps({each: value for each, value in self._keys[alias][0].items() if each != name})
        fields = [b"record", record, owner.encode(), alias.encode(), facts.encode(), secret]
        key = hkdf(self.device_key, "keystored/store/v1/authentication")
        tag = hmac.digest(key, b"".join(len(field).to_bytes(8) + field for field in fields), "sha256")
        daemon.sql("UPDATE keys SET facts = ?, tag = ? WHERE alias = ?", facts, tag, alias)

    def wrappings_left_in(self, files):
        """The names of this copy's wrapped secrets of which a piece is in the files."""
        wrappings = {f"key {alias}": secret for alias, (_, secret) in self._keys.items()}
        for name, (record, _, value, previous) in self._secrets.items():
            parts = zip(["copied value", "copied previous"], self._copies.get(record, []), strict=False)
            wrappings |= {f"{part} {name}": sealed for part, sealed in parts if sealed}
            wrappings |= {f"value {name}": value} | ({f"previous {name}": previous} if previous else {})
        wrappings |= {name: self._user[name].encode() for name in ["secret", "recovery"] if name in self._user}
        return [
            f"{name} in {file}"
            for name, wrapped in wrappings.items()
            for file, content in files.items()
            if wrapped[:16] in content or wrapped[-16:] in content
        ]

    @property
    def _wrapping_key(self):
        return hkdf(self.device_key, "keystored/store/v1/encryption")

    def _bind(self, purpose, value):
        key = hkdf(self.device_key, "keystored/store/v1/binding")
        return hmac.digest(key, purpose.encode() + b"\0" + value, "sha256")

    def _authorization(self, record, guess):
        return self._bind("guard", decode(record["salt"]) + guess)

    def _chip_guard(self, record):
        return Guard(self._tpm, int.from_bytes(decode(record["slot"])[:4]), decode(record["sealed"]))

    def _strong_secret(self, record, guess):
        authorization = self._authorization(record, guess)
        if "slot" in record:
            if strong := self._chip_guard(record).unseal(authorization):
                return strong
            raise Shut("guard")
        memory, passes, lanes = record["argon2id"]
        costs = {"memory_cost": memory, "iterations": passes, "lanes": lanes}
        return Argon2id(salt=decode(record["salt"]), length=32, **costs).derive(authorization)

    def _open_class(self, user_secret, name, sealed, context):
        private = x25519.X25519PrivateKey.from_private_bytes(self.class_key(user_secret, name))
        info = f"keystored/class/v1/{name}".encode()
        recipient = CLASS_SUITE.create_recipient_context(sealed[:32], KEMKey.from_pyca_cryptography_key(private), info)
        try:
            return recipient.open(sealed[32:], context.encode())
        except OpenError:
            raise Shut(name) from None
