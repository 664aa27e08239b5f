"""Linux devices: a keystored on swtpm enrols by TPM evidence, with attestation strict."""

import pytest
from cryptography import x509

from support.client import decode
from support.endorsed import Authority, maker
from support.flows import Account, change, code_of, is_refused, level_of, log_in, step_up, token_of
from support.gates import PASSCODE
from support.laptops import Laptop, ask_to_certify, strict, trust


@pytest.fixture
def new_setting(new_server, new_endorsed):
    """A server, an account, and a keystore whose attestation key the server has certified for that account."""

    def make(database=None):
        server = trust(new_server(strict(), dev=False, database=database), maker().root, maker().issuer).start()
        alice, daemon = Account(server), new_endorsed().start()
        daemon.client.certify(ask_to_certify(server, daemon, alice.token).expect(200))
        return server, alice, daemon

    return make


def test_a_tpm_key_works_until_its_chip_is_revoked(new_setting, database):
    server, alice, daemon = new_setting(database)
    laptop = alice.enrol(Laptop(daemon, server.url))
    assert not {"device_type", "relaxed_attestation_expires_at"} & alice.keys()[laptop.id].keys()
    assert level_of(server.restart(), token_of(log_in(server, laptop.login))) == "aal2"

    certificate = x509.load_der_x509_certificate(
        decode(daemon.client.endorsement(server.url)["endorsementCertificates"][0])
    )
    (server.folder / "crl.pem").write_bytes(maker().issuer.revocation_list(certificate.serial_number + 1))
    log_in(server.reload(strict(tpm_crls=["crl.pem"])), laptop.login).expect(200)
    (server.folder / "crl.pem").write_bytes(maker().issuer.revocation_list(certificate.serial_number))
    assert is_refused(log_in(server.reload(), laptop.login))
    assert code_of(change(server, alice.elevate(), Laptop(daemon, server.url, alias="2").registration)) == "revoked"
    assert ask_to_certify(server, daemon, alice.token).error == (400, "attestation_refused")


def test_a_maker_that_is_taken_out_vouches_for_nothing_until_it_is_back(new_setting):
    server, alice, daemon = new_setting()
    laptop = alice.enrol(Laptop(daemon, server.url))
    token = token_of(log_in(server, laptop.login))
    trust(server, Authority()).reload()
    assert is_refused(log_in(server, laptop.login)) and is_refused(step_up(server, alice.token, laptop.login))
    assert (level_of(server, token), server.call("POST", "/device/check-in", laptop.check_in("n")).status) == (
        None,
        403,
    )
    assert code_of(change(server, alice.token, laptop.rotation)) == "untrusted_key"
    second = Laptop(daemon, server.url, alias="2")
    assert code_of(change(server, alice.elevate(), second.registration)) == "untrusted_root"
    for authority in maker().root, maker().issuer:
        log_in(trust(server, authority).reload(), laptop.login).expect(200)


def test_certifying_needs_a_session_and_a_trusted_maker(new_setting):
    server, alice, daemon = new_setting()
    assert ask_to_certify(server, daemon, None).error == (401, "session_inactive")
    trust(server, Authority()).reload()
    assert ask_to_certify(server, daemon, alice.token).error == (400, "attestation_refused")
    assert server.cause == "untrusted_root" and "machine" not in server.attempts()[-1]


def test_evidence_serves_one_identity_at_one_origin(new_setting):
    server, alice, daemon = new_setting()
    laptop, bob = Laptop(daemon, server.url), Account(server, "bob@example.org")
    assert code_of(change(server, bob.token, laptop.registration)) == "wrong_identity"
    laptop.scope = "https://other.example.org"
    daemon.client.certify(
        ask_to_certify(server, daemon, alice.token, laptop.scope).expect(200) | {"scope": laptop.scope}
    )
    assert code_of(change(server, alice.token, laptop.registration)) == "wrong_scope"
    assert alice.keys() == bob.keys() == {}


def test_a_platform_key_must_ask_for_its_user_and_is_a_first_factor_only_by_opt_in(new_setting):
    server, alice, daemon = new_setting()
    ungated = Laptop(daemon, server.url, "none", "ungated")
    assert code_of(change(server, alice.token, ungated.registration, user_verification="platform")) == "unsuitable_key"
    daemon.client.set_passcode(PASSCODE)
    either = {"authentication": {"methods": ["passcode", "presence"]}}
    by_click = Laptop(daemon, server.url, "platform", "by click", either)
    assert code_of(change(server, alice.token, by_click.registration)) == "unsuitable_key"
    by_click.prompter.close()
    laptop = alice.enrol(Laptop(daemon, server.url, "platform"))
    assert is_refused(log_in(server, laptop.login))
    step_up(server, alice.token, laptop.login).expect(200)
    log_in(server.reload(strict(linux_platform_first_factor=True)), laptop.login).expect(200)
