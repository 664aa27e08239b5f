"""OAEP and the salts of PSS, through the module's functions and through stock programs."""

import ctypes
import os
from ctypes import byref, c_ulong

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding

from support.cryptoki import CK, fails, mechanism, oaep, packed, pss
from support.gates import PIN
from support.judges import encrypt, public_key
from support.registered import Registered
from support.users import needs_root

pytestmark = pytest.mark.no_sanitizer


@pytest.fixture
def tools(workspace, file_daemon):
    return Registered(workspace / "tools", file_daemon)


def test_a_key_that_is_made_to_decrypt_does_nothing_else(session, store):
    wishes = {"TOKEN": True, "LABEL": "key", "DECRYPT": True, "UNWRAP": True}
    private = session.generate("RSA_PKCS_KEY_PAIR_GEN", {"MODULUS_BITS": 2048, "ENCRYPT": True, "WRAP": True}, wishes)
    key, public = store.get("pkcs11/key"), session.public_key("key")
    assert [session.read(private, use) for use in ["DECRYPT", "SIGN", "UNWRAP"]] == [b"\1", b"\0", b"\0"]
    for name, longest in {"SHA1": 214, "SHA256": 190, "SHA384": 158, "SHA512": 126}.items():
        for message in [b"", os.urandom(longest)]:
            assert session.decrypt(private, encrypt(key, message, name), oaep(name)) == message
            assert (
                store.decrypt(key["alias"], session.encrypt(public, message, oaep(name)), hash=name.lower()) == message
            )
        with fails("DATA_LEN_RANGE"):
            session.encrypt(public, bytes(longest + 1), oaep(name))
    good = encrypt(key, b"m")
    for error, *arguments in [
        ("ENCRYPTED_DATA_INVALID", private, good, oaep("SHA1")),
        ("ENCRYPTED_DATA_INVALID", private, b"\xff" * 256),
        ("ENCRYPTED_DATA_LEN_RANGE", private, good[1:]),
        ("MECHANISM_PARAM_INVALID", private, good, oaep(mask="SHA1")),
        ("MECHANISM_PARAM_INVALID", private, good, oaep(label_size=1)),
        ("MECHANISM_INVALID", private, good, mechanism("RSA_PKCS")),
        ("MECHANISM_INVALID", private, good, mechanism("RSA_X_509")),
        ("KEY_FUNCTION_NOT_PERMITTED", public, good),
    ]:
        with fails(error):
            session.decrypt(*arguments)
    with fails("KEY_FUNCTION_NOT_PERMITTED"):
        session.sign(private, b"m", "SHA256_RSA_PKCS")
    signer = store.create("pkcs11/signer", "rsa2048")
    with fails("KEY_FUNCTION_NOT_PERMITTED"):
        session.decrypt(session.private_key("signer"), encrypt(signer, b"m"))


def test_a_decryption_takes_its_pin_and_uses_the_key_once_however_the_host_sizes_its_buffer(session, store):
    key = store.create("pkcs11/key", "rsa2048", purpose="decrypt", policy={"maxUses": 5, "pinAttempts": 3}, pin=PIN)
    private, ciphertext = session.private_key("key"), encrypt(key, b"secret")
    assert session.read(private, "ALWAYS_AUTHENTICATE") == packed(True)
    session.call("DecryptInit", oaep(), private)
    session.call("Login", CK.U_CONTEXT_SPECIFIC, PIN, len(PIN))
    room, size = ctypes.create_string_buffer(6), c_ulong()
    session.call("Decrypt", ciphertext, 256, None, byref(size))
    assert (size.value, store.get("pkcs11/key")["usesLeft"]) == (190, 5)
    size.value = 5
    assert session.attempt("Decrypt", ciphertext, 256, room, byref(size)) == "BUFFER_TOO_SMALL"
    session.call("Decrypt", ciphertext, 256, room, byref(size))
    assert (room.raw, size.value, store.get("pkcs11/key")["usesLeft"]) == (b"secret", 6, 4)
    assert session.attempt("Login", CK.U_CONTEXT_SPECIFIC, PIN, len(PIN)) == "OPERATION_NOT_INITIALIZED"
    with fails("USER_NOT_LOGGED_IN"):
        session.decrypt(private, ciphertext)


def test_a_replaced_key_does_not_decrypt_for_the_old_handle(session, store):
    store.create("pkcs11/key", "rsa2048", purpose="decrypt")
    old = session.private_key("key")
    store.delete("pkcs11/key")
    ciphertext = encrypt(store.create("pkcs11/key", "rsa2048", purpose="decrypt"), b"m")
    with fails("KEY_HANDLE_INVALID"):
        session.decrypt(old, ciphertext)


def test_pss_has_the_salt_that_was_asked_for(session, store):
    public = public_key(store.create("pkcs11/key", "rsa2048"))
    for asked, length in {0: 0, 20: 20, 222: 222, -1: 32, -2: 222, -3: 222, -4: 32}.items():
        signature = session.sign(session.private_key("key"), b"m", "SHA256_RSA_PKCS_PSS", pss("SHA256", asked))
        public.verify(signature, b"m", padding.PSS(padding.MGF1(hashes.SHA256()), length), hashes.SHA256())
        with fails("SIGNATURE_INVALID"):
            session.verify(session.public_key("key"), b"m", signature, "SHA256_RSA_PKCS_PSS", pss("SHA256", 1))


@needs_root
def test_openssl_and_pkcs11_tool_decrypt(tools, store):
    (tools.home / "message").write_text("for the inbox")
    assert tools.recipe("decrypt").stdout.endswith("for the inbox")
    assert tools.daemon.ctl("decrypt", "pkcs11/inbox", tools.home / "message.enc").stdout == b"for the inbox"
    options = ["--id", store.get("pkcs11/inbox")["id"], "-m", "RSA-PKCS-OAEP", "--hash-algorithm", "SHA256"]
    tools.run("pkcs11-tool", "--module", tools.path, "--decrypt", *options, "-i", "message.enc", "-o", "plain")
    assert (tools.home / "plain").read_text() == "for the inbox"


@needs_root
@pytest.mark.parametrize("salt", [[], ["-sigopt", "rsa_pss_saltlen:max"]], ids=["default", "longest"])
def test_openssl_signs_with_its_own_salts(tools, store, salt):
    public = public_key(store.create("pkcs11/key", "rsa2048"))
    key = ["-engine", "pkcs11", "-keyform", "engine", "-sign", "pkcs11:token=keystored;object=key"]
    tools.run("openssl", "dgst", *key, "-sigopt", "rsa_padding_mode:pss", *salt, "-out", "signature", input="m")
    scheme = padding.PSS(padding.MGF1(hashes.SHA256()), 222 if salt else padding.PSS.AUTO)
    public.verify((tools.home / "signature").read_bytes(), b"m", scheme, hashes.SHA256())
