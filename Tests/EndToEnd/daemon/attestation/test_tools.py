"""The server against a device that runs tpm2-tools instead of keystored, and so can offer any key."""

import hashlib
import struct

import cbor2
import pytest
from asn1crypto import parser
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from fido2.cose import ES256

from support.client import decode
from support.endorsed import CERTIFICATE_INDEX, CHALLENGE, ENDORSEMENT_KEYS, PEM, SCOPE, endorsement_key, read_index
from support.judges import subject_public_key_info

BOUND = "fixedtpm|fixedparent|sensitivedataorigin"
SIGNS = "userwithauth|noda|sign"
ATTESTATION_KEY, KEY = 0x81000100, 0x81000101
# swtpm_setup keeps the endorsement keys that it makes here.
ENDORSEMENT_KEY = {"rsa": "0x81010001", "p384": "0x81010016", "p256": "ek.ctx"}


def sized(data):
    return len(data).to_bytes(2) + data


def split_sized(data):
    end = 2 + int.from_bytes(data[:2])
    return data[2:end], data[end:]


def split_der(data):
    end = parser.peek(data)
    return data[:end], data[end:]


class Device:
    def __init__(self, daemon, kind="rsa", attributes=f"{BOUND}|restricted"):
        self.tpm, self.kind, self.chain = daemon.tpm, kind, None
        if kind == "p256":
            endorsement_key(self.tpm, "ecc")
        self.create(ATTESTATION_KEY, attributes, "ecc256:ecdsa-sha256:null")

    def create(self, handle, attributes, algorithm="ecc256"):
        self.tpm.make_storage_key()
        self._keep(handle, "create", "-G", algorithm, "-a", f"{attributes}|{SIGNS}")

    def import_key(self, handle):
        key = ec.generate_private_key(ec.SECP256R1())
        pem = key.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
        (self.tpm.folder / "key.pem").write_bytes(pem)
        self._keep(handle, "import", "-G", "ecc", "-i", "key.pem", "-a", SIGNS)

    def endorsement(self):
        return {
            "endorsementKey": self._public(ENDORSEMENT_KEY[self.kind])[2:],
            "endorsementCertificates": [split_der(read_index(self.tpm, CERTIFICATE_INDEX[self.kind]))[0]],
            "attestationKey": self._public(hex(ATTESTATION_KEY))[2:],
        }

    def enrol(self, server):
        answer, tpm = server.certify(self.endorsement()), self.tpm
        parts = [sized(decode(answer[field])) for field in ("credentialBlob", "encryptedSecret")]
        # The tools' file starts with a magic number and a version.
        (tpm.folder / "credential").write_bytes(struct.pack(">II", 0xBADCC0DE, 1) + b"".join(parts))
        with tpm.policy(("policysecret", "-c", "e")) as session:
            tpm.tool(
                *("activatecredential", "-c", hex(ATTESTATION_KEY), "-C", ENDORSEMENT_KEY[self.kind]),
                *("-P", "" if self.kind == "p384" else session, "-i", "credential", "-o", "secret"),
            )
        sealed = decode(answer["sealedCertificates"])
        self.chain = split_der(AESGCM((tpm.folder / "secret").read_bytes()).decrypt(sealed[:12], sealed[12:], None))
        return self

    def evidence(self, handle=KEY):
        public = serialization.load_pem_public_key(self._public(hex(handle), "-f", "pem"))
        key_id = hashlib.sha256(subject_public_key_info(public)).digest()
        credential = bytes(16) + sized(key_id) + cbor2.dumps(dict(ES256.from_cryptography_key(public)))
        data = hashlib.sha256(SCOPE.encode()).digest() + b"\x40" + bytes(4) + credential
        info, signature = self._certify(handle, hashlib.sha256(data + CHALLENGE).digest())
        statement = {"ver": "2.0", "alg": -7, "x5c": self.chain, "sig": signature, "certInfo": info}
        statement["pubArea"] = self._public(hex(handle))[2:]
        return cbor2.dumps({"fmt": "tpm", "attStmt": statement, "authData": data})

    def _certify(self, handle, extra_data):
        """TPM2_Certify as bytes, because tpm2_certify has no option for the extra data."""
        password, null_scheme = struct.pack(">IHBH", 0x40000009, 0, 0, 0), b"\x00\x10"
        body = struct.pack(">III", handle, ATTESTATION_KEY, 2 * len(password)) + 2 * password
        body += sized(extra_data) + null_scheme
        (self.tpm.folder / "command").write_bytes(struct.pack(">HII", 0x8002, 10 + len(body), 0x148) + body)
        self.tpm.tool("send", "-o", "response", "command")
        response = (self.tpm.folder / "response").read_bytes()
        assert response[6:10] == bytes(4), response.hex()
        info, rest = split_sized(response[14:])
        r, rest = split_sized(rest[4:])
        return info, encode_dss_signature(int.from_bytes(r), int.from_bytes(split_sized(rest)[0]))

    def _keep(self, handle, tool, *options):
        tpm = self.tpm
        tpm.tool(tool, "-C", "storage.ctx", "-u", "key.pub", "-r", "key.priv", *options)
        tpm.load((tpm.folder / "key.pub").read_bytes() + (tpm.folder / "key.priv").read_bytes())
        tpm.tool("evictcontrol", "-C", "o", "-c", "object.ctx", hex(handle))
        tpm.flush()

    def _public(self, key, *options):
        self.tpm.tool("readpublic", "-c", key, "-o", "public", *options)
        self.tpm.flush()
        return (self.tpm.folder / "public").read_bytes()


@pytest.mark.parametrize("kind", ENDORSEMENT_KEYS)
def test_the_tools_open_our_credential_and_their_evidence_is_accepted(new_endorsed, server, kind):
    device = Device(new_endorsed(kind), kind).enrol(server)
    device.create(KEY, BOUND)
    assert server.verdict(device.evidence()) == "accepted"


@pytest.mark.parametrize(
    ("attributes", "code", "cause"),
    [(BOUND, "unsuitable_key", "restricted"), ("sensitivedataorigin|restricted", "not_hardware", "fixedTPM")],
)
def test_an_unrestricted_or_movable_attestation_key_is_not_certified(new_endorsed, server, attributes, code, cause):
    found, reason = server.refusal_to_certify(Device(new_endorsed(), attributes=attributes).endorsement())
    assert found == code
    assert cause in reason


@pytest.mark.parametrize("origin", ["movable", "imported"])
def test_a_sound_statement_about_a_key_that_is_not_bound_to_the_chip_is_refused(new_endorsed, server, origin):
    device = Device(new_endorsed()).enrol(server)
    if origin == "imported":
        device.import_key(KEY)
    else:
        device.create(KEY, "sensitivedataorigin")
    report = server.report(device.evidence())
    assert (report["code"], report["facts"]["statement_signed"]) == ("not_hardware", True)


def test_an_attestation_key_cannot_offer_itself(new_endorsed, server):
    report = server.report(Device(new_endorsed()).enrol(server).evidence(ATTESTATION_KEY))
    assert (report["code"], report["facts"]["statement_signed"]) == ("unsuitable_key", True)
