"""What a vault's folder holds, and what happens when its ciphertexts are moved."""

import base64
import json
import random

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from support.client import encode
from support.devicebind import FAILED, NOT_FOUND, USAGE
from support.memory import spellings
from support.vault import FIELD, PASSWORD, RECORD, VALUE, add_account, statement
from support.vault_reader import CHUNK, VaultReader

CREDENTIAL = "git/https://ada@code.example.org:443"


def test_an_outside_reader_opens_all_of_it_from_the_recovery_key(copied_vault):
    vault = copied_vault.put(CREDENTIAL, "password", "hunter2").put("größe", "a", "").put("größe", "b", "two\nlines\n")
    documents = {f"{size} bytes": random.Random(size).randbytes(size) for size in (0, CHUNK, 2 * CHUNK + 1)}
    for name, content in documents.items():
        vault.add_document(name, content)
    records = {RECORD: {FIELD: VALUE}, CREDENTIAL: {"password": "hunter2"}, "größe": {"a": "", "b": "two\nlines\n"}}
    reader = VaultReader(vault)
    assert reader.contents() == records | documents
    assert vault.names() == sorted(records | documents)
    assert len({key for _, _, key in reader.objects().values()} | {reader.data_key}) == 7


def test_no_name_value_or_key_is_on_disk_in_the_clear(local_vault):
    vault, letter = local_vault, local_vault.folder / "letter to the landlord.txt"
    letter.write_text("The boiler has been broken since Tuesday. " * 3000)
    vault.call("add-file", "correspondence/rent", letter, **vault.quickly)
    vault.put(CREDENTIAL, "password", "a token for pushing")
    reader = VaultReader(vault)
    texts = [RECORD, FIELD, VALUE, PASSWORD, vault.recovery_key, vault.recovery_key.replace("-", ""), letter.stem]
    texts += ["The boiler has been broken", "correspondence", "code.example.org", "a token for pushing"]
    secrets = [text.encode() for text in texts] + [reader.data_key, *(key for _, _, key in reader.objects().values())]
    files = vault.stored_files() | vault.daemon.stored_files()
    disk = b"\0".join([*files.values(), *map(str.encode, files), vault.daemon.log.encode()])
    assert vault.header["id"].encode() in disk
    assert [
        secret for secret in secrets if any(form in disk for form in [*spellings(secret), secret.hex().encode()])
    ] == []
    assert {path.stat().st_mode & 0o077 for path in [vault.path, *vault.path.rglob("*")]} == {0}


def test_a_removed_record_leaves_no_wrapped_key_behind(copied_vault):
    ((wrapped,),) = copied_vault.sql("SELECT key FROM objects")
    assert wrapped in copied_vault.stored_files()["vault.db"]
    copied_vault.call("rm", RECORD, **copied_vault.quickly)
    copied_vault.refuses("NotFound", status=NOT_FOUND)
    assert wrapped not in b"".join(copied_vault.stored_files().values())


MOVES = {
    "another field's value": "UPDATE fields SET value = (SELECT value FROM fields WHERE rowid = 2) WHERE rowid = 1",
    "another record's value": "UPDATE fields SET value = (SELECT value FROM fields WHERE rowid = 3) WHERE rowid = 1",
    "a field's name as its value": "UPDATE fields SET value = name",
    "another record's key": "UPDATE objects SET key = (SELECT key FROM objects WHERE id != :id) WHERE id = :id",
    "another record under this name": """
        UPDATE OR REPLACE objects SET lookup = (SELECT lookup FROM objects WHERE id = :id) WHERE id != :id""",
    "a record as a document": "UPDATE objects SET kind = 'document'",
    "a cut value": "UPDATE fields SET value = substr(value, 1, 11)",
}


@pytest.mark.parametrize("move", MOVES)
def test_ciphertext_opens_only_in_its_own_place(copied_vault, move):
    vault = copied_vault.put(RECORD, "limit", "500").put("bank/current account", FIELD, "12.50")
    own = VaultReader(vault).objects()[RECORD][0]
    vault.sql(MOVES[move].replace(":id", f"x'{own.hex()}'"))
    vault.refuses("Damaged", status=FAILED)


def test_nothing_opens_in_another_accounts_vault(leased_vault, new_vault, device):
    other = new_vault(device.daemon).init_leased(add_account(device))
    vault, files = leased_vault, leased_vault.stored_files()
    for table, column in [("fields", "value"), ("objects", "key")]:
        vault.restore(files).sql(f"UPDATE {table} SET {column} = ?", other.sql(f"SELECT {column} FROM {table}")[0][0])
        vault.refuses("Damaged", status=FAILED)
    vault.restore(files).sql("UPDATE wrappers SET record = ? WHERE factor = 'pin'", json.dumps(other.wrapper("pin")))
    vault.refuses("Damaged", status=FAILED)
    # Here every key is the right one, and only the account differs.
    vault.restore(files).edit_header(source={"identity": other.header["source"]["identity"]})
    vault.refuses("Damaged", status=FAILED)
    vault.restore(files).assert_opens()


def test_an_edited_header_cannot_weaken_later_keys(leased_vault):
    vault, files = leased_vault, leased_vault.stored_files()
    # Another issuer, and the last lease as that one would sign it.
    stranger, lease = ec.generate_private_key(ec.SECP256R1()), vault.header["source"]["lease"]
    claims = json.loads(base64.urlsafe_b64decode(lease.split(".")[1] + "=="))
    issuer = stranger.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    source = {"issuer": encode(issuer), "lease": statement(stranger, claims, kind="keystored-lease+jwt")}
    for edit in [{"allowsSoftware": True}, {"passwordKind": "appPasscode"}, {"source": source}]:
        vault.restore(files).edit_header(**edit)
        assert vault.state == "locked"
        vault.refuses("Damaged", status=FAILED)
    vault.restore(files).assert_opens()


def test_bad_input_and_damaged_files_change_nothing(copied_vault):
    vault, files = copied_vault, copied_vault.stored_files()
    for name in ["", "two\nlines", "\x1b[2J", "n" * 1025]:
        assert vault.attempt("put", name, FIELD, input="x", **vault.quickly).status == USAGE
    assert vault.attempt("put", RECORD, FIELD, input="x" * (2**20 + 1), **vault.quickly).status == USAGE
    vault.fails(FAILED, "WrongKind", "add-file", RECORD, "-", **vault.quickly)
    assert vault.stored_files() == files

    for damaged in [b"", b"not a database", files["vault.db"][:5000]]:
        vault.restore({"vault.db": damaged}).refuses("Damaged", status=FAILED)
        vault.fails(FAILED, "Damaged", "init", "--local", password=PASSWORD)
        assert vault.stored_files() == {"vault.db": damaged}
    vault.restore(files).sql("PRAGMA user_version = 3")
    vault.refuses("NewerFormat", status=FAILED)
