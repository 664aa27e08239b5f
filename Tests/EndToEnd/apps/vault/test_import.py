"""Importing a password manager's PIN record."""

import json

import pytest

from support.client import decode, encode
from support.devicebind import FAILED, REFUSED
from support.programs import CHECKOUT
from support.vault import PIN, ROOT_KEY, WRONG_PIN, cheap_record

NAME = "imported/root-key"


def attempt(vault, record, pin=PIN):
    """The status and name of the failure, if the import fails."""
    path = vault.folder / "record.json"
    path.write_bytes(record if isinstance(record, bytes) else json.dumps(record).encode())
    failure = vault.attempt("import-pin-record", path, record_pin=pin, **vault.quickly)
    return failure and (failure.status, failure.name)


@pytest.mark.parametrize("index", [0, 1], ids=["as typed", "normalised"])
def test_the_known_records_give_their_root_key(copied_vault, index):
    known = json.loads((CHECKOUT / "Tests/deviceauthn-vectors.json").read_text())["pin_records"][index]
    assert attempt(copied_vault, known["record"], known["pin"]) is None
    assert copied_vault.read("get", NAME, "key").hex() == known["root_key_hex"]


def test_a_record_saved_on_windows_is_imported_and_overwrites_nothing(copied_vault):
    text = "\ufeff" + json.dumps(cheap_record(label="more"), indent=2).replace("\n", "\r\n") + "\r\n"
    assert attempt(copied_vault, text.encode(), f" {PIN} \r") is None
    assert copied_vault.read("get", NAME, "key") == ROOT_KEY
    assert attempt(copied_vault, cheap_record()) == (FAILED, "AlreadyExists")


def test_a_wrong_pin_or_a_damaged_record_stores_nothing(copied_vault):
    vault, before = copied_vault, copied_vault.stored_files()
    for pin in [WRONG_PIN, "".join(chr(0xFF10 + int(digit)) for digit in PIN)]:
        assert attempt(vault, cheap_record(), pin) == (REFUSED, "WrongRecordPin")
    material = decode(cheap_record()["keyMaterial"])
    flipped = [material[:at] + bytes([material[at] ^ 1]) + material[at + 1 :] for at in (0, 16, 47, 79)]
    for change in [*({"keyMaterial": encode(each)} for each in flipped), {"rounds": 1001}, {"salt": encode(b"t" * 32)}]:
        assert attempt(vault, cheap_record(**change)) == (REFUSED, "WrongRecordPin"), change

    changes = [{"keyMaterial": each} for each in (encode(material[:-1]), encode(material + b"\0"), "!", None)]
    changes += [{"rounds": each} for each in (0, -1, 2**40, "many")] + [{"pwNorm": 2}, {"salt": 7}]
    for record in [
        b"",
        b"[]",
        b"\xff\xff",
        json.dumps(cheap_record()).encode()[:-9],
        *(cheap_record(**c) for c in changes),
    ]:
        assert attempt(vault, record) == (FAILED, "BadRecord"), record
    assert vault.stored_files() == before
