"""Naming, importing and finding the token's objects, and the objects of a session."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from support.authority import Authority
from support.cryptoki import CK, P256, SERIAL, as_der, fails, loaded, packed, template
from support.judges import assert_signs, oaep_padding, public_key, verify
from support.programs import program, run
from support.registered import MODULE

pytestmark = pytest.mark.no_sanitizer


def certified(store, alias):
    key, authority = store.create(alias), Authority()
    chain = [authority.issue(public_key(key), "alice"), authority.certificate]
    store.call("SetCertificates", alias=alias, certificates=[each.public_bytes(Encoding.DER) for each in chain])
    return key


def test_a_label_and_an_id_change_for_all_of_a_keys_objects_and_last(session, store, file_daemon):
    key = certified(store, "pkcs11/old")
    handles = private, _, certificate, issuer = session.find()
    session.set(private, LABEL="new")
    session.set(certificate, ID=b"\2")
    assert [session.read(each, "LABEL") for each in handles] == [b"new", b"new", b"new", b"new issuer 1"]
    assert (session.find(), session.find(ID=b"\2"), session.find(LABEL="old")) == (handles, handles[:3], [])
    assert session.find(LABEL="new issuer 1") == session.find(ID=b"new issuer 1") == [issuer]
    verify(key, b"m", as_der(session.sign(private, b"m")))
    assert file_daemon.restart().client.get("pkcs11/new")["attributes"] == {"pkcs11.id": "02"}
    session.set(private, ID=b"")
    assert session.read(certificate, "ID").hex() == key["id"]


def test_a_refused_change_changes_nothing(session, store):
    certified(store, "pkcs11/key")
    store.create("pkcs11/taken")
    before, private, [issuer] = store.keys(), session.private_key("key"), session.find(LABEL="key issuer 1")
    for error, handle, attributes in [
        ("ATTRIBUTE_VALUE_INVALID", private, {"LABEL": "taken", "ID": b"\1"}),
        ("ATTRIBUTE_VALUE_INVALID", private, {"LABEL": "new", "ID": bytes(1025)}),
        *[("ATTRIBUTE_VALUE_INVALID", private, {"LABEL": label}) for label in ["", "a\nb", b"\xff", "a" * 122]],
        ("ATTRIBUTE_READ_ONLY", private, {"LABEL": "new", "EXTRACTABLE": True}),
        ("ATTRIBUTE_READ_ONLY", private, {"DECRYPT": True}),
        ("ATTRIBUTE_READ_ONLY", issuer, {"LABEL": "new"}),
    ]:
        with fails(error):
            session.set(handle, **attributes)
    with fails("SESSION_READ_ONLY"):
        session.module.session(SERIAL).set(private, LABEL="new")
    with fails("ACTION_PROHIBITED"):
        session.make("CopyObject", private, *template(EXTRACTABLE=True))
    assert store.keys() == before


def test_a_handle_does_not_rename_the_next_key_of_its_alias(session, store):
    for change in [{"LABEL": "new"}, {"ID": b"\1"}]:
        store.create("pkcs11/key")
        old = session.private_key("key")
        store.delete("pkcs11/key")
        key = store.create("pkcs11/key")
        with fails("OBJECT_HANDLE_INVALID"):
            session.set(old, **change)
        assert store.keys() == [key]
        store.delete("pkcs11/key")


def test_a_handle_signs_on_while_another_thread_renames_its_key(session, store):
    key = store.create("pkcs11/0")
    handle, signer, searcher = session.private_key("0"), session.module.session(), session.module.session()
    with ThreadPoolExecutor(1) as pool:
        renamed = pool.submit(lambda: [session.set(handle, LABEL=str(number)) for number in range(1, 50)])
        while not renamed.done():
            verify(key, b"m", as_der(signer.sign(handle, b"m")))
            searcher.find()
        renamed.result()
    assert session.private_key("49") == handle


def test_a_refused_certificate_never_costs_another_program_its_new_key(session, store):
    handle = session.generate("EC_KEY_PAIR_GEN", {"EC_PARAMS": P256}, {"TOKEN": True, "ID": "web"})
    [key] = store.keys()
    der = Authority().issue(public_key(key), "web").public_bytes(Encoding.DER)
    with fails("TEMPLATE_INCONSISTENT"):
        session.create(CLASS=CK.O_CERTIFICATE, TOKEN=True, VALUE=der, LABEL="web", ID="web", TRUSTED=True)
    verify(key, b"m", as_der(session.sign(handle, b"m")))


def test_a_search_sees_every_change_at_once(session, store, file_daemon):
    def labels():
        return [session.read(each, "LABEL") for each in session.find(CLASS=CK.O_PRIVATE_KEY)]

    assert labels() == []
    store.create("pkcs11/a")
    assert labels() == [b"a"]
    store.rename("pkcs11/a", "pkcs11/b")
    assert labels() == [b"b"]
    handle = session.private_key("b")
    store.set_attributes("pkcs11/b", {"pkcs11.id": "07"})
    assert session.find(CLASS=CK.O_PRIVATE_KEY, ID=b"\7") == [handle]
    store = file_daemon.restart().client
    store.create("pkcs11/c")
    assert labels() == [b"b", b"c"]
    store.call("Purge", owner=store.status()["owner"])
    assert labels() == []


def test_a_tool_that_searches_for_each_object_lists_the_keys_once(file_daemon, tmp_path):
    for number in range(10):
        file_daemon.client.create(f"pkcs11/{number}")
    tracer = ["strace", "-f", "-s", "80", "-e", "trace=sendto,sendmsg", "-o", tmp_path / "trace"]
    listing = run(*tracer, "p11tool", "--provider", program(MODULE), "--list-all", env=file_daemon.environment)
    assert listing.stdout.count(b"type=private") == 10
    assert len(re.findall("Keys.ListKeys", (tmp_path / "trace").read_text())) == 1


@pytest.mark.parametrize("tool", ["p11tool", "pkcs11-tool"])
@pytest.mark.parametrize("kind", ["p256", "p384", "rsa2048"])
def test_tools_import_a_key(daemon, tmp_path, tool, kind):
    curves = {"p256": ec.SECP256R1(), "p384": ec.SECP384R1()}
    private = ec.generate_private_key(curves[kind]) if kind in curves else rsa.generate_private_key(65537, 2048)
    (file := tmp_path / "key.pem").write_bytes(private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    options = {
        "p11tool": ["--provider", program(MODULE), "--write", "--load-privkey", file, "pkcs11:token=keystored"],
        "pkcs11-tool": ["--module", program(MODULE), "--write-object", file, "--type", "privkey"],
    }
    run(tool, "--label", "old", "--id", "01", *options[tool], env=daemon.environment)
    key = daemon.client.get("pkcs11/old")
    assert (key["origin"], key["attributes"], public_key(key)) == (
        "imported",
        {"pkcs11.id": "01"},
        private.public_key(),
    )
    assert_signs(daemon.client, key)


def test_an_import_is_held_to_the_rules_for_a_new_key(session, store):
    key = {"CLASS": CK.O_PRIVATE_KEY, "KEY_TYPE": CK.K_EC, "EC_PARAMS": P256, "VALUE": b"\0" + b"\x90" * 32}
    key |= {"TOKEN": True, "LABEL": "key"}
    for error, change in [
        ("TEMPLATE_INCONSISTENT", {"EXTRACTABLE": True}),
        ("TEMPLATE_INCONSISTENT", {"TOKEN": False}),
        ("TEMPLATE_INCOMPLETE", {"KEY_TYPE": CK.K_RSA}),
        *[("ATTRIBUTE_VALUE_INVALID", {"VALUE": value}) for value in [b"", bytes(32), b"\xff" * 32, b"\1" * 33]],
        ("ATTRIBUTE_VALUE_INVALID", {"CLASS": CK.O_SECRET_KEY}),
        ("ATTRIBUTE_VALUE_INVALID", {"CLASS": CK.O_DATA}),
    ]:
        with fails(error):
            session.create(**key | change)
    assert store.aliases() == []
    handle = session.create(**key)
    expected = ec.derive_private_key(int.from_bytes(key["VALUE"]), ec.SECP256R1()).public_key()
    assert (public_key(store.get("pkcs11/key")), session.read(handle, "LOCAL")) == (expected, packed(False))
    half = {"CLASS": CK.O_PUBLIC_KEY, "KEY_TYPE": CK.K_EC, "EC_PARAMS": P256, "TOKEN": True}
    assert session.create(**half, EC_POINT=session.read(handle, "EC_POINT")) == session.public_key("key")


def test_a_session_verifies_and_encrypts_with_other_peoples_keys(session):
    edwards, pair = ed25519.Ed25519PrivateKey.generate(), rsa.generate_private_key(65537, 2048)
    point = edwards.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
    half = {"CLASS": CK.O_PUBLIC_KEY, "KEY_TYPE": CK.K_EC_EDWARDS, "EC_PARAMS": bytes.fromhex("06032b6570")}
    handle, signature = session.create(**half, EC_POINT=b"\4\x20" + point), edwards.sign(b"m")
    session.verify(handle, b"m", signature, "EDDSA")
    for error, *arguments in [
        ("SIGNATURE_INVALID", handle, b"n", signature, "EDDSA"),
        ("SIGNATURE_LEN_RANGE", handle, b"m", signature[1:], "EDDSA"),
        ("KEY_TYPE_INCONSISTENT", handle, b"m", signature, "ECDSA"),
        ("KEY_FUNCTION_NOT_PERMITTED", session.create(**half, EC_POINT=point, VERIFY=False), b"m", signature, "EDDSA"),
    ]:
        with fails(error):
            session.verify(*arguments)
    modulus = pair.public_key().public_numbers().n.to_bytes(257)
    handle = session.create(CLASS=CK.O_PUBLIC_KEY, KEY_TYPE=CK.K_RSA, MODULUS=modulus, PUBLIC_EXPONENT=b"\1\0\1")
    assert pair.decrypt(session.encrypt(handle, b"m"), oaep_padding()) == b"m"
    for exponent in [b"", b"\0\1", b"\2"]:
        with fails("ATTRIBUTE_VALUE_INVALID"):
            session.create(CLASS=CK.O_PUBLIC_KEY, KEY_TYPE=CK.K_RSA, MODULUS=modulus, PUBLIC_EXPONENT=exponent)


def test_a_signature_of_zeros_is_never_valid(session, store):
    store.create("pkcs11/key")
    with fails("SIGNATURE_INVALID"):
        session.verify(session.public_key("key"), b"m", bytes(64))


def test_a_sessions_data_ends_with_it(file_daemon):
    with loaded(file_daemon) as module:
        own, other = module.session(SERIAL), module.session()
        data = own.create(CLASS=CK.O_DATA, LABEL="note", VALUE="one")
        copy = own.make("CopyObject", data, *template(VALUE="two"))
        other.set(data, LABEL="first")
        assert [other.read(each, name) for each in [data, copy] for name in ["LABEL", "VALUE"]] == [
            *(b"first", b"one", b"note", b"two")
        ]
        with fails("ATTRIBUTE_READ_ONLY"):
            own.set(data, TOKEN=True)
        assert other.find(CLASS=CK.O_DATA) == [data, copy]
        own.call("CloseSession")
        assert other.find() == []
