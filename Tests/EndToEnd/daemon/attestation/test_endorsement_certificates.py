"""Which of a trusted maker's certificates count as an endorsement key's."""

import pytest
from cryptography import x509

from support.endorsed import CHALLENGE, DER, SCOPE, Authority, endorsement_key, maker


def usage(*allowed):
    names = ["digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement"]
    return x509.KeyUsage(*(name in allowed for name in names), False, False, False, False)


def purpose(identifier):
    return x509.ExtendedKeyUsage([x509.ObjectIdentifier(identifier)])


DECRYPTS, SIGNS = usage("key_encipherment"), usage("digital_signature")
ENDORSES, SERVES_TLS = purpose("2.23.133.8.1"), purpose("1.3.6.1.5.5.7.3.1")
IN_GOOGLE_CLOUD = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.3.6.1.4.1.11129.2.1.21"), b"\x30\x00")
MACHINE = x509.Name.from_rfc4514_string("CN=1,O=Google Compute Engine")


@pytest.fixture
def chip(new_endorsed):
    """A client, and its TPM's endorsement key."""
    daemon = new_endorsed()
    public = endorsement_key(daemon.tpm, "rsa")
    return daemon.start().client, public


def endorsement(chip, extensions, issuer=None):
    client, public = chip
    leaf = (issuer or maker().issuer).issue(MACHINE, public, [(each, False) for each in extensions])
    return client.endorsement(SCOPE) | {"endorsementCertificates": [leaf.public_bytes(DER)]}


def test_one_without_a_tpms_name_must_say_in_another_way_what_it_is(chip, server):
    client = chip[0]
    client.create("key")
    for extensions in [DECRYPTS, IN_GOOGLE_CLOUD], [DECRYPTS, ENDORSES]:
        client.certify(server.certify(endorsement(chip, extensions)))
        report = server.report(client.attest_tpm("key", CHALLENGE, SCOPE))
        assert report["accepted"] and "tpm_manufacturer" not in report["facts"]
    for extensions, cause in [
        ([DECRYPTS], "names no TPM"),
        ([IN_GOOGLE_CLOUD], "names no TPM"),
        ([SIGNS, IN_GOOGLE_CLOUD], "no decryption"),
        ([DECRYPTS, IN_GOOGLE_CLOUD, SERVES_TLS], "other purposes"),
        ([DECRYPTS, ENDORSES, x509.BasicConstraints(True, None)], "a CA's"),
    ]:
        code, reason = server.refusal_to_certify(endorsement(chip, extensions))
        assert code == "unsuitable_key" and cause in reason
    assert server.refusal_to_certify(endorsement(chip, [DECRYPTS, IN_GOOGLE_CLOUD], Authority()))[0] == "untrusted_root"


def test_one_may_spell_its_issuer_otherwise_than_the_issuer_does(chip, server):
    server.trust(root := Authority())
    root.name = x509.Name.from_rfc4514_string("CN=TEST TPM ROOT")
    chip[0].certify(server.certify(endorsement(chip, [DECRYPTS, ENDORSES], root)))
