"""keystorectl csr and certificate, with a CA that openssl runs."""

import base64
import ipaddress
import itertools
import json

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.cgroups import WEB, WEB_POLICY
from support.client import decode
from support.judges import subject_public_key_info
from support.programs import run
from support.users import BOB, needs_root

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "group:P-256", "-noenc"]


class Authority:
    """A root, and an intermediate that issues."""

    def __init__(self, folder):
        self.folder = folder
        self.root = self.make("root")
        self.issuer = self.make("issuer", "-CA", "root.pem", "-CAkey", "root.key")

    def openssl(self, *words, given=b""):
        return run("openssl", *words, input=given, cwd=self.folder).stdout

    def make(self, name, *options):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        self.openssl("req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", *files, *options)
        return (self.folder / f"{name}.pem").read_bytes()

    def issue(self, request, *options):
        """openssl checks the request's signature first."""
        signer = ["-CA", "issuer.pem", "-CAkey", "issuer.key"]
        return self.openssl("x509", "-req", *signer, "-copy_extensions", "copy", *options, given=request)

    def verify(self, leaf, host):
        self.openssl("verify", "-CAfile", "root.pem", "-untrusted", "issuer.pem", "-verify_hostname", host, given=leaf)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def keyed(file_daemon):
    file_daemon.client.create("k")
    return file_daemon


def der(pem):
    return x509.load_pem_x509_certificate(pem).public_bytes(serialization.Encoding.DER)


def request_of(daemon, *options):
    request = x509.load_pem_x509_csr(daemon.ctl("csr", "k", *options).stdout)
    assert request.is_signature_valid
    return request


def stored(client, alias="k"):
    return [decode(item) for item in client.get(alias).get("certificates") or []]


@pytest.mark.parametrize("algorithm", ["p256", "p384", "rsa2048", "rsa3072", "ed25519"])
def test_every_algorithm_gets_a_certificate(daemon, authority, algorithm):
    key = daemon.client.create("k", algorithm)
    choices = [[]] + [["--hash", "sha512"]] * (algorithm != "ed25519")
    choices += [["--padding", "pss"], ["--padding", "pss", "--hash", "sha384"]] * algorithm.startswith("rsa")
    for options in choices:
        text = daemon.ctl("csr", "k", "--subject", "/CN=web", "--dns", "web.example.org", *options).stdout
        request = x509.load_pem_x509_csr(text)
        assert request.is_signature_valid
        assert subject_public_key_info(request.public_key()) == decode(key["publicKey"])
        usual = {"p384": "sha384", "ed25519": None}.get(algorithm, "sha256")
        assert getattr(request.signature_hash_algorithm, "name", None) == (
            options[-1] if "--hash" in options else usual
        )
        assert (request.signature_algorithm_oid == x509.SignatureAlgorithmOID.RSASSA_PSS) == ("pss" in options)
        leaf = authority.issue(text)
    authority.verify(leaf, "web.example.org")
    daemon.ctl("certificate", "set", "k", "-", input=authority.issuer + leaf)
    assert daemon.ctl("certificate", "export", "k").stdout == leaf + authority.issuer


def test_a_subject_with_slashes_is_encoded_as_openssl_does(keyed, authority):
    for subject in [
        "/C=DE/ST=Köln/L=東京/O=Acme, Inc./OU=a\\/b\\+c\\\\d/CN=web=1/emailAddress=ada@example.org",
        "/DC=org/DC=example/UID=ada+CN=Ada/serialNumber=12/title=Dr/GN=A/SN=L/street=S/postalCode=1/",
        '/commonName=say "hi"/OU=\\41',
    ]:
        theirs = authority.openssl("req", "-new", "-utf8", "-key", "root.key", "-subj", subject)
        expected = x509.load_pem_x509_csr(theirs).subject.public_bytes()
        assert request_of(keyed, "--subject", subject).subject.public_bytes() == expected


def test_a_subject_with_commas_is_read_as_rfc_4514_says(keyed):
    for subject, clean in [
        ("CN=a,O=b,C=DE", None),
        ("CN=\\#1,O=a#b", None),
        ("CN=K\\C3\\B6ln\\, 東京,OU=a/b+UID=c,O=\\ x\\ ", None),
        (' cn = a , o = "Acme, Inc." ', "CN=a,O=Acme\\, Inc."),
    ]:
        expected = x509.Name.from_rfc4514_string(clean or subject).public_bytes()
        assert request_of(keyed, "--subject", subject).subject.public_bytes() == expected


@pytest.mark.parametrize("subject", ["/CN=a", "/"])
def test_alternative_names_are_asked_for(keyed, subject):
    options = ["--dns", "A.example, *.b.example,a.example", "--ip", "192.0.2.1,2001:db8::1", "--email", "a+b@c.example"]
    (extension,) = request_of(keyed, "--subject", subject, *options).extensions
    assert extension.critical == (subject == "/")
    addresses = [x509.IPAddress(ipaddress.ip_address(text)) for text in ["192.0.2.1", "2001:db8::1"]]
    hosts = [x509.DNSName("a.example"), x509.DNSName("*.b.example")]
    assert list(extension.value) == [*hosts, *addresses, x509.RFC822Name("a+b@c.example")]


def test_a_faulty_request_spends_no_use(file_daemon):
    file_daemon.ctl("create", "k", "--max-uses", "1")
    for words, cause in [
        (["web"], "TYPE=value"),
        (["/"], "names nobody"),
        (["/XX=a"], "not a known part"),
        (["/CN="], "0 characters"),
        (["/CN=" + "a" * 65], "1 to 64"),
        (["/C=Germany"], "Give it 2"),
        (["/CN=a\\"], "backslash"),
        (["CN=a\\00b"], "cannot hold"),
        (["CN=\\ff"], "cannot hold"),
        (['CN="a'], "not closed"),
        (["CN=#0c0161"], "encoded bytes"),
        (["CN=a/O=b"], "mixes"),
        (["/CN=a, O=b"], "mixes"),
        (["/CN=a", "--dns", "bücher.example"], "xn--"),
        (["/CN=a", "--dns", "192.0.2.1"], "--ip"),
        (["/CN=a", "--dns", "a.example,"], "--dns"),
        (["/CN=a", "--ip", "192.0.2"], "--ip"),
        (["/CN=a", "--email", "ada"], "--email"),
    ]:
        result = file_daemon.ctl("csr", "k", "--subject", *words, check=False)
        assert (result.returncode, result.stdout) == (2, b""), words
        assert cause in result.stderr.decode()
    request_of(file_daemon, "--subject", "/CN=a")
    assert file_daemon.ctl("csr", "k", "--subject", "/CN=a", check=False).returncode == 3


def test_only_a_signing_pair_makes_a_request(file_daemon):
    file_daemon.ctl("create", "mac", "--algorithm", "hmacSha256")
    file_daemon.ctl("create", "box", "--purpose", "seal")
    assert b"symmetric" in file_daemon.ctl("csr", "mac", "--subject", "/CN=a", check=False).stderr
    assert file_daemon.ctl("csr", "box", "--subject", "/CN=a", check=False).returncode == 3


def test_a_chain_is_put_in_order_from_any_file(keyed, authority):
    chain = [authority.issue(keyed.ctl("csr", "k", "--subject", "/CN=a").stdout), authority.issuer, authority.root]
    text = b"".join(chain)
    (authority.folder / "all.pem").write_bytes(b"".join(reversed(chain)))
    bundle = authority.openssl("crl2pkcs7", "-nocrl", "-certfile", "all.pem")
    bare = authority.openssl("pkcs7", "-outform", "der", given=bundle)
    for content in [
        *(b"".join(order) for order in itertools.permutations(chain)),
        b"".join(map(der, reversed(chain))),
        b"\xef\xbb\xbf" + text.replace(b"\n", b" \r\n"),
        text.replace(b"-----\n-----", b"----------"),
        text + (authority.folder / "root.key").read_bytes() + text,
        b"".join(authority.openssl("x509", "-addtrust", "serverAuth", given=each) for each in chain),
        bundle,
        bundle.replace(b"PKCS7", b"CERTIFICATE"),
        bare,
        b"\x30\x80" + bare[4:] + bytes(2),
        base64.encodebytes(bare),
    ]:
        keyed.ctl("certificate", "set", "k", "-", input=content)
        assert stored(keyed.client) == list(map(der, chain))
        keyed.ctl("certificate", "remove", "k")
        assert stored(keyed.client) == []
    assert keyed.ctl("certificate", "remove", "k").stdout.startswith(b"Nothing was removed")


def test_every_path_of_a_cross_signed_bundle_is_kept(keyed, authority):
    def signed_by_old(name):
        signer = ["-CA", "old.pem", "-CAkey", "old.key"]
        return authority.openssl("req", "-x509", "-key", f"{name}.key", "-subj", f"/CN={name}", *signer)

    leaf, old = authority.issue(keyed.ctl("csr", "k", "--subject", "/CN=a").stdout), authority.make("old")
    issuer, root = authority.issuer, authority.root
    crossed_root, crossed_issuer = signed_by_old("root"), signed_by_old("issuer")
    for given, kept in [
        ([leaf, issuer, root, crossed_root, old], [leaf, issuer, crossed_root, old, root]),
        ([old, crossed_root, root, issuer, leaf], [leaf, issuer, crossed_root, old, root]),
        ([leaf, issuer, crossed_issuer, root, old], [leaf, issuer, root, crossed_issuer, old]),
    ]:
        keyed.ctl("certificate", "set", "k", "-", input=b"".join(given))
        assert stored(keyed.client) == list(map(der, kept))


@pytest.mark.parametrize("form", [["-param_enc", "explicit"], ["-conv_form", "compressed"]])
def test_a_certificate_may_spell_its_key_as_the_imported_file_did(keyed, authority, form):
    authority.make("own")
    key = authority.openssl("ec", "-in", "own.key", *form)
    leaf = authority.openssl("req", "-x509", "-key", "/dev/stdin", "-subj", "/CN=a", "-outform", "der", given=key)
    keyed.ctl("import", "pkcs11/own", "-", input=key)
    assert keyed.ctl("certificate", "set", "k", "-", input=leaf, check=False).returncode == 1
    keyed.ctl("certificate", "set", "pkcs11/own", "-", input=leaf)
    assert stored(keyed.client, "pkcs11/own") == [leaf]


def test_a_wrong_file_leaves_the_certificates_as_they_were(keyed, authority):
    request = keyed.ctl("csr", "k", "--subject", "/CN=a").stdout
    leaf = authority.issue(request)
    keyed.ctl("certificate", "set", "k", "-", input=der(leaf))
    for content, cause in [
        (b"", "holds no certificate"),
        (request, "holds a request"),
        (authority.issuer, "no certificate in standard input is for the key 'k'"),
        (leaf + authority.issue(request), "2 certificates for the key"),
        (leaf + authority.root, "add the certificate of 'CN=issuer'"),
        (leaf + authority.issuer[:-60], "item 2"),
        (der(leaf) + der(authority.issuer)[:-60], "item 2"),
    ]:
        result = keyed.ctl("certificate", "set", "k", "-", input=content, check=False)
        assert result.returncode == 1 and cause in result.stderr.decode()
        assert stored(keyed.client) == [der(leaf)]


def test_certificates_are_described(keyed, authority):
    assert keyed.ctl("certificate", "show", "k", check=False).returncode == 4
    request = keyed.ctl("csr", "k", "--subject", "/O=A, B/CN=a\u202eb", "--dns", "a.example", "--ip", "::1").stdout
    leaf = authority.issue(request, "-set_serial", "0xabcd")
    assert keyed.ctl("certificate", "set", "k", "-", input=leaf).stderr == b""
    shown = keyed.ctl("certificate", "show", "k").stdout.decode()
    end = x509.load_pem_x509_certificate(leaf).not_valid_after_utc.strftime("%Y-%m-%dT%H:%M:%SZ")
    assert {"a.example", "::1", "CN=issuer", "abcd", end} <= set(shown.split())
    for text in [shown, keyed.ctl("show", "k").stdout.decode()]:
        assert "b,O=A\\, B" in text and "\u202e" not in text
    (item,) = json.loads(keyed.ctl("certificate", "show", "k", "--json").stdout)["certificates"]
    assert decode(item) == der(leaf)


@needs_root
@pytest.mark.parametrize("origin", ["create", "import"])
def test_root_gets_a_certificate_for_a_services_key(machine, authority, origin):
    def as_root(*words, **options):
        return machine.daemon.ctl(*words, "--owner", "unit:web.service", preexec_fn=machine.enter, **options).stdout

    service = machine.start(WEB_POLICY).connect(WEB, uid=BOB)
    if origin == "create":
        service.create("tls")
    else:
        as_root("import", "tls", "-", input=authority.openssl("ecparam", "-genkey", "-name", "prime256v1"))
    leaf = authority.issue(as_root("csr", "tls", "--subject", "/CN=web", "--dns", "web.example.org"))
    authority.verify(leaf, "web.example.org")
    as_root("certificate", "set", "tls", "-", input=leaf + authority.issuer)
    assert stored(service, "tls") == [der(leaf), der(authority.issuer)]
    certified = x509.load_pem_x509_certificate(leaf).public_key()
    certified.verify(service.sign("tls", b"m"), b"m", ec.ECDSA(hashes.SHA256()))
    assert machine.daemon.ctl("show", "tls", preexec_fn=machine.enter, check=False).returncode == 4
    as_root("certificate", "remove", "tls")
    assert stored(service, "tls") == []
