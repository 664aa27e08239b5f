"""What recovery copies give to whom, judged by a reader that shares no code with the daemon."""

import hashlib

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from support.client import decode, encode, refused
from support.gates import ALWAYS, BY_PASSCODE, PASSCODE, WHEN_UNLOCKED
from support.judges import assert_signs, subject_public_key_info, verify
from support.kit import CODE, Code, names, secret_record
from support.memory import found_in, writable_memory
from support.store import Shut, StolenStore
from support.users import ALICE, BOB, needs_root


def test_the_code_and_a_kit_give_each_recoverable_record_and_nothing_of_any_other(daemon):
    client = daemon.client
    code = Code(client.set_passcode(PASSCODE))
    key = client.create("moves", policy=BY_PASSCODE, recoverable=True)
    assert key["securityLevel"] == "software"
    for level in daemon.levels:
        client.create(f"stays/{level}", securityLevel=level, policy=ALWAYS)
    client.set_secret("a token", b"its value", policy=WHEN_UNLOCKED, attributes={"host": "a.example"})
    client.set_secret("local", b"another value", recoverable=False, label="its label")
    client.lock()
    kit = client.kit()

    copies = code.read(kit)
    scalar = int.from_bytes(copies.pop(("key", "moves"))["values"][0])
    verify(key, b"m", ec.derive_private_key(scalar, ec.SECP256R1()).sign(b"m", ec.ECDSA(hashes.SHA256())))
    assert copies.pop(("secret", "a token"))["values"] == [b"its value"]
    assert len(copies) == len(daemon.levels) + 1
    for copy in copies.values():
        assert not copy.pop("values") and set(copy) <= {"kind", "record", "owner", "name", "publicKey"}
    with pytest.raises(Shut):
        Code(CODE).read(kit)
    plain = b"".join(decode(word) for line in kit[1:] for word in line.split()[1:])
    for word in [b"moves", b"stays/", b"a token", b"its value", b"a.example", decode(key["publicKey"])[-32:]]:
        assert word not in plain


@needs_root
@pytest.mark.no_sanitizer
def test_neither_the_store_nor_the_daemons_memory_keeps_what_opens_a_copy(daemon):
    text = daemon.client.set_passcode(PASSCODE)
    daemon.client.set_secret("token", b"v")
    daemon.client.restore(daemon.client.kit(), text)
    secrets = {"code": text.encode(), "symbols": text.replace("-", "").encode()}
    secrets["private key"] = Code(text).private.private_bytes_raw()
    daemon.wait_until_blocked()
    assert not found_in(writable_memory(daemon), secrets)
    stored = b"".join(daemon.stored_files().values())
    for secret in [*secrets.values(), Code(text).authentication]:
        assert secret not in stored and encode(secret).encode() not in stored


def test_a_copy_and_a_restore_need_no_unlock_and_no_tpm_command(tpm_daemon):
    code = tpm_daemon.client.set_passcode(PASSCODE)
    tpm_daemon.client.create("key", recoverable=True)
    client = tpm_daemon.restart().client
    with tpm_daemon.relay.recording() as commands:
        client.set_secret("token", b"v")
        client.rename("key", "moved")
        client.restore(Code(CODE).write([secret_record("restored", b"v")]), CODE)
        kit = client.kit()
    assert (commands, client.state()["locked"]) == ([], True)
    assert {name for _, name in Code(code).read(kit)} == {"token", "moved", "restored"}


def test_whoever_knows_only_the_public_key_plants_nothing(file_daemon):
    client = file_daemon.client
    code = client.new_code()
    head, end = client.kit()
    forger = Code(code)
    forger.authentication = bytes(32)
    report = client.restore([head, forger.line(secret_record("planted", b"v")), end], code)
    assert (names(report), report["complete"], client.secrets()) == ({"failed": [""]}, False, {})


def test_a_replaced_code_opens_nothing_later_and_leaves_no_copy_behind(file_daemon):
    daemon = file_daemon
    old = daemon.client.set_passcode(PASSCODE)
    daemon.client.set_secret("earlier", b"v")
    assert daemon.stop() == 0
    stolen, [user] = StolenStore(daemon), daemon.sql("SELECT * FROM users")
    daemon.start().client.new_code(PASSCODE)
    daemon.client.set_secret("later", b"v")
    assert stolen.wrappings_left_in(daemon.stored_files()) == []
    with pytest.raises(Shut):
        Code(old).read(daemon.client.kit())
    daemon.stop()
    daemon.sql("REPLACE INTO users VALUES (?, ?, ?)", *user)
    daemon.start().client.set_passcode(b"a thief's", recoveryCode=old)
    with refused("SecretDamaged"):
        daemon.client.secret("later")


def test_a_user_exports_only_their_own(file_daemon):
    alice, bob = file_daemon.connect(ALICE), file_daemon.connect(BOB)
    alice.new_code()
    alice.set_secret("hers", b"v")
    with refused("RecoveryCodeNotSet"):
        bob.kit(head=alice.kit()[0])
    assert Code(bob.new_code()).read(bob.kit()) == {}
    with refused("BackendUnavailable"):
        bob.kit(head=alice.kit()[0])


def key_record(name, private, **changes):
    public = subject_public_key_info(private.public_key())
    facts = {
        "id": hashlib.sha256(public).hexdigest(),
        "algorithm": "p256",
        "purpose": "sign",
        "publicKey": encode(public),
    }
    facts |= {"securityLevel": "software", "policy": ALWAYS, "origin": "generated", "created": 1, "recoverable": True}
    values = [private.private_numbers().private_value.to_bytes(32)]
    return secret_record(name) | {"kind": "key", "facts": facts | changes, "values": values}


def test_a_kit_of_ones_own_making_gains_nothing_that_a_call_could_not(tpm_daemon):
    client, private = tpm_daemon.client, ec.generate_private_key(ec.SECP256R1())
    real = client.create("real")
    history = {"firstPolicy": {}, "revision": (1 << 63) - 1, "time": 1}
    long_secret = secret_record("too long", bytes((1 << 20) + 1))
    refusals = [
        key_record("another's public key", private, id=real["id"], publicKey=real["publicKey"]),
        key_record("another's id", private, id=real["id"]),
        key_record("another algorithm", private, algorithm="ed25519"),
        key_record("counted", private, policy={"maxUses": 1}),
        key_record("bound", private, policy={"pcrs": [7]}),
        key_record("device only", private, recoverable=False),
        key_record("about to overflow", private, history=history),
        key_record("unknown gate", private, policy={"onTuesdays": True}),
        key_record("no certificate", private, certificates=[encode(b"text")]),
        long_secret,
    ]
    report = client.restore(Code(CODE).write([*refusals, key_record("key", private, securityLevel="tpm")]), CODE)
    assert names(report) == {"restored": ["key"], "failed": sorted(each["name"] for each in refusals)}
    key = client.get("key")
    assert (key["securityLevel"], key["origin"]) == ("software", "restored")
    assert_signs(client, key)
    with refused("Unsupported"):
        client.attest_x509("key", b"challenge")
