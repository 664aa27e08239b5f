"""`devicebind-server verify`, on real phones' evidence and on evidence forged with Python's cryptography."""

import base64
import hashlib
import http.server
import json
import os
import threading
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from support.programs import CHECKOUT, DEADLINE, program, run

SAMPLES = CHECKOUT.parent / "shared/data/public"
CHALLENGE = b"nonce"
APP = "ABCDE12345.org.example.App"
SERIAL = 0x0ABC_DEF0_1234_5678_9ABC_DEF0_1234_5678
RELAXED = {"insecure_allow_relaxed_attestation": True}
HEADING = "selfservice:\n  methods:\n    deviceauthn:\n      config:\n"


def sample(name):
    """A real device's entry in the manifest."""
    if not SAMPLES.is_dir():
        pytest.skip("the public samples are absent")
    manifest = json.loads((SAMPLES / "MANIFEST.json").read_text())
    (entry,) = [entry for entry in manifest["android"] + manifest["appattest"] if name in entry["file"]]
    return entry


def sha256(data):
    return hashlib.sha256(data).digest()


def der(tag, *parts):
    content = b"".join(parts)
    assert len(content) < 0x80
    return bytes.fromhex(tag) + bytes([len(content)]) + content


def cbor(value):
    def head(kind, number):
        return bytes([kind << 5 | number]) if number < 24 else bytes([kind << 5 | 25]) + number.to_bytes(2)

    match value:
        case int():
            return head(0, value) if value >= 0 else head(1, -1 - value)
        case bytes():
            return head(2, len(value)) + value
        case str():
            return head(3, len(value)) + value.encode()
        case list():
            return head(4, len(value)) + b"".join(map(cbor, value))
    return head(5, len(value)) + b"".join(cbor(key) + cbor(item) for key, item in value.items())


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def named(name):
    return x509.Name.from_rfc4514_string(f"CN={name}")


def certificate(key, signer, subject, issuer, extension=None, serial=1):
    dates = datetime(2020, 1, 1, tzinfo=UTC), datetime(2099, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), serial, *dates)
    extension = extension or x509.BasicConstraints(ca=True, path_length=None)
    return builder.add_extension(extension, critical=False).sign(signer, hashes.SHA256())


def pem(chain):
    return b"".join(item.public_bytes(Encoding.PEM) for item in chain)


def forged_android(root_name=None, leaf_signer=None):
    """Says all that a locked phone says, under a root that is not Google's."""
    root_name = root_name or named("root")
    root, middle, version, tee = new_key(), new_key(), der("02", b"\x03"), der("0a", b"\x01")
    origin = der("bf853e", der("02", b"\0"))
    boot = der("bf8540", der("30", der("04"), der("01", b"\xff"), der("0a", b"\0")))
    value = der("30", version, tee, version, tee, der("04", CHALLENGE), der("04"), der("30"), der("30", origin, boot))
    description = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.3.6.1.4.1.11129.2.1.17"), value)
    return [
        certificate(new_key(), leaf_signer or middle, named("key"), named("middle"), description),
        certificate(middle, root, named("middle"), root_name, serial=SERIAL),
        certificate(root, root, root_name, root_name),
    ]


def forged_ios(key, leaf_signer=None, counter=0):
    """Says all that an iPhone says, under a root that only has the name of Apple's."""
    point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    credential = b"appattest".ljust(16, b"\0") + b"\0\x20" + sha256(point)
    cose = cbor({1: 2, 3: -7, -1: 1, -2: point[1:33], -3: point[33:]})
    data = sha256(APP.encode()) + b"\x40" + counter.to_bytes(4) + credential + cose
    value = der("30", der("a1", der("04", sha256(data + CHALLENGE))))
    nonce = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.840.113635.100.8.2"), value)
    middle, name = new_key(), named("Apple App Attestation CA 1")
    chain = [
        certificate(key, leaf_signer or middle, named("key"), name, nonce),
        certificate(middle, new_key(), name, named("Apple App Attestation Root CA")),
    ]
    statement = {"x5c": [item.public_bytes(Encoding.DER) for item in chain]}
    return cbor({"fmt": "apple-appattest", "attStmt": statement, "authData": data})


def assertion(key, counter, app=APP):
    data = sha256(app.encode()) + b"\x40" + counter.to_bytes(4)
    signature = key.sign(sha256(data + CHALLENGE), ec.ECDSA(hashes.SHA256()))
    return cbor({"signature": signature, "authenticatorData": data})


class Verifier:
    def __init__(self, folder):
        self.folder = folder

    def file(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def run(self, kind, evidence, *options, challenge=CHALLENGE, **settings):
        if settings:
            lines = "".join(f"        {name}: {json.dumps(value)}\n" for name, value in settings.items())
            options += ("--config", self.file("config.yml", (HEADING + lines).encode()))
        words = ["verify", kind, self.file("evidence", evidence), "--challenge", challenge.hex(), *options]
        # A proxy from the environment must not come between the program and the test's own server.
        environment = os.environ | {"no_proxy": "*"}
        return run(program("devicebind-server"), *words, check=False, text=True, env=environment)

    def report(self, kind, evidence, *options, **settings):
        """The verdict, after checking that the exit status and the JSON agree."""
        result = self.run(kind, evidence, "--json", *options, **settings)
        assert result.returncode in (0, 3), result.stderr
        report = json.loads(result.stdout)
        assert report["accepted"] == (result.returncode == 0) == ("code" not in report)
        assert report["accepted"] or (report["reason"] and "proves" not in report)
        assert result.stderr == ""
        return report

    def code(self, *arguments, **settings):
        return self.report(*arguments, **settings).get("code", "accepted")

    def real(self, name, *options, at=None, **settings):
        entry = sample(name)
        kind, evidence = "android", (SAMPLES / entry["file"]).read_bytes()
        if entry["file"].startswith("appattest"):
            kind, evidence = "ios", base64.b64decode(json.loads(evidence)["attestation_b64"])
        challenge = bytes.fromhex(entry["expected"]["challenge_hex"])
        return self.report(kind, evidence, "--at", at or entry["valid_at"], *options, challenge=challenge, **settings)


@pytest.fixture
def verify(workspace):
    return Verifier(workspace)


@pytest.fixture
def publish():
    """Makes a loopback server give this answer, and returns its URL."""
    answer = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(answer["status"])
            self.send_header("Content-Length", str(answer["length"]))
            self.end_headers()
            self.wfile.write(answer["body"])

    def set_answer(body, status=200, missing=0):
        answer.update(body=body, status=status, length=len(body) + missing)
        return f"http://127.0.0.1:{server.server_port}/status"

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield set_answer
        server.shutdown()
        thread.join(DEADLINE)


def revocations(*serials):
    return json.dumps({"entries": {serial: {"status": "REVOKED"} for serial in serials}}).encode()


def test_a_locked_phone_is_accepted_with_its_facts(verify):
    expected, report = sample("pixel9pro")["expected"], verify.real("pixel9pro")
    assert report["accepted"] and "secure hardware" in report["proves"]
    assert report["client_key_id"] == expected["client_key_id"]
    facts = report["facts"]
    assert (facts["keymint_level"], facts["device_locked"], facts["boot_state"]) == ("strongbox", True, "verified")
    assert facts["signers"] == expected["app_signature_digests"]
    assert [warning.split()[0] for warning in report["warnings"]] == ["android_app_ids", "android_revocation_list"]


def test_the_verdict_leads_the_text_report(verify):
    chain = pem(forged_android())
    refused, accepted = verify.run("android", chain), verify.run("android", chain, "--dev")
    assert (refused.returncode, refused.stdout.split()[0]) == (3, "Refused")
    assert "untrusted_root" in refused.stdout
    assert (accepted.returncode, accepted.stdout.split()[0]) == (0, "Accepted")
    assert "for development only" in accepted.stdout


@pytest.mark.parametrize("kind", ["android", "ios", "tpm"])
def test_what_is_no_evidence_is_refused(verify, kind):
    assert verify.code(kind, b"") == verify.code(kind, b"hello\n") == "malformed"
    assert verify.code(kind, bytes(1 << 20)) == "too_large"


@pytest.mark.parametrize("name", ["nokia", "pixel9a"])
def test_a_root_with_googles_name_and_another_key_is_refused(verify, name):
    google = x509.load_pem_x509_certificate((SAMPLES / sample(name)["expected"]["anchor"]).read_bytes())
    chain = forged_android(google.subject)
    assert verify.code("android", pem(chain)) == "untrusted_root"
    assert verify.code("android", pem([*chain[:2], google])) == "bad_signature"
    assert verify.code("android", pem([*chain, google])) == "bad_signature"


def test_a_root_with_apples_name_and_another_key_is_refused(verify):
    assert verify.code("ios", forged_ios(new_key())) == "untrusted_root"


@pytest.mark.parametrize("spelling", ["{:x}", "{:d}", "{:032X}"])
@pytest.mark.parametrize("source", ["file", "http"])
def test_a_revoked_serial_is_refused_even_when_relaxed(verify, publish, source, spelling):
    chain = pem(forged_android())
    for serial, code in [(SERIAL, "revoked"), (SERIAL + 1, "accepted")]:
        body = revocations("ffff", spelling.format(serial))
        place = publish(body) if source == "http" else verify.file("status.json", body).name
        assert verify.code("android", chain, "--dev", android_revocation_list=place, **RELAXED) == code


def test_a_real_phone_is_refused_once_its_batch_key_is_revoked(verify, publish):
    serial = sample("nokia")["expected"]["certificates"][1]["serial_hex"]
    assert verify.real("nokia", android_revocation_list=publish(revocations()))["accepted"]
    assert verify.real("nokia", android_revocation_list=publish(revocations(serial)))["code"] == "revoked"


def test_a_list_that_cannot_be_loaded_refuses(verify, publish):
    def code(place):
        return verify.code("android", pem(forged_android()), "--dev", android_revocation_list=place, **RELAXED)

    assert code("absent.json") == "revocation_unavailable"
    for body in [b"", b"<html>", b"{}", b'{"entries": []}', revocations("1f")[:-1]]:
        assert code(verify.file("status.json", body).name) == code(publish(body)) == "revocation_unavailable", body
    for status in [404, 500]:
        assert code(publish(revocations(), status)) == "revocation_unavailable", status
    assert code(publish(revocations(), missing=10)) == "revocation_unavailable"


def test_only_factory_certificates_may_be_allowed_to_expire(verify):
    later, setting = "2040-01-01T00:00:00Z", "android_allow_expired_factory_certificates"
    assert verify.real("sony", at=later)["code"] == "expired"
    assert verify.real("sony", at=later, **{setting: False})["code"] == "expired"
    assert verify.real("sony", at=later, **{setting: True})["accepted"]
    assert verify.real("sony", at="2010-01-01T00:00:00Z", **{setting: True})["code"] == "expired"
    assert verify.real("pixel9pro", at=later, **{setting: True})["code"] == "expired"


def test_an_unlocked_bootloader_is_refused(verify):
    report = verify.real("pixel8a-tee-ec-rkp")
    assert (report["code"], report["facts"]["device_locked"]) == ("insecure_boot", False)
    assert verify.real("pixel8a-tee-ec-rkp", "--dev")["accepted"]


def test_another_android_app_is_refused(verify):
    package, other = "com.google.android.attestation", "00" * 32
    (signer,) = sample("pixel9a")["expected"]["app_signature_digests"]
    for app in [signer, bytes.fromhex(signer).hex(":").upper(), package, f"{package}:{signer}"]:
        assert verify.real("pixel9a", android_app_ids=[other, app])["accepted"], app
    for app in [other, package[:-1], f"{package}:{other}", f"org.example:{signer}"]:
        assert verify.real("pixel9a", android_app_ids=[app])["code"] == "wrong_app", app
    assert verify.real("pixel9a", "--app-id", other, android_app_ids=[signer])["code"] == "wrong_app"


def test_another_ios_app_is_refused(verify):
    app = sample("iphone11")["expected"]["app_id"]
    assert verify.real("iphone11", ios_app_ids=[APP, app])["accepted"]
    assert verify.real("iphone11", ios_app_ids=[APP])["code"] == "wrong_app"
    assert verify.real("iphone11", "--app-id", APP, ios_app_ids=[app])["code"] == "wrong_app"


def test_an_assertion_needs_the_key_the_app_the_challenge_and_a_counter_that_rose(verify):
    key = new_key()

    def report(signed, last, *options):
        options += ("--assertion", verify.file("assertion", signed), "--counter", last)
        return verify.report("ios", forged_ios(key), "--dev", "--app-id", APP, *options)

    assert report(assertion(key, 6), 5)["facts"]["counter"] == 6
    for counter, last in [(5, 5), (4, 5), (0, 0), (0, 2**32 - 1)]:
        assert report(assertion(key, counter), last)["code"] == "counter"
    assert report(assertion(new_key(), 6), 5)["code"] == "bad_signature"
    assert report(assertion(key, 6), 5, "--assertion-challenge", "00")["code"] == "bad_signature"
    assert report(assertion(key, 6, APP + "2"), 5)["code"] == "wrong_app"
    assert verify.code("ios", forged_ios(key, counter=1), "--dev") == "counter"


def test_relaxed_attestation_needs_dev_and_claims_no_proof(verify):
    chain = pem(forged_android())
    result = verify.run("android", chain, **RELAXED)
    assert (result.returncode, result.stdout) == (1, "")
    assert "config.yml:5:" in result.stderr and "--dev" in result.stderr
    assert verify.code("android", chain, "--dev", android_app_ids=[]) == "untrusted_root"
    report = verify.report("android", chain, "--dev", **RELAXED)
    assert report["accepted"] and "proves" not in report and "relaxed" in report["warnings"][0]


def test_relaxed_attestation_waives_no_signature_and_no_challenge(verify):
    def forge(kind, **flaw):
        return pem(forged_android(**flaw)) if kind == "android" else forged_ios(new_key(), **flaw)

    for kind in ["android", "ios"]:
        assert verify.code(kind, forge(kind), "--dev") == "accepted"
        assert verify.code(kind, forge(kind), "--dev", challenge=b"other") == "wrong_challenge"
        assert verify.code(kind, forge(kind, leaf_signer=new_key()), "--dev") == "bad_signature"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("android_app_id: []", "android_app_ids"),
        ("android_app_ids: [abcd]", "no Android app id"),
        ("android_allow_expired_factory_certificates: maybe", "neither true nor false"),
        ("android_revocation_list: [a, b]", "a single value"),
        ("ios_app_ids: []", "given twice"),
        ("tpm_roots: [absent.pem]", "absent.pem"),
        ("tpm_crls: [faulty.yml]", "BEGIN X509 CRL"),
        ("<<: {}", "merge keys"),
        ("tpm_roots: a: b", "YAML"),
    ],
)
def test_a_fault_in_the_configuration_is_named_with_its_file_and_line(verify, line, words):
    config = verify.file("faulty.yml", f"{HEADING}        ios_app_ids: [{APP}]\n        {line}\n".encode())
    result = verify.run("android", pem(forged_android()), "--config", config)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"{config}:6: " in result.stderr and words in result.stderr


@pytest.mark.parametrize("text", ["", "selfservice:\n  method:\n    deviceauthn: {}\n"])
def test_a_configuration_without_the_block_is_not_taken_for_the_defaults(verify, text):
    result = verify.run("android", pem(forged_android()), "--json", "--config", verify.file("c.yml", text.encode()))
    assert (result.returncode, result.stdout) == (1, "")
    assert json.loads(result.stderr)["error"] == "io.keystored.Command.InvalidSetup"
