"""The recipes of docs/pkcs11.md for token tools, NSS and ssh, run with Debian's own programs."""

import contextlib
import os
import re

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, pkcs12

from support.authority import Authority
from support.client import decode
from support.judges import public_key, subject_public_key_info, verify
from support.programs import program, run
from support.registered import MODULE, Registered
from support.sshd import SSHServer
from support.users import needs_root

pytestmark = [needs_root, pytest.mark.no_sanitizer]


@pytest.fixture
def tools(workspace, daemon):
    return Registered(workspace / "tools", daemon)


@pytest.fixture
def file_tools(workspace, file_daemon):
    return Registered(workspace / "tools", file_daemon)


def pkcs11_tool(tools, *arguments, **options):
    return tools.run("pkcs11-tool", "--module", tools.path, *arguments, **options)


def test_it_exports_only_its_entry_points_and_needs_no_swift_runtime():
    names = run("nm", "-Dj", "--defined-only", program(MODULE), text=True).stdout.split()
    assert len(names) == 68 and all(name.startswith("C_") for name in names)
    assert not re.search(rb"\bgetenv|environ|spawn", run("nm", "-Dju", program(MODULE)).stdout)
    dynamic = run("readelf", "--dynamic", program(MODULE), text=True).stdout
    needed = set(re.findall(r"NEEDED.*\[(?!ld-linux)(.*)\.so", dynamic))
    assert {"libcrypto", "libc"} <= needed <= {"libcrypto", "libc", "libm", "libstdc++", "libgcc_s"}
    assert "NODELETE" in dynamic and "BIND_NOW" in dynamic and not re.search("RPATH|RUNPATH|TEXTREL", dynamic)


def test_p11_kit_finds_the_token_and_the_module_prints_nothing(file_tools):
    file_tools.daemon.variables |= {"SWIFT_BACKTRACE": "enable=yes", "SWIFT_DEBUG_HELP": "YES"}
    listing = file_tools.run("p11-kit", "list-modules")
    assert "token: keystored" in listing.stdout and "token-initialized" in listing.stdout
    assert "login-required" not in listing.stdout and "swift" not in listing.stdout.lower()
    assert listing.stderr == ""


@pytest.mark.parametrize("kind", ["p256", "rsa2048"])
def test_pkcs11_tool_generates_lists_and_signs(tools, client, kind):
    client.create("pkcs11/another")
    message = os.urandom(5000)
    (tools.home / "message").write_bytes(message)
    as_rsa = {"EC:prime256v1": "rsa:2048", "ECDSA-SHA256": "SHA256-RSA-PKCS"}
    output = tools.recipe("pkcs11-tool", as_rsa if kind == "rsa2048" else None).stdout
    key = client.get("pkcs11/work")
    assert key["algorithm"] == kind and key["id"] in output and "another" in output
    verify(key, message, (tools.home / "signature").read_bytes())

    report = pkcs11_tool(tools, "--test", "--login", "--pin", "0000", check=False)
    # Its test of an RSA key asks for the signature of a SHA-1 digest.
    verdict = "C_Sign() returned CKR_DATA_INVALID" if kind == "rsa2048" else "No errors"
    for line in ["seems to be OK", "all 4 digest functions seem to work", "SHA256: OK", verdict]:
        assert line in report.stdout + report.stderr

    pkcs11_tool(tools, "--delete-object", "--type", "privkey", "--label", "work")
    assert client.aliases() == ["pkcs11/another"]


@pytest.mark.parametrize("kind", ["EC:prime256v1", "rsa:2048"])
def test_pkcs11_tool_generates_with_its_usual_options(file_tools, kind):
    for label, options in enumerate(["--usage-sign", "--login --pin 0000 --id 01", "--usage-sign --usage-decrypt"]):
        made = pkcs11_tool(file_tools, "--keypairgen", "--key-type", kind, "--label", str(label), *options.split())
        key = file_tools.daemon.client.get(f"pkcs11/{label}")
        assert key["purpose"] == "sign"
        assert re.findall(r"ID: +(.*)", made.stdout) == ["01" if "--id" in options else key["id"]] * 2
        assert re.findall(r"Usage: +(.*)", made.stdout) == ["sign", "verify"]
    refused = pkcs11_tool(file_tools, "--keypairgen", "--key-type", kind, "--extractable", check=False)
    assert "CKR_TEMPLATE_INCONSISTENT" in refused.stderr and len(file_tools.daemon.client.aliases()) == 3


@pytest.mark.parametrize("kind", ["-k ec -q nistp256", "-k rsa"])
def test_certutil_makes_keys_and_requests_with_its_usual_options(file_tools, kind):
    first = file_tools.daemon.client.create("pkcs11/first")
    file_tools.recipe("browser")
    command = ["certutil", "-d", "sql:.local/share/pki/nssdb", "-h", "keystored", "-z", "/proc/uptime", *kind.split()]
    file_tools.run(*command, "-G")
    file_tools.run(*command, "-R", "-s", "CN=work", "-o", "request")
    request = x509.load_der_x509_csr((file_tools.home / "request").read_bytes())
    keys = [decode(key["publicKey"]) for key in file_tools.daemon.client.keys() if key != first]
    assert len(keys) == 2 and request.is_signature_valid and subject_public_key_info(request.public_key()) in keys


def test_pkcs11_tool_agrees(tools, client):
    pkcs11_tool(tools, "--keypairgen", "--key-type", "EC:prime256v1", "--usage-derive", "--label", "dh")
    key, peer = client.get("pkcs11/dh"), ec.generate_private_key(ec.SECP256R1())
    (tools.home / "peer").write_bytes(subject_public_key_info(peer.public_key()))
    pkcs11_tool(tools, "--derive", "-m", "ECDH1-DERIVE", "--id", key["id"], "-i", "peer", "-o", "secret")
    assert (tools.home / "secret").read_bytes() == peer.exchange(ec.ECDH(), public_key(key))


@pytest.mark.parametrize("kind", ["ecdsa", "rsa --bits 2048", "ed25519"])
def test_p11tool_generates_lists_and_signs(tools, client, kind):
    options = "--hash sha512" if kind == "ed25519" else ""
    result = tools.recipe("p11tool", {"ecdsa": kind, "--test-sign": f"--test-sign {options}"})
    assert client.aliases() == ["pkcs11/work"]
    assert "object=work;type=private" in result.stdout and "object=work;type=public" in result.stdout
    assert "Verifying against public key in the token... ok" in result.stderr


@pytest.mark.parametrize("kind", ["ec", "rsa"])
def test_nss_lists_generates_signs_and_stores_the_certificate(tools, client, kind):
    first = client.create("pkcs11/first")
    assert first["id"][:40] in tools.recipe("browser").stdout
    listing = tools.recipe("certutil", {"ec -q nistp256": "rsa -g 2048"} if kind == "rsa" else None).stdout
    [key] = [key for key in client.keys() if key != first]
    assert re.fullmatch("pkcs11/key-[0-9a-f]{16}", key["alias"])
    certificate = x509.load_der_x509_certificate(decode(key["certificates"][0]))
    verify(key, certificate.tbs_certificate_bytes, certificate.signature)
    # u: NSS has paired the certificate with its private key.
    assert re.search(rf"keystored:{key['alias'].removeprefix('pkcs11/')}\s+u,u,u", listing)


@pytest.mark.parametrize("kind", ["p256", "rsa2048"])
def test_ssh_logs_in(tools, workspace, kind):
    with contextlib.closing(SSHServer(workspace / "sshd")) as server:
        line = tools.recipe("ssh-key", {"p256": kind}).stdout
        assert "Permission denied" in tools.recipe("ssh", {"ssh -I": f"{server.ssh} -I"}, check=False).stderr
        server.authorize(line)
        assert tools.recipe("ssh", {"ssh -I": f"{server.ssh} -I"}).stdout == f"{server.user}\n"


def test_nss_imports_a_key_with_its_chain_and_changes_no_name_later(file_tools):
    client, authority, private = file_tools.daemon.client, Authority(), ec.generate_private_key(ec.SECP256R1())
    certificate = authority.issue(private.public_key(), "alice")
    bundle = pkcs12.serialize_key_and_certificates(
        b"work", private, certificate, [authority.certificate], BestAvailableEncryption(b"x")
    )
    (file_tools.home / "work.p12").write_bytes(bundle)
    (file_tools.home / "work.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
    file_tools.recipe("browser", check=False)
    token = ["-d", "sql:.local/share/pki/nssdb", "-h", "keystored"]
    file_tools.run("pk12util", *token, "-i", "work.p12", "-W", "x")
    [key] = client.keys()
    assert (key["alias"], decode(key["certificates"][0])) == ("pkcs11/work", certificate.public_bytes(Encoding.DER))

    client.set_attributes("pkcs11/work", {"pkcs11.id": "01"})
    for _ in range(2):
        file_tools.run("certutil", *token, "-A", "-n", "another name", "-t", ",,", "-i", "work.pem")
    assert [(each["alias"], each["attributes"]) for each in client.keys()] == [("pkcs11/work", {"pkcs11.id": "01"})]
