"""A private TPM maker, the chips that it endorses, and a server that trusts it."""

import atexit
import datetime
import functools
import hashlib
import json
import shutil
import tempfile
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from .client import encode
from .programs import program, run

SCOPE, OTHER_SCOPE, IDENTITY = "https://login.example.org", "https://other.example.org", "alice"
# WebAuthn's libraries want the challenge to be the hash of client data like this.
CLIENT_DATA = json.dumps({"type": "webauthn.create", "challenge": "bm9uY2U", "origin": SCOPE}).encode()
CHALLENGE = hashlib.sha256(CLIENT_DATA).digest()

CERTIFICATE_INDEX = {"rsa": "0x1c00002", "p256": "0x1c0000a", "p384": "0x1c00016"}
ENDORSEMENT_KEYS = list(CERTIFICATE_INDEX)
PEM, DER = serialization.Encoding.PEM, serialization.Encoding.DER
_DAY = datetime.timedelta(days=1)
_REFUSED = 3


class Authority:
    """A root, or with a parent an intermediate. All roots have one name, so only their keys tell them apart."""

    lifetime = _DAY

    def __init__(self, parent=None, serial=None):
        self.key = rsa.generate_private_key(65537, 2048)
        self.name = x509.Name.from_rfc4514_string("CN=Test TPM issuer" if parent else "CN=Test TPM root")
        extensions = [
            (x509.BasicConstraints(ca=True, path_length=None), True),
            (x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()), False),
        ]
        self.certificate = (parent or self).issue(self.name, self.key.public_key(), extensions, serial)

    def issue(self, subject, public, extensions, serial=None):
        now = datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            self.name, subject, public, serial or x509.random_serial_number(), now - _DAY, now + self.lifetime
        )
        for value, critical in extensions:
            builder = builder.add_extension(value, critical)
        return builder.sign(self.key, hashes.SHA256())

    def endorse(self, public):
        """An endorsement certificate in DER."""
        tpm = x509.Name.from_rfc4514_string("2.23.133.2.3=id:00010000,2.23.133.2.2=test,2.23.133.2.1=id:49424D00")
        names = x509.SubjectAlternativeName([x509.DirectoryName(tpm)])
        return self.issue(x509.Name([]), public, [(names, True)]).public_bytes(DER)

    def revocation_list(self, *serials):
        now = datetime.datetime.now(datetime.UTC)
        revoked = [x509.RevokedCertificateBuilder(serial, now - _DAY).build() for serial in serials]
        builder = x509.CertificateRevocationListBuilder(self.name, now - _DAY, now + _DAY, [], revoked)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(PEM)


class Maker:
    """Has swtpm_setup make chips with RSA and P-384 endorsement certificates. Each serial number is made once."""

    def __init__(self):
        self._folder = folder = Path(tempfile.mkdtemp(prefix="keystored-maker-"))
        atexit.register(shutil.rmtree, folder)
        self.root = Authority()
        self.issuer = Authority(self.root)
        key = self.issuer.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (folder / "key.pem").write_bytes(key)
        (folder / "issuer.pem").write_bytes(self.issuer.certificate.public_bytes(PEM))
        (folder / "ca.options").touch()
        (folder / "ca.conf").write_text(
            f"statedir = {folder}\nsigningkey = {folder}/key.pem\n"
            f"issuercert = {folder}/issuer.pem\ncertserial = {folder}/serial\n"
        )
        (folder / "setup.conf").write_text(
            f"create_certs_tool = {shutil.which('swtpm_localca')}\ncreate_certs_tool_config = {folder}/ca.conf\n"
            f"create_certs_tool_options = {folder}/ca.options\n"
        )

    def fit(self, daemon, kind="rsa", serial=1):
        """Gives a stopped daemon a chip on which it will choose this kind of endorsement key."""
        state, tpm = self._folder / f"chip-{serial}", daemon.tpm
        if not state.exists():
            state.mkdir()
            run(
                "swtpm_setup",
                "--tpm2",
                "--tpmstate",
                state,
                "--config",
                self._folder / "setup.conf",
                "--create-ek-cert",
            )
        tpm.replace(state)
        if kind == "p384":
            tpm.tool("nvundefine", "-C", "p", CERTIFICATE_INDEX["rsa"])
        elif kind == "p256":
            # Real chips pad the index past the end of the certificate.
            write_index(tpm, CERTIFICATE_INDEX[kind], self.issuer.endorse(endorsement_key(tpm, "ecc")) + b"\xff" * 40)
        return daemon


@functools.cache
def maker():
    """The one maker of this test run."""
    return Maker()


def endorsement_key(tpm, algorithm):
    """The low range's `rsa` or `ecc` key as tpm2-tools derive it. Its context stays in `ek.ctx`."""
    tpm.tool("createek", "-G", algorithm, "-c", "ek.ctx", "-f", "pem", "-u", "ek.pem")
    tpm.flush()
    return serialization.load_pem_public_key((tpm.folder / "ek.pem").read_bytes())


def write_index(tpm, index, content):
    (tpm.folder / "content").write_bytes(content)
    attributes = "ppwrite|ppread|ownerread|authread|no_da|platformcreate"
    tpm.tool("nvdefine", index, "-C", "p", "-s", len(content), "-a", attributes)
    tpm.tool("nvwrite", index, "-C", "p", "-i", "content")
    tpm.flush()


def read_index(tpm, index):
    tpm.tool("nvread", index, "-o", "content")
    tpm.flush()
    return (tpm.folder / "content").read_bytes()


class Server:
    """devicebind-server with secrets of its own. It starts out trusting the maker."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.trust(maker().root, maker().issuer)

    def trust(self, *authorities, crl=None):
        (self.folder / "roots.pem").write_bytes(b"".join(each.certificate.public_bytes(PEM) for each in authorities))
        config = "selfservice:\n  methods:\n    deviceauthn:\n      config:\n        tpm_roots: [roots.pem]\n"
        if crl:
            (self.folder / "crl.pem").write_bytes(crl)
            config += "        tpm_crls: [crl.pem]\n"
        (self.folder / "server.yml").write_text(config)

    def certify(self, endorsement, scope=SCOPE):
        """The arguments of CertifyAttestationKey."""
        return json.loads(self._certify(endorsement, scope, check=True).stdout)

    def refusal_to_certify(self, endorsement):
        """The refusal's code and reason."""
        result = self._certify(endorsement, SCOPE, check=False)
        assert (result.returncode, result.stdout) == (_REFUSED, b""), result.stderr
        refusal = json.loads(result.stderr)["parameters"]
        return refusal["code"], refusal["reason"]

    def enrol(self, client, scope=SCOPE):
        client.certify(self.certify(client.endorsement(scope), scope))

    def report(self, evidence, challenge=CHALLENGE, scope=SCOPE, identity=IDENTITY):
        arguments = ["verify", "tpm", "-", "--challenge", challenge.hex(), "--scope", scope, "--identity", identity]
        result = self._run(arguments, evidence, check=False)
        assert result.returncode in (0, _REFUSED), result.stderr
        report = json.loads(result.stdout)
        assert report["accepted"] == (result.returncode == 0)
        return report

    def verdict(self, evidence, **expected):
        """`accepted`, or the refusal's code."""
        report = self.report(evidence, **expected)
        return "accepted" if report["accepted"] else report["code"]

    def _certify(self, endorsement, scope, check):
        text = json.dumps(endorsement, default=encode).encode()
        return self._run(["certify", "--identity", IDENTITY, "--scope", scope], text, check)

    def _run(self, arguments, given, check):
        files = ["--config", self.folder / "server.yml", "--secrets-file", self.folder / "secrets.json"]
        return run(program("devicebind-server"), *arguments, *files, "--json", input=given, check=check)
