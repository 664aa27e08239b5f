"""Opens a vault from its recovery key with OpenSSL and SQLite alone. It shares no code with the product."""

import hmac
import os
import unicodedata

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .client import decode

FORMAT = "keystored/vault/v1"
STREAM_HEADER, CHUNK, TAG = 13, 64 << 10, 16


def _derive(key, label):
    return HKDF(SHA256(), 32, None, f"{FORMAT}/{label}".encode()).derive(key)


def _unwrap(key, sealed, context):
    return AESGCM(key).decrypt(sealed[:12], sealed[12:], context)


def _wrap(key, plaintext, context):
    nonce = os.urandom(12)
    return nonce + AESGCM(key).encrypt(nonce, plaintext, context)


def split_stream(stream):
    """A sealed document's header, and its chunks."""
    size = CHUNK + TAG
    return stream[:STREAM_HEADER], [stream[at : at + size] for at in range(STREAM_HEADER, len(stream), size)]


class VaultReader:
    def __init__(self, vault):
        self.vault = vault
        self.key_id, self.account = vault.header["keyId"], f"{vault.header['id']} local"
        key = _derive(vault.recovery_key.replace("-", "").encode(), "recovery")
        self.data_key = _unwrap(key, decode(vault.wrapper("recovery")["sealed"]), self.wrapper_context("recovery"))

    def wrapper_context(self, factor):
        terms = f"password {'software' if self.vault.header['allowsSoftware'] else 'tpm'}"
        return self._context(self.key_id, b"", terms.encode(), f"data key for {factor}")

    def shelf_key(self, shelf):
        return _derive(self.data_key, f"{shelf}/encryption")

    def objects(self):
        """The id, kind and key of each record and document, by name."""
        found = {}
        for id_, lookup, shelf, kind, *parts in self.vault.sql("SELECT * FROM objects"):
            name, key = (
                _unwrap(self.shelf_key(shelf), sealed, self._context(self.key_id, id_, lookup, f"{kind} {part}"))
                for part, sealed in zip(["name", "key"], parts, strict=True)
            )
            spellings = [unicodedata.normalize("NFC", name.decode()).encode(), name]
            assert lookup in [
                hmac.digest(_derive(self.data_key, f"{shelf}/lookup"), each, "sha256") for each in spellings
            ]
            found[name.decode()] = id_, kind, key
        return found

    def contents(self):
        """Each record's fields and each document's bytes, by name."""
        readers = {"record": self._fields, "document": self._document}
        return {name: readers[kind](id_, key) for name, (id_, kind, key) in self.objects().items()}

    def add_as_format_1(self, name, fields):
        """Writes a record whose names are told apart by their bytes."""
        id_, key, shelf = os.urandom(16), os.urandom(32), "credentials" if name.startswith("git/") else "general"
        lookup = hmac.digest(_derive(self.data_key, f"{shelf}/lookup"), name.encode(), "sha256")
        parts = [
            _wrap(self.shelf_key(shelf), text, self._context(self.key_id, id_, lookup, f"record {part}"))
            for part, text in [("name", name.encode()), ("key", key)]
        ]
        self.vault.sql("INSERT INTO objects VALUES (?, ?, ?, 'record', ?, ?)", id_, lookup, shelf, *parts)
        for field, value in fields.items():
            lookup = hmac.digest(_derive(key, "fields/lookup"), field.encode(), "sha256")
            parts = [
                _wrap(
                    _derive(key, "fields/encryption"),
                    text.encode(),
                    self._context(id_.hex(), id_, lookup, f"field {part}"),
                )
                for part, text in [("name", field), ("value", value)]
            ]
            self.vault.sql("INSERT INTO fields VALUES (?, ?, ?, ?)", id_, lookup, *parts)

    def _fields(self, id_, key):
        def unwrap(sealed, lookup, part):
            context = self._context(id_.hex(), id_, lookup, f"field {part}")
            return _unwrap(_derive(key, "fields/encryption"), sealed, context).decode()

        rows = self.vault.sql("SELECT lookup, name, value FROM fields WHERE object = ?", id_)
        return {unwrap(name, lookup, "name"): unwrap(value, lookup, "value") for lookup, name, value in rows}

    def _document(self, id_, key):
        header, chunks = split_stream((self.vault.path / "documents" / id_.hex()).read_bytes())
        assert header[:5] == b"\1" + CHUNK.to_bytes(4)
        cipher, content = AESGCM(_derive(key, "document")), b""
        for index, chunk in enumerate(chunks):
            number, is_final = index.to_bytes(4), index == len(chunks) - 1
            content += cipher.decrypt(header[5:] + number, chunk, header + number + bytes([is_final]))
        return content

    def _context(self, key_id, id_, field, purpose):
        parts = [FORMAT.encode(), b"AES-256-GCM", key_id.encode(), self.account.encode(), id_, field, purpose.encode()]
        return b"".join(len(part).to_bytes(4) + part for part in parts)
