"""How `devicebind` recognises its server."""

import hashlib
import http.server
import ipaddress
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.client import encode
from support.devicebind import FAILED, PIN, UNREACHABLE, USAGE
from support.endorsed import PEM, Authority
from support.judges import subject_public_key_info
from support.programs import DEADLINE
from support.relying_party import EMAIL, PASSWORD


class Credentials:
    """A key with a certificate for 127.0.0.1, in the files that the server reads."""

    def __init__(self, folder):
        self.authority = Authority()
        self.ca_file, self.certificate, self.key = (folder / name for name in ["ca.pem", "tls.pem", "tls.key"])
        self.ca_file.write_bytes(self.authority.certificate.public_bytes(PEM))
        self.renew()

    def renew(self):
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.authority.key.public_key())
        subject = x509.Name.from_rfc4514_string("CN=login")
        issued = self.authority.issue(subject, key.public_key(), [(names, False), (issuer, False)])
        self.certificate.write_bytes(issued.public_bytes(PEM))
        self.key.touch(mode=0o600)
        self.key.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        self.pin = "sha256//" + encode(hashlib.sha256(subject_public_key_info(key.public_key())).digest())


@pytest.fixture
def tls(workspace):
    return Credentials(workspace)


@pytest.fixture
def secure(new_site, tls):
    files = {"serve.public.tls.cert.path": tls.certificate, "serve.public.tls.key.path": tls.key}
    site = new_site(others=files, is_direct=True)
    site.server.authority = tls.ca_file
    assert site.url.startswith("https://127.0.0.1:")
    return site


def signing_in(device, url, *options):
    return device.attempt("--server", url, *options, "signin", EMAIL, password=PASSWORD)


def test_a_ca_and_a_key_are_pinned_and_remembered(new_device, secure, tls):
    device = new_device(secure).sign_in("--ca-file", tls.ca_file, "--pinned-key", tls.pin)
    device.enroll()
    device.assert_logs_in()

    tls.renew()
    secure.server.restart()
    assert "pinned" in device.fails(FAILED, "Untrusted", "login", pin=PIN).words
    device.call("--pinned-key", tls.pin, "whoami")
    device.assert_logs_in()
    device.fails(FAILED, "Untrusted", "--ca-file", "", "whoami")
    device.call("--pinned-key", "", "whoami")
    assert "pinnedKey" not in device.state["server"]


def test_a_pin_is_remembered_from_a_command_that_the_server_refuses(new_device, file_daemon, secure, tls):
    device = new_device(secure, file_daemon).sign_in("--ca-file", tls.ca_file)
    assert device.attempt("--pinned-key", tls.pin, "signin", EMAIL, password="mistyped").name == "WrongPassword"
    tls.renew()
    secure.server.restart()
    assert "pinned" in device.fails(FAILED, "Untrusted", "whoami").words


def test_an_untrusted_server_gets_no_request(new_device, file_daemon, secure, tls, workspace):
    device, stranger = new_device(secure, file_daemon), workspace / "stranger.pem"
    stranger.write_bytes(Authority().certificate.public_bytes(PEM))
    for url, *options in [
        [secure.url],
        [secure.url, "--pinned-key", tls.pin],
        [secure.url, "--ca-file", stranger],
        [secure.url, "--ca-file", workspace / "missing.pem"],
        [secure.url, "--ca-file", tls.ca_file, "--pinned-key", "sha256//" + encode(bytes(32))],
        [secure.url.replace("127.0.0.1", "localhost"), "--ca-file", tls.ca_file],
    ]:
        assert signing_in(device, url, *options).name == "Untrusted", options
    assert "/self-service/" not in secure.server.log
    assert (device.stored_files(), device.roles) == ({}, [])
    device.sign_in("--ca-file", tls.ca_file)
    secure.server.wait_for_log("/self-service/")


def test_plain_http_is_for_loopback_alone_and_takes_no_pin(new_device, file_daemon, site, tls):
    """Linux takes 0.0.0.0 for this machine, so a client that failed to refuse would reach the proxy."""
    device, port = new_device(site, file_daemon), site.url.rpartition(":")[2]
    assert "plain HTTP" in signing_in(device, f"http://0.0.0.0:{port}").words
    for url, *options in [
        [f"http://localhost:80@0.0.0.0:{port}"],
        [f"127.0.0.1:{port}"],
        [site.url, "--pinned-key", tls.pin],
        [site.url, "--ca-file", tls.ca_file],
    ]:
        assert signing_in(device, url, *options).status == USAGE, url
    assert (site.proxy.requests, device.stored_files(), device.roles) == ([], {}, [])


def test_a_server_that_is_down_is_named_and_the_session_is_kept(new_site, new_device, file_daemon):
    site = new_site(is_direct=True)
    device = new_device(site, file_daemon).sign_in()
    assert site.server.stop() == 0
    assert site.url in device.fails(UNREACHABLE, "Unreachable", "logout").words
    site.server.start()
    assert device.level == "aal1"


def test_a_proxy_is_named_when_it_fails_and_never_used_for_loopback(new_device, file_daemon, secure, tls):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(403)

    # Linux takes 0.0.0.0 for this machine, so a client that passed the proxy by would reach the test's server.
    device, elsewhere = new_device(secure, file_daemon), secure.url.replace("127.0.0.1", "0.0.0.0")
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as proxy, ThreadPoolExecutor(1) as pool:
        proxy.timeout, device.environment["https_proxy"] = DEADLINE, f"http://127.0.0.1:{proxy.server_port}"
        pool.submit(proxy.handle_request)
        failure = signing_in(device, elsewhere)
        assert failure.name == "Unreachable" and "the proxy answered with the status 403" in failure.words
    assert "https_proxy names a proxy" in signing_in(device, elsewhere).words
    device.sign_in("--ca-file", tls.ca_file)
