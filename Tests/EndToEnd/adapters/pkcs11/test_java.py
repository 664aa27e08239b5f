"""Java's keytool replaces a key's certificates in several calls. A change that fails leaves the old ones."""

import datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from support.client import decode
from support.cryptoki import CK, fails, loaded, template
from support.judges import public_key
from support.programs import program, run
from support.recipes import run_recipe
from support.registered import MODULE

pytestmark = pytest.mark.no_sanitizer


class Holder:
    """A key with a certificate from `issuer`, or from itself. `chain` is in DER."""

    def __init__(self, name, issuer=None, key=None):
        self.label, self.key = name, key or ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        signer, now = issuer or self, datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            signer.name, self.name, self.key.public_key(), x509.random_serial_number(), now, now + datetime.timedelta(1)
        )
        self.chain = [builder.sign(signer.key, hashes.SHA256()).public_bytes(Encoding.DER)]
        self.chain += issuer.chain if issuer else []

    def kept_by(self, daemon):
        self.client, self.alias = daemon.client, f"pkcs11/{self.label}"
        secret = self.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
        self.client.call("ImportKey", alias=self.alias, privateKey=secret)
        self.client.call("SetCertificates", alias=self.alias, certificates=self.chain)
        return self

    def renewed_by(self, issuer):
        return Holder(self.label, issuer, self.key).chain

    @property
    def stored(self):
        return [decode(text) for text in self.client.get(self.alias).get("certificates") or []]


@pytest.fixture
def keytool(file_daemon, tmp_path):
    """Runs the manual's recipe, with another command in place of its own if one is given."""

    def run_with(chain=(), command=None):
        pems = [x509.load_der_x509_certificate(der).public_bytes(Encoding.PEM) for der in chain]
        (tmp_path / "chain.pem").write_bytes(b"".join(pems))
        replacing = {"/usr/lib/*/pkcs11/libkeystored-pkcs11.so": str(program(MODULE))}
        replacing |= {"-importcert -noprompt -alias client -file chain.pem": command} if command else {}
        return run_recipe("pkcs11.md", "keytool", replacing, env=file_daemon.environment, cwd=tmp_path, check=False)

    return run_with


def test_a_renewal_stores_the_whole_chain(keytool, file_daemon):
    root = Holder("root")
    issuer, shared = Holder("issuer", root), Holder("shared", Holder("other root"))
    client, bystander = Holder("client", issuer).kept_by(file_daemon), Holder("bystander", shared).kept_by(file_daemon)
    # The same issuer; its name with a new key; one that Java sees on the token, and so does not send.
    for signer in [issuer, Holder("issuer", root), shared]:
        chain = client.renewed_by(signer)
        assert keytool(chain).returncode == 0
        assert client.stored == chain and bystander.stored == bystander.chain


def test_an_authority_in_the_token_keeps_its_certificate(keytool, file_daemon):
    root = Holder("root").kept_by(file_daemon)
    client = Holder("client", root).kept_by(file_daemon)
    chain = client.renewed_by(Holder("other root"))
    assert keytool(chain).returncode == 0
    assert client.stored == chain and root.stored == root.chain


def test_a_refused_change_leaves_the_old_chain(keytool, file_daemon):
    client, deep = Holder("client", Holder("root")).kept_by(file_daemon), None
    for level in range(8):
        deep = Holder(f"level {level}", deep)
    assert b"CKR_DEVICE_MEMORY" in keytool(client.renewed_by(deep)).stdout
    assert client.stored == client.chain
    file_daemon.client.create("pkcs11/taken")
    assert b"CKR_ATTRIBUTE_VALUE_INVALID" in keytool(command="-changealias -alias client -destalias taken").stdout
    assert client.stored == client.chain


def test_a_new_alias_renames_the_key(keytool, file_daemon):
    client = Holder("client", Holder("root")).kept_by(file_daemon)
    assert keytool(command="-changealias -alias client -destalias other").returncode == 0
    client.alias = "pkcs11/other"
    assert (file_daemon.client.aliases(), client.stored) == ([client.alias], client.chain)


def test_a_renewal_keeps_a_chosen_id(keytool, file_daemon):
    client = Holder("client", root := Holder("root")).kept_by(file_daemon)
    file_daemon.client.set_attributes(client.alias, {"pkcs11.id": "01"})
    assert keytool(client.renewed_by(root)).returncode == 0
    assert file_daemon.client.get(client.alias)["attributes"] == {"pkcs11.id": "01"}


@pytest.mark.parametrize("kind", ["EC -groupname secp256r1", "RSA -keysize 2048"])
def test_a_new_key_gets_its_alias_or_is_not_left_behind(keytool, file_daemon, tmp_path, kind):
    def generate(alias):
        replacing = {"/usr/lib/*/pkcs11/libkeystored-pkcs11.so": program(MODULE), "EC -groupname secp256r1": kind}
        options = {"env": file_daemon.environment, "cwd": tmp_path, "check": False}
        return run_recipe("pkcs11.md", "keytool-genkeypair", replacing | {"-alias work": f"-alias {alias}"}, **options)

    # Java does not see a key that has no certificate.
    taken = file_daemon.client.create("pkcs11/taken")
    assert b"CKR_ATTRIBUTE_VALUE_INVALID" in generate("taken").stdout and file_daemon.client.keys() == [taken]
    assert generate("work").returncode == 0 and file_daemon.client.aliases() == ["pkcs11/taken", "pkcs11/work"]
    request = x509.load_pem_x509_csr(keytool(command="-certreq -alias work").stdout)
    assert request.is_signature_valid and request.public_key() == public_key(file_daemon.client.get("pkcs11/work"))


def test_only_java_misses_an_ed25519_key(keytool, file_daemon):
    root = Holder("root")
    Holder("client", root).kept_by(file_daemon)
    Holder("edwards", root, ed25519.Ed25519PrivateKey.generate()).kept_by(file_daemon)
    listing = keytool(command="-list").stdout
    assert b"client, PrivateKeyEntry" in listing and b"edwards" not in listing
    with loaded(file_daemon) as module:
        assert len(module.session().find(TOKEN=True, CLASS=CK.O_PRIVATE_KEY)) == 2


def test_a_renewal_that_would_destroy_another_keys_issuer_changes_nothing(keytool, file_daemon):
    root = Holder("root")
    respelled = Holder("ROOT", key=root.key)
    respelled.chain = root.chain
    client, bystander = Holder("client", root).kept_by(file_daemon), Holder("bystander", respelled).kept_by(file_daemon)
    assert b"CKR_ACTION_PROHIBITED" in keytool(client.renewed_by(root)).stdout
    assert client.stored == client.chain and bystander.stored == bystander.chain


def test_only_a_failed_replacement_brings_a_destroyed_chain_back(file_daemon):
    client = Holder("client", Holder("root")).kept_by(file_daemon)
    stranger = Holder("stranger").chain[0]
    with loaded(file_daemon) as module:
        session = module.session()
        session.call("DestroyObject", *session.find(CLASS=CK.O_CERTIFICATE, LABEL="client"))
        for label, expected in [("stranger", []), ("client", client.chain)]:
            with fails("ATTRIBUTE_VALUE_INVALID"):
                session.make("CreateObject", *template(CLASS=CK.O_CERTIFICATE, TOKEN=True, LABEL=label, VALUE=stranger))
            assert client.stored == expected


def test_tools_delete_a_certificate_on_purpose(file_daemon):
    module, root = program(MODULE), Holder("root")
    for label, command in [
        ("a", ["pkcs11-tool", "--module", module, "--delete-object", "--type", "cert", "--label", "a"]),
        ("b", ["p11tool", "--provider", module, "--batch", "--delete", "pkcs11:object=b;type=cert"]),
    ]:
        holder = Holder(label, root).kept_by(file_daemon)
        run(*command, env=file_daemon.environment)
        assert holder.stored == []
