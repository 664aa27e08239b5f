"""Whatever a caller sends, the server stays up and never answers with a 5xx."""

import base64
import contextlib
import copy
import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor

from support.flows import Account, Flow, by_invitation, by_password, level_of, log_in
from support.phones import Android, IPhone, b64
from support.programs import DEADLINE

ODD_VALUES = [None, True, -1, 2**63, 10**400, 1e308, "", "\0", "a\0b@example.org", "\ud800", "\uffff", "A" * 70_000]
ODD_VALUES += ["====", [], [None], {}]
ODD_BODIES = [b"", b"null", b"[]", b"{", b"\0", b"\xff\xfe{\0}\0", b'{"method":"\xc3\x28"}', b'{"method":1e999999}']
ODD_BODIES += [b"[" * 100_000, b'{"a":' * 30_000, b"[" + b"0," * 90_000 + b"0]", b'{"method":"a","method":"b"}']
ODD_BODIES += [b"method=password", b'{"method":"password"} trailing']
ODD_WORDS = ["", "%00", "a%00b", "%ff%fe", "%", "%0d%0aInjected:%201", "-1", "0", "9" * 30, "'", "..%2f", "a" * 4000]


def paths_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else []
    for name, child in children:
        yield (*path, name)
        yield from paths_in(child, (*path, name))


def replaced(body, path, change):
    body = parent = copy.deepcopy(body)
    for name in path[:-1]:
        parent = parent[name]
    parent[path[-1]] = change(parent[path[-1]])
    return body


def mutated(data, generator):
    data, at = bytearray(data), generator.randrange(len(data))
    match generator.randrange(4):
        case 0:
            data[at] ^= 1 << generator.randrange(8)
        case 1:
            del data[at : at + generator.randrange(1, 40)]
        case 2:
            data[at:at] = generator.randbytes(generator.randrange(1, 9))
        case 3:
            data[at : at + 4] = generator.choice([b"\x84\xff\xff\xff", b"\xff" * 4, bytes(4), b"\x9b\x7f\xff\xff"])
    return bytes(data)


def assert_handled(reply, *given):
    assert reply.status < 500, (reply.body, str(given)[:300])
    assert "Injected" not in reply.headers
    if reply.status >= 400:
        assert "ui" in reply.json or reply.json["error"]["code"] == reply.status


class Target:
    """A server with an account, and for each route that takes a body, a way to make a good one and to send it."""

    def __init__(self, server):
        self.server, self.alice = server, Account(server)
        self.phone, self.iphone = self.alice.enrol(Android()), self.alice.enrol(IPhone())
        self.token = self.alice.elevate()

    def submissions(self):
        server, phone, token = self.server, self.phone, self.token

        def by_flow(kind, make, token=None, **query):
            def prepare():
                flow = Flow(server, kind, token, **query)
                return make(flow.nonce), flow.submit

            return prepare

        def plain(call, method, path, body, *token):
            return lambda: (body, lambda given: call(method, path, given, *token))

        identity = {"state": "active", "traits": {"email": "bob@example.org", "name": "Bob"}}
        credentials = {"credentials": {"password": {"config": {"password": "short"}}}}
        endorsement = {"endorsementKey": "AAAA", "attestationKey": "AAAA", "endorsementCertificates": ["AAAA"]}
        return [
            by_flow("login", lambda _: by_password()),
            by_flow("login", phone.login),
            by_flow("login", self.iphone.login),
            by_flow("login", lambda _: by_invitation("code"), token, aal="aal2", refresh="true"),
            by_flow("settings", lambda nonce: Android().registration(nonce), token),
            by_flow("settings", lambda nonce: IPhone().registration(nonce), token),
            by_flow("settings", phone.rotation, token),
            by_flow("settings", Android().removal, token),
            plain(server.call, "DELETE", "/self-service/logout/api", {"session_token": "unknown"}),
            plain(server.call, "POST", "/device/attestation-key", endorsement, token),
            plain(server.call, "POST", "/device/check-in", phone.check_in("nonce")),
            plain(server.admin, "POST", "/device/invitations", {"identity_id": self.alice.id}),
            plain(server.admin, "POST", "/admin/identities", identity),
            plain(server.admin, "POST", "/admin/identities", credentials),
        ]

    def assert_unharmed(self):
        assert level_of(self.server, self.token) == "aal2"
        assert self.alice.id in [each["id"] for each in self.server.admin("GET", "/admin/identities").expect(200)]
        log_in(self.server, self.alice.rotate(self.iphone).login).expect(200)


def test_an_odd_value_in_any_field(each_server):
    target = Target(each_server)

    def try_all(prepare):
        for path in paths_in(prepare()[0]):
            for value in ODD_VALUES:
                body, send = prepare()
                assert_handled(send(replaced(body, path, lambda _, value=value: value)), path, value)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(try_all, target.submissions()))
    target.assert_unharmed()


def test_bodies_that_are_not_the_json_expected(sqlite_server):
    target = Target(sqlite_server)
    for prepare in target.submissions():
        send = prepare()[1]
        for body in ODD_BODIES:
            reply = send(body)
            assert_handled(reply, body)
            assert reply.status >= 400, body[:100]
    target.assert_unharmed()


def test_seeded_mutations_of_bodies_and_of_the_evidence_in_them(each_server):
    target, generator = Target(each_server), random.Random(6)
    for prepare in target.submissions():
        for _ in range(8):
            body, send = prepare()
            body = mutated(json.dumps(body).encode(), generator)
            assert_handled(send(body), body)
    flow = Flow(each_server, "settings", target.token)
    for kind, path in (Android, ("certificate_chain_android", 0)), (IPhone, ("attestation_ios",)):
        for _ in range(60):
            body = kind().registration(flow.nonce)
            body = replaced(
                body, ("deviceauthn_register", *path), lambda text: b64(mutated(base64.b64decode(text), generator))
            )
            assert_handled(flow.submit(body), body)
    target.assert_unharmed()


def test_odd_queries_paths_and_tokens(each_server):
    server, alice = each_server, Account(each_server)
    public = ["GET /self-service/login/api?aal=", "GET /self-service/login/api?refresh=", "GET /", "PATCH /sessions/"]
    for kind in "login", "settings":
        public += [f"GET /self-service/{kind}/flows?id=", f"POST /self-service/{kind}?flow="]
    admin = [f"GET /admin/identities?{name}=" for name in ("page_size", "page_token", "credentials_identifier")]
    admin += [
        "GET /admin/identities/",
        "DELETE /admin/identities/",
        f"GET /admin/identities/{alice.id}?include_credential=",
    ]
    admin += [f"DELETE /admin/identities/{alice.id}/credentials/{rest}" for rest in ("", "deviceauthn?identifier=")]
    for word in ODD_WORDS:
        for route in public:
            method, path = route.split()
            body = by_password() if method == "POST" else None
            assert_handled(server.call(method, path + word, body, alice.token), route, word)
        for route in admin:
            method, path = route.split()
            assert_handled(server.admin(method, path + word), route, word)
    for token in "\xff\xfe", "' OR 1=1", " ", "a" * 4000:
        assert level_of(server, token) is None
    assert level_of(server, alice.token) == "aal1"
    assert "\nInjected" not in server.log and "\0" not in server.log


def test_what_is_hardly_http(sqlite_server):
    generator = random.Random(6)
    start = b"POST /self-service/login?flow=a HTTP/1.1\r\nHost: a\r\n"
    requests = [b"\x16\x03\x01\x02\0", b"GET\r\n\r\n", b"\x1b[2J\xff /\x1b[2J\xff HTTP/1.1\r\nHost: a\r\n\r\n"]
    requests += [b"GET /" + b"a" * 100_000 + b" HTTP/1.1\r\n\r\n", start + b"A: b\r\n" * 10_000 + b"\r\n"]
    requests += [start + b"Content-Length: %s\r\n\r\n{}" % each for each in (b"-1", b"9" * 30, b"%d" % (2**63), b"two")]
    requests += [
        start + b"Transfer-Encoding: chunked\r\n\r\n%s\r\n{}\r\n0\r\n\r\n" % each for each in (b"f" * 20, b"z")
    ]
    requests += [mutated(start + b"Content-Length: 2\r\n\r\n{}", generator) for _ in range(100)]
    for address in sqlite_server.listen:
        for request in requests:
            with (
                socket.create_connection(address.split(":"), DEADLINE) as connection,
                contextlib.suppress(ConnectionError),
            ):
                connection.sendall(request)
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_WR)
                assert not connection.recv(100).startswith(b"HTTP/1.1 500"), request[:200]
    assert level_of(sqlite_server, Account(sqlite_server).token) == "aal1"
    assert "\x1b" not in sqlite_server.log
