"""What the daemon will not attest, and what a server will not certify or accept."""

import random

import pytest
from cryptography import x509

from support import cgroups
from support.client import ATTESTATION, decode, refused
from support.endorsed import CHALLENGE, ENDORSEMENT_KEYS, OTHER_SCOPE, SCOPE, Authority, Server, maker
from support.judges import assert_signs
from support.relay import Command, Response
from support.users import ALICE, BOB, needs_root


def evidence_of(client, scope=SCOPE):
    if "key" not in client.aliases():
        client.create("key")
    return client.attest_tpm("key", CHALLENGE, scope)


def assert_still_enrols(daemon, server):
    """Nothing was certified, and the chip and the daemon are none the worse."""
    with refused("AttestationKeyNotCertified"):
        evidence_of(daemon.client)
    assert_signs(daemon.client, daemon.client.get("key"))
    server.enrol(daemon.client)
    assert server.verdict(evidence_of(daemon.client)) == "accepted"
    assert daemon.tpm.variable("TPM2_PT_LOCKOUT_COUNTER") == 0


def assert_may_not_attest(client):
    answer = {"scope": SCOPE, "credentialBlob": b"x", "encryptedSecret": b"x", "sealedCertificates": b"x"}
    for call, *arguments in [
        (client.endorsement, SCOPE),
        (client.call, f"{ATTESTATION}.GetMachineId"),
        (client.certify, answer),
        (client.attest_tpm, "key", CHALLENGE, SCOPE),
        (client.attest_x509, "key", CHALLENGE),
    ]:
        with refused("PermissionDenied") as caught:
            call(*arguments)
        assert "AllowAttestation" in str(caught.value)


def test_evidence_serves_one_challenge_scope_identity_and_server(enrolled, server, workspace):
    evidence = evidence_of(enrolled.client)
    assert server.verdict(evidence) == "accepted"
    assert server.verdict(evidence, challenge=CHALLENGE[:-1]) == "wrong_challenge"
    assert server.verdict(evidence, challenge=bytes(32)) == "wrong_challenge"
    assert server.verdict(evidence, scope=OTHER_SCOPE) == "wrong_scope"
    assert server.verdict(evidence, identity="bob") == "wrong_identity"
    other = Server(workspace / "other")
    other.enrol(enrolled.client, OTHER_SCOPE)
    assert other.verdict(evidence) == "untrusted_root"


def test_changed_claims_are_refused(enrolled, server):
    enrolled.client.create("key", policy={"maxUses": 9})
    evidence = evidence_of(enrolled.client)
    assert server.verdict(evidence.replace(b'"maxUses":9', b'"maxUses":1')) == "wrong_challenge"


@pytest.mark.parametrize("kind", ENDORSEMENT_KEYS)
def test_a_certificate_for_another_chips_attestation_key_opens_on_neither_chip(new_endorsed, server, kind):
    daemons = [new_endorsed(kind, serial).start() for serial in (1, 2)]
    endorsed, stranger = (daemon.client.endorsement(SCOPE) for daemon in daemons)
    answer = server.certify(endorsed | {"attestationKey": stranger["attestationKey"]})
    for daemon in daemons:
        with refused("CredentialRejected"):
            daemon.client.certify(answer)
        assert_still_enrols(daemon, server)


@pytest.mark.parametrize("kind", ENDORSEMENT_KEYS)
def test_garbage_credentials_are_rejected(new_endorsed, server, kind):
    daemon, generator = new_endorsed(kind).start(), random.Random(1)
    answer = server.certify(daemon.client.endorsement(SCOPE))
    for field in ["credentialBlob", "encryptedSecret", "sealedCertificates"]:
        good = decode(answer[field])
        flipped = good[:-1] + bytes([good[-1] ^ 1])
        for bad in [b"", good[:-1], flipped, b"\xff" * len(good), *map(generator.randbytes, [1, len(good), 3000])]:
            with refused("CredentialRejected"):
                daemon.client.certify(answer | {field: bad})
    assert_still_enrols(daemon, server)


@pytest.mark.parametrize("kind", ENDORSEMENT_KEYS)
def test_a_failure_of_the_chip_is_not_blamed_on_the_credential(new_endorsed, server, kind):
    daemon = new_endorsed(kind).start()
    answer = server.certify(daemon.client.endorsement(SCOPE))
    daemon.relay.fail(Command.ACTIVATE_CREDENTIAL, Response.FAILURE, times=1)
    daemon.client.certify(answer)
    assert server.verdict(evidence_of(daemon.client)) == "accepted"
    daemon.relay.break_at(Command.ACTIVATE_CREDENTIAL)
    with refused("BackendUnavailable"):
        daemon.client.certify(answer)


def test_a_rejected_answer_leaves_the_earlier_certificate(enrolled, server):
    answer = server.certify(enrolled.client.endorsement(SCOPE))
    with refused("CredentialRejected"):
        enrolled.client.certify(answer | {"sealedCertificates": bytes(100)})
    assert server.verdict(evidence_of(enrolled.client)) == "accepted"


def test_a_maker_with_the_right_names_and_other_keys_is_unknown(enrolled, server):
    root = Authority()
    server.trust(root, Authority(root))
    assert server.refusal_to_certify(enrolled.client.endorsement(SCOPE))[0] == "untrusted_root"


def test_a_certificate_for_another_endorsement_key_is_refused(new_endorsed, server):
    mine, theirs = (new_endorsed(serial=serial).start().client.endorsement(SCOPE) for serial in (1, 2))
    code, reason = server.refusal_to_certify(mine | {"endorsementCertificates": theirs["endorsementCertificates"]})
    assert code == "unsuitable_key"
    assert "another key" in reason


@pytest.mark.parametrize("revoked", ["endorsement key", "issuer"])
def test_revocation_stops_certification_and_earlier_certificates(enrolled, server, revoked):
    endorsement, evidence = enrolled.client.endorsement(SCOPE), evidence_of(enrolled.client)
    root, issuer = maker().root, maker().issuer
    leaf = x509.load_der_x509_certificate(decode(endorsement["endorsementCertificates"][0]))
    signer, serial = (root, issuer.certificate.serial_number) if revoked == "issuer" else (issuer, leaf.serial_number)

    server.trust(root, issuer, crl=signer.revocation_list(serial + 1))
    server.enrol(enrolled.client)
    assert server.verdict(evidence) == "accepted"
    server.trust(root, issuer, crl=signer.revocation_list(serial + 1, serial))
    assert server.refusal_to_certify(endorsement)[0] == "revoked"
    assert server.verdict(evidence) == "revoked"


def test_software_and_symmetric_keys_get_no_tpm_evidence(enrolled):
    enrolled.client.create("software", securityLevel="software")
    enrolled.client.create("symmetric", "aes256")
    for alias in ["software", "symmetric"]:
        with refused("Unsupported") as caught:
            enrolled.client.attest_tpm(alias, CHALLENGE, SCOPE)
        assert alias in caught.value.parameters["what"]


def test_a_store_without_a_tpm_gives_no_tpm_evidence(file_daemon):
    with refused("Unsupported"):
        file_daemon.client.endorsement(SCOPE)
    with refused("Unsupported"):
        evidence_of(file_daemon.client)


def test_each_scope_has_its_own_attestation_key_and_needs_its_own_certificate(enrolled, server):
    client = enrolled.client
    with refused("AttestationKeyNotCertified", scope=OTHER_SCOPE):
        evidence_of(client, OTHER_SCOPE)
    endorsement = client.endorsement(SCOPE)
    assert client.endorsement(OTHER_SCOPE)["attestationKey"] != endorsement["attestationKey"]
    with refused("CredentialRejected"):
        client.certify(server.certify(endorsement, OTHER_SCOPE))
    with refused("AttestationKeyNotCertified", scope=OTHER_SCOPE):
        evidence_of(client, OTHER_SCOPE)


def test_the_65th_scope_is_refused_and_the_others_go_on(enrolled, server):
    for number in range(63):
        enrolled.client.endorsement(f"https://{number}.example.org")
    with refused("LimitExceeded", limit=64):
        enrolled.client.endorsement(OTHER_SCOPE)
    server.enrol(enrolled.client)
    assert server.verdict(evidence_of(enrolled.client)) == "accepted"
    assert len(enrolled.client.attest_x509("key", CHALLENGE)) == 2


def test_policy_can_forbid_attestation(enrolled):
    key = enrolled.client.create("key")
    client = enrolled.set_policy("[Keystore]\nAllowAttestation=no\n").restart().client
    assert_may_not_attest(client)
    assert_signs(client, key)


@needs_root
def test_apps_and_units_attest_only_where_policy_allows(machine):
    machine.start(cgroups.WEB_POLICY + "[App chat]\nAppId=org.example.Chat\nAllowAttestation=yes\n")
    mail, chat = (machine.connect(cgroup, sandboxed=True) for cgroup in (cgroups.MAIL, cgroups.CHAT))
    for client in [mail, machine.connect(cgroups.WEB, uid=0)]:
        client.create("key")
        assert_may_not_attest(client)
    chat.create("key")
    assert len(chat.attest_x509("key", CHALLENGE)) == 2


@needs_root
def test_purge_removes_one_owners_attestation_keys(new_endorsed, server):
    daemon = new_endorsed().start()
    alice, bob = daemon.connect(ALICE), daemon.connect(BOB)
    endorsement = alice.endorsement(SCOPE)
    answer = server.certify(endorsement)
    alice.certify(answer)
    server.enrol(bob)
    with refused("CredentialRejected"):
        bob.certify(answer)
    assert server.verdict(evidence_of(alice)) == "accepted"
    root = alice.attest_x509("key", CHALLENGE)[-1]

    daemon.client.call("Purge", owner=f"uid:{ALICE}")
    with refused("AttestationKeyNotCertified"):
        evidence_of(alice)
    assert alice.endorsement(SCOPE)["attestationKey"] != endorsement["attestationKey"]
    with refused("CredentialRejected"):
        alice.certify(answer)
    assert alice.attest_x509("key", CHALLENGE)[-1] != root
    assert server.verdict(evidence_of(bob)) == "accepted"
