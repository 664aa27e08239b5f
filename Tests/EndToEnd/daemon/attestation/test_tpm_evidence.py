"""TPM evidence from endorsement to verdict, judged by our server and by two WebAuthn libraries."""

import hashlib
import json

import cbor2
import pytest
import webauthn
from cryptography import x509
from fido2.attestation import InvalidSignature, TpmAttestation, verify_x509_chain
from fido2.webauthn import AttestationObject
from webauthn.helpers import structs
from webauthn.helpers.exceptions import InvalidRegistrationResponse

from support.client import ATTESTATION, decode, refused
from support.endorsed import (
    CERTIFICATE_INDEX,
    CHALLENGE,
    CLIENT_DATA,
    DER,
    ENDORSEMENT_KEYS,
    PEM,
    SCOPE,
    endorsement_key,
    maker,
    read_index,
    write_index,
)
from support.gates import BY_PASSCODE, PASSCODE, PIN, WHEN_UNLOCKED, WRONG, create_with_pin
from support.judges import assert_signs


def judge_by_webauthn(evidence, key, client_data=CLIENT_DATA, is_user_present=False):
    root = x509.load_der_x509_certificate(cbor2.loads(evidence)["attStmt"]["x5c"][-1])
    key_id = hashlib.sha256(decode(key["publicKey"])).digest()
    return webauthn.verify_registration_response(
        credential=structs.RegistrationCredential(
            id=webauthn.helpers.bytes_to_base64url(key_id),
            raw_id=key_id,
            response=structs.AuthenticatorAttestationResponse(client_data, evidence),
        ),
        expected_challenge=b"nonce",
        expected_rp_id=SCOPE,
        expected_origin=SCOPE,
        require_user_presence=is_user_present,
        pem_root_certs_bytes_by_fmt={structs.AttestationFormat.TPM: [root.public_bytes(PEM)]},
    )


def assert_accepted(server, evidence, key, is_user_present=False):
    """All three verifiers accept the evidence, and it is about this key and its policy."""
    report = server.report(evidence)
    assert report["accepted"], report
    assert report["client_key_id"] == key["id"] == hashlib.sha256(decode(key["publicKey"])).hexdigest()
    assert json.loads(report["facts"]["claimed_policy"]) == key["policy"]

    parsed = AttestationObject(evidence)
    data = parsed.auth_data
    verify_x509_chain(TpmAttestation().verify(parsed.att_stmt, data, CHALLENGE).trust_path)
    assert data.credential_data.public_key[-2] + data.credential_data.public_key[-3] == decode(key["publicKey"])[-64:]
    assert (data.is_user_present(), data.is_user_verified()) == (is_user_present, False)
    claims = data.extensions["keystored"]
    assert claims["owner"] == key["owner"]
    assert (json.loads(claims["policy"]), json.loads(claims["enforcedBy"])) == (key["policy"], key["enforcedBy"])

    verified = judge_by_webauthn(evidence, key, is_user_present=is_user_present)
    assert (verified.fmt, verified.credential_id.hex()) == ("tpm", key["id"])


def attest(daemon, **options):
    return daemon.client.attest_tpm("key", CHALLENGE, SCOPE, **options)


@pytest.mark.parametrize("kind", ENDORSEMENT_KEYS)
def test_the_commands_lead_from_endorsement_to_accepted_evidence(new_endorsed, server, kind):
    daemon = new_endorsed(kind)
    stored = read_index(daemon.tpm, CERTIFICATE_INDEX[kind])
    key = daemon.start().client.create("key")
    endorsement = json.loads(daemon.ctl("endorsement", "--scope", SCOPE).stdout)
    [certificate] = map(decode, endorsement["endorsementCertificates"])
    assert stored.startswith(certificate)
    assert (
        x509.load_der_x509_certificate(certificate).public_key().key_size
        == {"rsa": 2048, "p256": 256, "p384": 384}[kind]
    )

    daemon.ctl("certify", input=json.dumps(server.certify(endorsement)).encode())
    daemon.ctl("attest", "key", "--challenge", CHALLENGE.hex(), "--scope", SCOPE, "-o", daemon.folder / "key.cbor")
    assert_accepted(server, (daemon.folder / "key.cbor").read_bytes(), key)


def test_the_outside_verifiers_refuse_another_challenge(enrolled):
    key = enrolled.client.create("key")
    evidence = attest(enrolled)
    parsed = AttestationObject(evidence)
    with pytest.raises(InvalidSignature):
        TpmAttestation().verify(parsed.att_stmt, parsed.auth_data, bytes(32))
    with pytest.raises(InvalidRegistrationResponse, match="(?i)extra ?data"):
        judge_by_webauthn(evidence, key, client_data=CLIENT_DATA + b" ")


def test_a_pin_key_needs_its_pin_and_wrong_ones_count(enrolled, server):
    key = create_with_pin(enrolled.client)
    with refused("PinRequired"):
        attest(enrolled)
    with refused("WrongPin", attemptsLeft=2):
        attest(enrolled, pin=WRONG)
    assert_accepted(server, attest(enrolled, pin=PIN), key)
    assert enrolled.client.get("key")["pinAttemptsLeft"] == 3
    assert enrolled.tpm.variable("TPM2_PT_LOCKOUT_COUNTER") == 0


def test_a_key_that_asks_is_attested_only_on_approval_and_says_the_user_was_present(enrolled, server):
    enrolled.client.set_passcode(PASSCODE)
    key = enrolled.client.create("key", policy=BY_PASSCODE)
    with refused("AuthenticationRequired"):
        attest(enrolled)
    prompter, caller = enrolled.connect().watch_prompts(), enrolled.connect()

    def ask(passcode):
        caller.send(f"{ATTESTATION}.AttestTPM", alias="key", challenge=CHALLENGE, scope=SCOPE, reason="Enrol")
        prompt = prompter.next_prompt()
        assert (prompt["alias"], prompt["operation"], prompt["reason"]) == ("key", "attest", "Enrol")
        enrolled.client.answer(prompt, passcode)
        return decode(caller.receive()["attestationObject"])

    assert_accepted(server, ask(PASSCODE), key, is_user_present=True)
    with refused("AuthenticationFailed", reason="refused"):
        ask(None)


def test_a_when_unlocked_key_is_not_attested_while_locked(enrolled, server):
    enrolled.client.set_passcode(PASSCODE)
    key = enrolled.client.create("key", policy=WHEN_UNLOCKED)
    assert_accepted(server, attest(enrolled), key)
    enrolled.client.lock()
    with refused("DeviceLocked"):
        attest(enrolled)
    enrolled.client.unlock(PASSCODE)
    assert_accepted(server, attest(enrolled), key)


def test_a_pcr_key_is_attested_only_in_its_platform_state(enrolled, server):
    enrolled.tpm.measure()
    key = enrolled.client.create("key", policy={"pcrs": [7]})
    assert_accepted(server, attest(enrolled), key)
    enrolled.tpm.tool("pcrextend", f"7:sha256={'ab' * 32}")
    with refused("PlatformStateChanged"):
        attest(enrolled)
    enrolled.tpm.reboot()
    enrolled.tpm.measure()
    assert_accepted(server, attest(enrolled), key)


def test_attesting_spends_no_use(enrolled, server):
    key = enrolled.client.create("key", policy={"maxUses": 1})
    for _ in range(2):
        assert_accepted(server, attest(enrolled), key)
    assert enrolled.client.get("key")["usesLeft"] == 1
    assert_signs(enrolled.client, key)
    with refused("KeyUsedUp"):
        attest(enrolled)


@pytest.mark.parametrize("kind", ENDORSEMENT_KEYS)
def test_a_reboot_and_a_restart_may_come_between_any_two_steps(new_endorsed, server, kind):
    daemon = new_endorsed(kind).start()
    key, endorsement = daemon.client.create("key"), daemon.client.endorsement(SCOPE)
    for interrupt in [daemon.tpm.reboot, daemon.restart]:
        answer = server.certify(endorsement)
        interrupt()
        daemon.client.certify(answer)
        interrupt()
        assert_accepted(server, attest(daemon), key)
        assert daemon.client.endorsement(SCOPE) == endorsement
    assert daemon.tpm.variable("TPM2_PT_LOCKOUT_COUNTER") == 0


@pytest.mark.parametrize("kind", ENDORSEMENT_KEYS)
def test_nothing_is_left_in_the_chip_and_its_lockout_counter_stays_put(new_endorsed, server, kind):
    daemon = new_endorsed(kind)
    tpm = daemon.tpm
    kinds = ["transient", "loaded-session", "saved-session", "persistent", "nv-index"]
    before = {each: tpm.handles(each) for each in kinds}
    client = daemon.start().client
    answer = server.certify(client.endorsement(SCOPE))
    # More rounds than the chip has slots, with refusals among them.
    for number in range(5):
        key = client.create(f"key-{number}")
        with refused("CredentialRejected"):
            client.certify(answer | {"credentialBlob": bytes(len(decode(answer["credentialBlob"])))})
        client.certify(answer)
        assert server.verdict(client.attest_tpm(key["alias"], CHALLENGE, SCOPE)) == "accepted"
        assert_signs(client, key)
    assert len(tpm.handles("loaded-session") + tpm.handles("saved-session")) == 1
    assert daemon.stop() == 0
    assert {each: tpm.handles(each) for each in kinds} == before
    assert tpm.variable("TPM2_PT_LOCKOUT_COUNTER") == 0


def test_an_issuer_that_the_chip_holds_completes_the_chain(new_endorsed, server):
    daemon = new_endorsed()
    server.trust(maker().root)
    assert server.refusal_to_certify(daemon.start().client.endorsement(SCOPE))[0] == "untrusted_root"
    assert daemon.stop() == 0
    write_index(daemon.tpm, "0x1c00100", maker().issuer.certificate.public_bytes(DER))
    server.enrol(daemon.start().client)
    key = daemon.client.create("key")
    assert_accepted(server, attest(daemon), key)


def test_a_chip_without_certificates_says_so_and_takes_one_from_a_file(new_daemon, server):
    daemon = new_daemon("tpm")
    certificate = maker().issuer.endorse(endorsement_key(daemon.tpm, "rsa"))
    key = daemon.start().client.create("key")
    result = daemon.ctl("endorsement", "--scope", SCOPE, check=False, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "no certificate" in result.stderr
    assert "--certificate" in result.stderr
    assert server.refusal_to_certify(daemon.client.endorsement(SCOPE))[0] == "untrusted_root"

    pem = x509.load_der_x509_certificate(certificate).public_bytes(PEM)
    for content in [certificate, pem, b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n")]:
        (daemon.folder / "ek").write_bytes(content)
        endorsement = json.loads(
            daemon.ctl("endorsement", "--scope", SCOPE, "--certificate", daemon.folder / "ek").stdout
        )
        daemon.client.certify(server.certify(endorsement))
    assert_accepted(server, attest(daemon), key)
