"""`devicebind-server verify`, on real phones' evidence and on evidence forged with Python's cryptography."""

import base64
import http.server
import json
import os
import threading

import pytest
from cryptography import x509

from support.forged import (
    APP,
    CHALLENGE,
    SERIAL,
    assertion,
    forged_android,
    forged_ios,
    new_key,
    pem,
)
from support.programs import CHECKOUT, DEADLINE, program, run

SAMPLES = CHECKOUT.parent / "shared/data/public"
RELAXED = {"insecure_allow_relaxed_attestation": True}
HEADING = "selfservice:\n  methods:\n    deviceauthn:\n      config:\n"


def sample(name):
    """A real device's entry in the manifest."""
    if not SAMPLES.is_dir():
        pytest.skip("the public samples are absent")
    manifest = json.loads((SAMPLES / "MANIFEST.json").read_text())
    (entry,) = [entry for entry in manifest["android"] + manifest["appattest"] if name in entry["file"]]
    return entry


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
        elif "--dev" not in options:
            listed = {"android_app_ids": entry["expected"].get("app_signature_digests", [])}
            settings = listed | {"android_revocation_list": self.file("none.json", revocations()).name} | settings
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
    assert report["warnings"] == []


def test_no_phone_is_accepted_without_its_app_and_no_android_without_a_list(verify):
    assert verify.real("pixel9pro", android_app_ids=None)["code"] == verify.real("iphone11")["code"] == "wrong_app"
    assert verify.real("pixel9pro", android_revocation_list=None)["code"] == "revocation_unavailable"


def test_an_option_that_would_check_nothing_is_refused(verify):
    for kind, option in ("android", "--secrets-file"), ("ios", "--counter"), ("ios", "--assertion-challenge"):
        result = verify.run(kind, b"", option, "00")
        assert result.returncode == 2 and f"{option} goes only with" in result.stderr


def test_the_files_of_a_setting_have_a_limit_together(verify):
    verify.file("root.pem", pem(forged_android()[-1:]).ljust(16 << 20))
    assert "64 MiB" in verify.run("tpm", b"", tpm_roots=["root.pem"] * 5).stderr


def test_the_verdict_leads_the_text_report(verify):
    chain = pem(forged_android())
    refused, accepted = verify.run("android", chain), verify.run("android", chain, "--dev")
    assert (refused.returncode, refused.stdout.split()[0]) == (3, "Refused")
    assert "untrusted_root" in refused.stdout and "insecure_allow_relaxed_attestation" in refused.stdout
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
    assert setting in verify.real("sony", at=later)["reason"]
    assert setting not in verify.real("pixel9pro", at=later)["reason"]
    assert verify.real("sony", at=later, **{setting: False})["code"] == "expired"
    assert verify.real("sony", at=later, **{setting: True})["accepted"]
    assert verify.real("sony", at="2010-01-01T00:00:00Z", **{setting: True})["code"] == "expired"
    assert verify.real("pixel9pro", at=later, **{setting: True})["code"] == "expired"


def test_repeating_the_root_does_not_make_a_chain_a_factory_one(verify):
    entry = sample("pixel9pro")
    chain = x509.load_pem_x509_certificates((SAMPLES / entry["file"]).read_bytes())
    result = verify.code(
        "android",
        pem([*chain, chain[-1]]),
        "--at",
        "2040-01-01T00:00:00Z",
        challenge=bytes.fromhex(entry["expected"]["challenge_hex"]),
        android_allow_expired_factory_certificates=True,
    )
    assert result == "malformed"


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
        ("android_app_ids: [~]", "an empty item"),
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


def test_settings_in_a_second_document_are_not_dropped_in_silence(verify):
    config = verify.file("two.yml", f"{HEADING}---\n{HEADING}        ios_app_ids: [{APP}]\n".encode())
    result = verify.run("android", pem(forged_android()), "--config", config)
    assert (result.returncode, "a second document" in result.stderr) == (1, True)
