"""TLS, proxies, and the limits on what a caller can make the server spend."""

import contextlib
import http.client
import json
import re
import socket
import ssl

import pytest

from support.flows import Account, Flow, at_once, by_password, log_in, whoami
from support.phones import Android
from support.programs import DEADLINE, run, wait_until
from support.relying_party import configuration, connect

LOGIN, BODY_LIMIT = "/self-service/login/api", 192 * 1024
TLS = {f"serve.{name}.tls.{part}.path": f"{part}.pem" for name in ("public", "admin") for part in ("cert", "key")}


def make_certificate(folder):
    options = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    )
    run("openssl", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1", cwd=folder)
    return folder / "cert.pem"


def limited(**limits):
    return {f"serve.public.limits.{name}": value for name, value in limits.items()}


def statuses(server, *addresses):
    return [server.call("GET", LOGIN, headers={"X-Forwarded-For": each}).status for each in addresses]


def test_both_listeners_speak_tls_and_no_old_version(new_server):
    server = new_server(configuration(TLS))
    server.authority = make_certificate(server.folder)
    server.start()
    assert server.url.startswith("https://") and server.admin_url.startswith("https://")
    log_in(server, Account(server).enrol(Android()).login).expect(200)
    assert Flow(server, "login").json["ui"]["action"].startswith(server.url)

    def handshake(version):
        options = ["-connect", server.listen[0], version, "-cipher", "ALL:@SECLEVEL=0"]
        return run("openssl", "s_client", *options, check=False).returncode == 0

    assert [handshake(each) for each in ("-tls1", "-tls1_1", "-tls1_2", "-tls1_3")] == [False, False, True, True]
    with pytest.raises((OSError, http.client.HTTPException)):
        server.call("GET", LOGIN, url=server.url.replace("https", "http"))


def test_a_renewed_certificate_is_served_after_a_restart(new_server):
    server = new_server(configuration(TLS))
    make_certificate(server.folder)
    server.start()
    server.authority = make_certificate(server.folder)
    with pytest.raises(ssl.SSLCertVerificationError):
        server.call("GET", LOGIN)
    server.restart().call("GET", LOGIN).expect(200)


def test_a_key_that_does_not_fit_the_certificate_stops_the_start(new_server):
    server = new_server(configuration(TLS))
    assert "cert.pem" in server.refusal_to_start()
    certificate = make_certificate(server.folder).read_bytes()
    make_certificate(server.folder).write_bytes(certificate)
    assert "certificate" in server.refusal_to_start()


def test_urls_come_from_the_configuration_and_never_from_a_request(new_server):
    server = new_server(configuration({"serve.public.base_url": "https://login.example.org/auth/"})).start()
    headers = {"Host": "evil.example", "X-Forwarded-Host": "evil.example", "X-Forwarded-Proto": "http"}
    reply = server.call("GET", LOGIN, headers=headers)
    assert reply.json["ui"]["action"] == f"https://login.example.org/auth/self-service/login?flow={reply.json['id']}"
    assert b"evil" not in reply.body


def test_the_rate_is_limited_and_a_strangers_proxy_header_does_not_help(new_server):
    server = new_server(configuration(limited(requests_per_minute=1))).start()
    assert statuses(server, "192.0.2.1", "192.0.2.2") == [200, 429]
    reply = server.call("GET", LOGIN)
    assert reply.json["error"]["code"] == 429 and 1 <= int(reply.headers["Retry-After"]) <= 60
    assert server.call("GET", "/health/alive").status == server.admin("GET", "/admin/identities").status == 200


def test_whoami_counts_only_misses_against_an_address(new_server):
    server = new_server(configuration()).start()
    token = Account(server).token
    server.reload(configuration(limited(requests_per_minute=1)))
    assert [whoami(server, each).status for each in (token, token, "x", "x", None, token)] == [
        200,
        200,
        401,
        429,
        429,
        200,
    ]


def test_strangers_do_not_delay_a_password_at_an_address_that_its_user_signs_in_from(new_server):
    server = new_server(configuration({"serve.public.trusted_proxies": ["127.0.0.1"]})).start()
    Account(server)

    def status(address, **password):
        path, headers = Flow(server, "login").path, {"X-Forwarded-For": address}
        return server.call("POST", path, by_password(**password), headers=headers).status

    assert status("192.0.2.1") == 200
    assert [status(f"198.51.100.{number}", password="another") for number in range(5)] == [400] * 5
    server.age("throttles", minutes=-10)
    assert [status(address) for address in ("198.51.100.9", "192.0.2.1", "198.51.100.9")] == [429, 200, 429]


@pytest.mark.parametrize("proxies", [[], ["127.0.0.1"]])
def test_a_proxy_that_is_not_named_is_warned_of(new_server, proxies):
    settings = {"serve.public.base_url": "https://login.example.org", "serve.public.trusted_proxies": proxies}
    assert ("trusted_proxies is empty" in new_server(configuration(settings)).start().log) == (not proxies)


def test_behind_a_trusted_proxy_each_caller_has_its_own_rate(new_server):
    settings = limited(requests_per_minute=1) | {"serve.public.trusted_proxies": ["127.0.0.1", "192.0.2.100"]}
    server = new_server(configuration(settings)).start()
    assert statuses(server, "192.0.2.1", "192.0.2.2", "192.0.2.1") == [200, 200, 429]
    # A caller can write whatever it likes before the entry that the proxy adds.
    assert statuses(server, "192.0.2.3, 192.0.2.1", "192.0.2.1, 192.0.2.100", "192.0.2.1, 192.0.2.4") == [429, 429, 200]
    assert statuses(server, "2001:db8::1", "2001:db8::2", "2001:db8:1::1") == [200, 429, 200]
    assert statuses(server, "nonsense", "other nonsense") == [200, 429]


@pytest.mark.parametrize("limit", ["connections", "connections_per_address"])
def test_connections_are_limited_and_the_admin_listener_stays_open(new_server, limit):
    server = new_server(configuration(limited(**{limit: 3}))).start()

    def is_served(connection):
        try:
            connection.request("GET", "/health/alive")
            return bool(connection.getresponse().read())
        except OSError:
            return False

    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(contextlib.closing(connect(server.url))) for _ in range(4)]
        assert [is_served(each) for each in held] == [True, True, True, False]
        server.admin("GET", "/admin/identities").expect(200)
    wait_until(lambda: is_served(connect(server.url)), "there is room again")


def test_a_body_may_reach_the_limit_and_not_pass_it(sqlite_server):
    server = sqlite_server
    server.add_identity()
    body = json.dumps(by_password()).encode()
    assert Flow(server, "login").submit(body.ljust(BODY_LIMIT)).status == 200
    flow = Flow(server, "login")
    assert flow.submit(body.ljust(BODY_LIMIT + 1)).status == 413
    with contextlib.closing(connect(server.url)) as connection:
        connection.request("POST", flow.path, headers={"Content-Length": 2**40})
        assert connection.getresponse().status == 413
    with contextlib.closing(connect(server.url)) as connection:
        connection.request("POST", flow.path, iter([body, b" " * BODY_LIMIT]), {"Content-Type": "application/json"})
        assert connection.getresponse().status == 413
    assert server.sql("SELECT count(*) FROM sessions") == [(1,)]


def test_a_caller_that_falls_silent_is_dropped(sqlite_server):
    host, port = sqlite_server.listen[0].split(":")
    with socket.create_connection((host, port), DEADLINE) as silent:
        silent.sendall(b"POST /self-service/login HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\n{")
        sqlite_server.call("GET", LOGIN).expect(200)
        assert silent.recv(1) == b""


@pytest.mark.parametrize("bound", [1, 2])
def test_only_so_many_passwords_are_hashed_at_once(new_server, bound):
    server = new_server(configuration(limited(password_hashes=bound))).start()
    replies = at_once([lambda index=index: log_in(server, by_password(f"{index}@example.org")) for index in range(4)])
    assert {reply.status for reply in replies} == {400}
    assert 1 <= server.metric("password_hashes_peak") <= bound


@pytest.mark.parametrize(
    "framing",
    [
        b"Content-Length: 0\r\nContent-Length: 5",
        b"Content-Length: 5\r\nTransfer-Encoding: chunked",
        b"Content-Length: 5\r\nTransfer-Encoding : chunked",
        b"Transfer-Encoding: gzip, chunked",
    ],
)
def test_a_body_whose_end_a_proxy_might_see_elsewhere_ends_the_connection(sqlite_server, framing):
    head = b"GET /health/alive HTTP/1.1\r\nHost: a\r\n"
    host, port = sqlite_server.listen[0].split(":")
    with socket.create_connection((host, port), DEADLINE) as connection, connection.makefile("rb") as replies:
        connection.sendall(head + framing + b"\r\n\r\n0\r\n\r\n" + head + b"\r\n")
        assert re.findall(rb"HTTP/1.1 (\d+)", replies.read()) == [b"400"]
