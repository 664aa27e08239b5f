"""The module's functions, called directly and held against PKCS#11 2.40."""

import ctypes
import hashlib
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_ulong

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from support.authority import Authority
from support.client import decode
from support.cryptoki import (
    CK,
    FUNCTION_LIST,
    FUNCTIONS,
    P256,
    SERIAL,
    UNAVAILABLE,
    as_der,
    fails,
    items,
    loaded,
    mechanism,
    packed,
    pss,
    template,
)
from support.gates import BY_PASSCODE, PASSCODE, PIN, WHEN_UNLOCKED, WRONG, create_with_pin
from support.judges import public_key, verify
from support.programs import DEADLINE, run

pytestmark = pytest.mark.no_sanitizer

HASHES = {"SHA256": hashes.SHA256, "SHA384": hashes.SHA384, "SHA512": hashes.SHA512}
# RFC 8017, section 9.2.
DIGEST_INFO = {
    "SHA256": "3031300d060960864801650304020105000420",
    "SHA384": "3041300d060960864801650304020205000430",
    "SHA512": "3051300d060960864801650304020305000440",
}


def assert_signs(session, handle, key, **options):
    message = os.urandom(20)
    verify(key, message, as_der(session.sign(handle, message, **options)))


def test_only_keys_under_the_prefix_can_be_reached(session, store):
    outside = [store.create(alias) for alias in ["device", "pkcs11", "pkcs11.x", "pkcs110", "ssh/pkcs11/x"]]
    store.create("pkcs11/seals", purpose="seal")
    store.create("pkcs11/mac", "hmacSha256")
    labels = {f"{number:03}" for number in range(110)} | {"\u00e9", "e\u0301"}
    ids = {bytes.fromhex(store.create(f"pkcs11/{label}")["id"]) for label in labels}
    found = session.find()
    assert len(found) == 2 * len(labels) and found == session.find()
    assert {session.read(handle, "LABEL").decode() for handle in found} == labels
    assert {session.read(handle, "ID") for handle in found} == ids
    assert session.find(ID=bytes.fromhex(outside[0]["id"])) == session.find(LABEL="../device") == []
    for handle in set(range(min(found) - 5, max(found) + 5)) - set(found):
        with fails("KEY_HANDLE_INVALID"):
            session.sign(handle, b"m")
    certificate = Authority().issue(public_key(outside[0]), "device").public_bytes(Encoding.DER)
    with fails("ATTRIBUTE_VALUE_INVALID"):
        session.make("CreateObject", *template(CLASS=CK.O_CERTIFICATE, TOKEN=True, VALUE=certificate))


def test_attributes_follow_the_rules_for_lengths_and_errors(session, store):
    store.create("pkcs11/made")
    handle = session.private_key("made")
    for number, room, error in [
        (CK.A_VALUE, 64, "ATTRIBUTE_SENSITIVE"),
        (CK.A_MODULUS, 64, "ATTRIBUTE_TYPE_INVALID"),
        (CK.A_ID, 31, "BUFFER_TOO_SMALL"),
    ]:
        asked = items([(number, bytes(room)), (CK.A_LABEL, bytes(9))])
        assert session.attempt("GetAttributeValue", handle, asked, 2) == error
        assert [item.size for item in asked] == [UNAVAILABLE, 4]
        assert not any(asked.buffers[0].raw) and asked.buffers[1].value == b"made"

    pkcs8 = ec.generate_private_key(ec.SECP256R1()).private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
    store.call("ImportKey", alias="pkcs11/imported", privateKey=pkcs8)
    for label, is_local in [("made", True), ("imported", False)]:
        expected = dict.fromkeys(["LOCAL", "ALWAYS_SENSITIVE", "NEVER_EXTRACTABLE"], is_local)
        for name, value in (expected | {"SENSITIVE": True, "EXTRACTABLE": False}).items():
            assert session.read(session.private_key(label), name) == packed(value), (label, name)
    store.create("pkcs11/recoverable", recoverable=True)
    assert session.read(session.private_key("recoverable"), "NEVER_EXTRACTABLE") == packed(False)


@pytest.mark.parametrize("kind", ["p256", "p384", "rsa2048"])
def test_every_mechanism_signs_and_verifies_whole_and_in_parts(daemon, kind):
    key, message = daemon.client.create("pkcs11/key", kind), os.urandom(3 << 20)
    with loaded(daemon) as module:
        session = module.session()
        handle = session.private_key("key")
        for name, algorithm in HASHES.items():
            digest = hashlib.new(name, message).digest()
            cases = [(f"ECDSA_{name}", message, b""), ("ECDSA", digest, b"")]
            if kind == "rsa2048":
                cases = [
                    (f"{name}_RSA_PKCS", message, b""),
                    ("RSA_PKCS", bytes.fromhex(DIGEST_INFO[name]) + digest, b""),
                ]
                cases += [(f"{name}_RSA_PKCS_PSS", message, pss(name)), ("RSA_PKCS_PSS", digest, pss(name))]
            for how, data, parameter in cases:
                for given in [data, [data[:5], b"", data[5:]]]:
                    raw = session.sign(handle, given, how, parameter)
                    verify(key, message, raw if kind == "rsa2048" else as_der(raw), algorithm, pss=bool(parameter))
                    session.verify(session.public_key("key"), given, raw, how, parameter)
                    with fails("SIGNATURE_INVALID"):
                        session.verify(
                            session.public_key("key"), given, raw[:-1] + bytes([raw[-1] ^ 1]), how, parameter
                        )


def test_what_the_daemon_cannot_sign_is_refused(session, store):
    store.create("pkcs11/rsa", "rsa2048")
    edwards = store.create("pkcs11/ed", "ed25519")
    rsa, ed = session.private_key("rsa"), session.private_key("ed")
    for error, *arguments in [
        ("DATA_INVALID", rsa, bytes(51), "RSA_PKCS"),
        ("DATA_LEN_RANGE", rsa, bytes(257), "RSA_PKCS"),
        ("DATA_LEN_RANGE", rsa, bytes(33), "RSA_PKCS_PSS", pss("SHA256")),
        ("MECHANISM_PARAM_INVALID", rsa, bytes(32), "RSA_PKCS_PSS", pss("SHA256", salt=223)),
        ("MECHANISM_PARAM_INVALID", rsa, b"m", "SHA384_RSA_PKCS_PSS", pss("SHA256")),
        ("MECHANISM_PARAM_INVALID", rsa, bytes(32), "RSA_PKCS_PSS"),
        ("MECHANISM_INVALID", rsa, b"m", "SHA1_RSA_PKCS"),
        ("KEY_TYPE_INCONSISTENT", rsa, bytes(32), "ECDSA"),
        ("DATA_LEN_RANGE", ed, [bytes(1 << 20), b"1"], "EDDSA"),
    ]:
        with fails(error):
            session.sign(*arguments)
    for message in [b"", bytes(1 << 20)]:
        verify(edwards, message, session.sign(ed, message, "EDDSA"))


def test_asking_for_the_size_neither_ends_a_signature_nor_uses_the_key(session, store):
    key = store.create("pkcs11/once", policy={"maxUses": 1})
    handle, size = session.private_key("once"), c_ulong()
    session.call("SignInit", mechanism("ECDSA_SHA256"), handle)
    assert session.attempt("SignInit", mechanism("ECDSA"), handle) == "OPERATION_ACTIVE"
    assert session.make("Sign", b"m", 1, None) == 64
    assert session.attempt("Sign", b"m", 1, ctypes.create_string_buffer(1), byref(size)) == "BUFFER_TOO_SMALL"
    assert size.value == 64
    verify(key, b"m", as_der(session.finish("Sign", b"m", 1)))
    assert session.attempt("SignUpdate", b"m", 1) == "OPERATION_NOT_INITIALIZED"
    with fails("KEY_FUNCTION_NOT_PERMITTED"):
        session.sign(handle, b"m")


def test_3000_raw_signatures_verify(daemon):
    key = daemon.client.create("pkcs11/key")
    with loaded(daemon) as module:
        session = module.session()
        handle = session.private_key("key")
        signatures = [session.sign(handle, b"%d" % number) for number in range(3000)]
    for number, raw in enumerate(signatures):
        assert len(raw) == 64
        verify(key, b"%d" % number, as_der(raw))
    # All 6,000 numbers are full-length once in 10^10 runs.
    assert any(raw[0] == 0 or raw[32] == 0 for raw in signatures)


def test_a_template_that_cannot_be_met_makes_no_key(session, store):
    curve, token = {"EC_PARAMS": P256}, {"TOKEN": True}
    for error, public, private in [
        ("TEMPLATE_INCONSISTENT", curve, token | {"EXTRACTABLE": True}),
        ("TEMPLATE_INCONSISTENT", curve, token | {"SENSITIVE": False}),
        ("TEMPLATE_INCONSISTENT", curve, token | {"SIGN": True, "DERIVE": True, "EXTRACTABLE": True}),
        ("TEMPLATE_INCONSISTENT", curve, token | {"SIGN": False}),
        ("TEMPLATE_INCONSISTENT", curve, token | {"DECRYPT": True}),
        ("TEMPLATE_INCONSISTENT", curve, token | {"ALWAYS_AUTHENTICATE": True}),
        ("TEMPLATE_INCONSISTENT", curve, token | {"END_DATE": "20300101"}),
        ("TEMPLATE_INCONSISTENT", curve, {"TOKEN": False}),
        ("TEMPLATE_INCONSISTENT", curve | {"LABEL": "one"}, token | {"LABEL": "two"}),
        ("TEMPLATE_INCOMPLETE", curve, {}),
        ("TEMPLATE_INCOMPLETE", {}, token),
        ("ATTRIBUTE_TYPE_INVALID", curve, token | {"URL": "x"}),
        ("ATTRIBUTE_VALUE_INVALID", curve, token | {"LABEL": b"\xff"}),
        ("ATTRIBUTE_VALUE_INVALID", curve, token | {"LABEL": "a\nb"}),
        ("ATTRIBUTE_VALUE_INVALID", curve, token | {"LABEL": "a" * 122}),
        ("CURVE_NOT_SUPPORTED", {"EC_PARAMS": bytes.fromhex("06052b81040023")}, token),
    ]:
        with fails(error):
            session.generate("EC_KEY_PAIR_GEN", public, private)
    with fails("KEY_SIZE_RANGE"):
        session.generate("RSA_PKCS_KEY_PAIR_GEN", {"MODULUS_BITS": 1024}, token)
    with fails("ATTRIBUTE_VALUE_INVALID"):
        session.generate("RSA_PKCS_KEY_PAIR_GEN", {"MODULUS_BITS": 2048, "PUBLIC_EXPONENT": b"\x03"}, token)
    with fails("SESSION_READ_ONLY"):
        session.module.session(SERIAL).generate("EC_KEY_PAIR_GEN", curve, token)
    assert store.aliases() == []

    handle = session.generate("EC_KEY_PAIR_GEN", curve, token | {"LABEL": "key"})
    with fails("ATTRIBUTE_VALUE_INVALID"):
        session.generate("EC_KEY_PAIR_GEN", curve, token | {"LABEL": "key"})
    assert_signs(session, handle, store.get("pkcs11/key"))


def test_a_key_that_is_to_sign_and_more_only_signs_and_says_so(session, store):
    others = ["DERIVE", "DECRYPT", "UNWRAP", "SIGN_RECOVER"]
    wishes = dict.fromkeys(["TOKEN", "SIGN", *others], True) | {"LABEL": "key", "ID": b"\x01"}
    handle = session.generate("EC_KEY_PAIR_GEN", {"EC_PARAMS": P256, "DERIVE": True}, wishes)
    key = store.get("pkcs11/key")
    assert [session.read(handle, name) for name in others] == [packed(False)] * len(others)
    assert (session.read(handle, "ID"), key["attributes"]) == (b"\x01", {"pkcs11.id": "01"})
    for known in [b"\x01", bytes.fromhex(key["id"])]:
        assert session.find(CLASS=CK.O_PRIVATE_KEY, ID=known) == [handle]
    assert session.find(ID=b"") == session.find(ID=b"\x02") == []
    assert_signs(session, handle, key)


def test_digests_and_random_numbers(session):
    for name in [*HASHES, "SHA_1"]:
        expected = hashlib.new(name.replace("_", ""), b"abc").digest()
        session.call("DigestInit", mechanism(name))
        assert session.finish("Digest", b"abc", 3) == expected
        session.call("DigestInit", mechanism(name))
        for part in [b"a", b"", b"bc"]:
            session.call("DigestUpdate", part, len(part))
        assert session.finish("DigestFinal") == expected
    session.call("DigestInit", mechanism("SHA256"))
    session.call("Digest", b"abc", 3, None, byref(c_ulong()))
    with fails("OPERATION_ACTIVE"):
        session.finish("DigestFinal")
    assert session.attempt("DigestInit", mechanism("ECDSA")) == "MECHANISM_INVALID"
    room = ctypes.create_string_buffer(1016)
    session.call("GenerateRandom", room, 1000)
    blocks = {room.raw[start : start + 20] for start in range(0, 1000, 20)}
    assert len(blocks - {bytes(20)}) == 50 and room.raw[1000:] == bytes(16)


def test_certificates_are_stored_renewed_and_destroyed(session, store):
    key, authority = store.create("pkcs11/key"), Authority()
    handle, root = session.private_key("key"), authority.certificate.public_bytes(Encoding.DER)
    first, second = (authority.issue(public_key(key), name) for name in ["first", "second"])
    store.call("SetCertificates", alias="pkcs11/key", certificates=[first.public_bytes(Encoding.DER), root])
    [old] = session.find(CLASS=CK.O_CERTIFICATE, ID=bytes.fromhex(key["id"]))
    assert session.read(old, "SUBJECT") == first.subject.public_bytes()
    assert session.find(VALUE=root) == session.find(LABEL="key issuer 1") != []

    der = second.public_bytes(Encoding.DER)
    with fails("ATTRIBUTE_VALUE_INVALID"):
        session.make("CreateObject", *template(CLASS=CK.O_CERTIFICATE, TOKEN=True, VALUE=der[:-1]))
    new = session.make("CreateObject", *template(CLASS=CK.O_CERTIFICATE, TOKEN=True, VALUE=der))
    assert [decode(text) for text in store.get("pkcs11/key")["certificates"]] == [der, root]
    assert session.attempt("DestroyObject", old) == "OBJECT_HANDLE_INVALID"
    assert session.module.session(SERIAL).attempt("DestroyObject", new) == "SESSION_READ_ONLY"
    session.call("DestroyObject", new)
    assert not store.get("pkcs11/key").get("certificates")
    assert session.attempt("DestroyObject", *session.find(CLASS=CK.O_PUBLIC_KEY)) == "ACTION_PROHIBITED"
    session.call("DestroyObject", handle)
    assert store.aliases() == session.find() == []


def test_an_agreed_secret_lasts_as_long_as_its_session(session, store):
    key, peer = store.create("pkcs11/dh", purpose="agree"), ec.generate_private_key(ec.SECP256R1())
    point = peer.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    handle, expected, other = (
        session.private_key("dh"),
        peer.exchange(ec.ECDH(), public_key(key)),
        session.module.session(),
    )
    secret = other.derive(handle, point)
    assert session.read(secret, "VALUE") == expected
    other.call("CloseSession")
    with fails("OBJECT_HANDLE_INVALID"):
        session.read(secret, "VALUE")
    assert session.read(session.derive(handle, b"\x04\x41" + point, VALUE_LEN=16), "VALUE") == expected[16:]
    with fails("ATTRIBUTE_SENSITIVE"):
        session.read(session.derive(handle, point, SENSITIVE=True), "VALUE")
    with fails("MECHANISM_PARAM_INVALID"):
        session.derive(handle, point[:-1] + bytes([point[-1] ^ 1]))
    with fails("MECHANISM_PARAM_INVALID"):
        session.derive(handle, point, kdf=CK.D_SHA1_KDF)
    with fails("TEMPLATE_INCONSISTENT"):
        session.derive(handle, point, TOKEN=True)
    with fails("KEY_FUNCTION_NOT_PERMITTED"):
        session.sign(handle, b"m")


def test_the_gates_hold_whatever_the_login(session, store):
    store.set_passcode(PASSCODE)
    gated, with_pin = store.create("pkcs11/gated", policy=WHEN_UNLOCKED), create_with_pin(store, "pkcs11/pin")
    session.call("Login", CK.U_USER, WRONG, len(WRONG))
    store.lock()
    for label in ["gated", "pin"]:
        with fails("USER_NOT_LOGGED_IN"):
            session.sign(session.private_key(label), b"m")
    assert store.get("pkcs11/pin")["pinAttemptsLeft"] == 3
    store.unlock(PASSCODE)
    assert_signs(session, session.private_key("gated"), gated)
    assert_signs(session, session.private_key("pin"), with_pin, pin=PIN)
    with fails("PIN_INCORRECT"):
        session.sign(session.private_key("pin"), b"m", pin=WRONG)


def in_child(body):
    """The exit status of a forked child that runs `body`. One that hangs is ended by its alarm."""
    if (pid := os.fork()) == 0:
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(DEADLINE)
            body()
            status = 0
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def test_a_waiting_prompt_blocks_neither_other_sessions_nor_fork(session, store, file_daemon):
    store.set_passcode(PASSCODE)
    asking, plain = store.create("pkcs11/asks", policy=BY_PASSCODE), store.create("pkcs11/plain")
    prompter, other = file_daemon.connect().watch_prompts(), session.module.session()
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(assert_signs, other, other.private_key("asks"), asking)
        prompt = prompter.next_prompt()
        assert_signs(session, session.private_key("plain"), plain)
        assert in_child(lambda: assert_signs(session, session.private_key("plain"), plain)) == 0
        store.answer(prompt, PASSCODE)
        waiting.result()

        waiting = thread.submit(other.sign, other.private_key("asks"), b"m")
        prompt = prompter.next_prompt()
        other.call("CloseSession")
        store.answer(prompt)
        with fails("FUNCTION_REJECTED"):
            waiting.result()


def test_threads_and_forks_under_load(session, store):
    key, module, done = store.create("pkcs11/key"), session.module, threading.Event()
    handle = session.private_key("key")

    def work():
        signed, data = [], os.urandom(200_000)
        while not done.is_set():
            own = module.session()
            assert own.private_key("key") == handle
            signed.append(own.sign(handle, data))
            own.call("CloseSession")
        return data, signed

    def start_anew():
        os.environ.clear()
        module.call("Initialize", None)
        assert module.attempt("Initialize", None) == "CRYPTOKI_ALREADY_INITIALIZED"
        assert session.attempt("Logout") == "SESSION_HANDLE_INVALID"
        assert_signs(module.session(), handle, key)

    with ThreadPoolExecutor(6) as pool:
        workers = [pool.submit(work) for _ in range(6)]
        try:
            for _ in range(30):
                assert in_child(start_anew) == 0
                assert in_child(lambda: assert_signs(session, handle, key)) == 0
        finally:
            done.set()
    for data, signed in (worker.result() for worker in workers):
        assert signed
        for raw in signed:
            verify(key, data, as_der(raw))


def test_a_restart_goes_unnoticed_and_a_stopped_daemon_is_an_error(daemon):
    key = daemon.client.create("pkcs11/key")
    with loaded(daemon) as module:
        session = module.session()
        handle = session.private_key("key")
        daemon.restart()
        assert_signs(session, handle, key)
        daemon.kill()
        with fails("DEVICE_ERROR"):
            session.sign(handle, b"m")
        with fails("DEVICE_ERROR"):
            module.session().find()
        daemon.start()
        assert_signs(session, handle, key)
        assert session.private_key("key") == handle


@pytest.mark.parametrize("form", [["-param_enc", "explicit"], ["-conv_form", "compressed"]])
def test_a_certificate_may_spell_its_key_in_another_form(file_daemon, session, form):
    plain = run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout").stdout
    key = run("openssl", "ec", *form, input=plain).stdout
    der = run("openssl", "req", "-x509", "-key", "/dev/stdin", "-subj", "/CN=a", "-outform", "der", input=key).stdout
    file_daemon.ctl("import", "pkcs11/key", "-", input=key)
    session.make("CreateObject", *template(CLASS=CK.O_CERTIFICATE, TOKEN=True, VALUE=der))
    assert [decode(each) for each in file_daemon.client.get("pkcs11/key")["certificates"]] == [der]


def test_a_handle_does_not_pass_to_the_next_key_of_its_alias(session, store):
    handles = []
    for label in ["destroyed", "used"]:
        store.create(f"pkcs11/{label}")
        handles.append(session.private_key(label))
    for label in ["destroyed", "used"]:
        store.delete(f"pkcs11/{label}")
        key = store.create(f"pkcs11/{label}")
    assert session.attempt("DestroyObject", handles[0]) == "OBJECT_HANDLE_INVALID"
    assert len(store.aliases()) == 2
    with fails("KEY_HANDLE_INVALID"):
        session.sign(handles[1], b"m")
    with fails("OBJECT_HANDLE_INVALID"):
        session.read(handles[1], "LABEL")
    assert_signs(session, session.private_key("used"), key)


def test_listing_leaves_the_tpm_alone(tpm_daemon):
    tpm_daemon.client.create("pkcs11/key")
    with tpm_daemon.relay.recording() as commands, loaded(tpm_daemon) as module:
        session = module.session()
        module.call("GetTokenInfo", module.slot, ctypes.create_string_buffer(256))
        module.call("GetMechanismList", module.slot, None, byref(c_ulong()))
        assert [session.read(handle, "LABEL") for handle in session.find()] == [b"key", b"key"]
    assert commands == []


def test_the_function_list_names_each_function_in_its_place(session):
    functions = ctypes.POINTER(ctypes.c_void_p)()
    session.module.call("GetFunctionList", byref(functions))
    assert ctypes.string_at(functions, 2) == bytes([2, 40])
    listed = functions[1 : 1 + len(FUNCTIONS)]
    assert listed == [ctypes.cast(session.module.library[f"C_{name}"], ctypes.c_void_p).value for name in FUNCTION_LIST]


def test_null_pointers_and_bad_handles_are_errors(session, store):
    key, module, generator = store.create("pkcs11/key"), session.module, random.Random(8)
    handle = session.private_key("key")
    numbers = [0, 1, session.handle, handle, handle + 1, 1 << 63, UNAVAILABLE]
    ending = {"Initialize", "Finalize", "CloseSession", "CloseAllSessions", "DestroyObject"}

    def call_everything():
        for name in FUNCTIONS.keys() - ending:
            takes_pointer = any("*" in parameter for parameter in FUNCTIONS[name])
            for first in [session.handle, module.slot, 0, UNAVAILABLE] * 20:
                session.attempt("SignInit", mechanism("ECDSA"), handle)
                words = [first, *(generator.choice(numbers) for _ in FUNCTIONS[name][1:])]
                words = [None if "*" in kind else word for kind, word in zip(FUNCTIONS[name], words, strict=True)]
                may_succeed = not takes_pointer or 0 in words or name in {"Login", "SignInit"}
                assert module.attempt(name, *words) != "OK" or may_succeed, (name, words)
        assert session.attempt("DestroyObject", UNAVAILABLE) == "OBJECT_HANDLE_INVALID"
        assert module.attempt("CloseSession", UNAVAILABLE) == "SESSION_HANDLE_INVALID"
        assert_signs(module.session(), handle, key)
        module.close()
        assert session.attempt("Logout") == module.attempt("Finalize", None) == "CRYPTOKI_NOT_INITIALIZED"

    assert in_child(call_everything) == 0
