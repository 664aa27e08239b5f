"""A devicebind-server's login and settings flows, driven over plain HTTP."""

import base64
import json
import threading
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from .phones import b64
from .programs import DEADLINE
from .relying_party import EMAIL, PASSWORD

INVALID, WRONG_PASSWORD, WRONG_INVITATION, DEVICE_REFUSED = 4000001, 4000006, 4000016, 4000044


def nodes(flow, name):
    return [node for node in flow["ui"]["nodes"] if node["attributes"]["name"] == name]


def nonce_of(flow):
    [node] = nodes(flow, "deviceauthn_nonce")
    return base64.b64decode(json.loads(base64.b64decode(node["attributes"]["value"]))["nonce"])


def message_of(reply):
    """The one message of a refused submission."""
    [message] = reply.expect(400)["ui"]["messages"]
    return message


def code_of(reply):
    """Why a settings submission was refused."""
    return message_of(reply)["context"]["code"]


def is_refused(reply):
    """Whether this is the one answer to every failed login with a device key."""
    return reply.status == 400 and message_of(reply)["id"] == DEVICE_REFUSED


def by_password(email=EMAIL, password=PASSWORD):
    return {"method": "password", "identifier": email, "password": password}


def by_invitation(code, email=None):
    """With an address, it is for a first-factor flow."""
    return {"method": "lookup_secret", "lookup_secret": code} | ({"identifier": email} if email else {})


class Flow:
    """A `login` or `settings` flow. It follows the new nonce of each reply."""

    def __init__(self, server, kind, token=None, **query):
        self.server, self.kind, self.token = server, kind, token
        path = f"/self-service/{kind}/api" + "?" * bool(query) + urllib.parse.urlencode(query)
        self.json = server.call("GET", path, token=token).expect(200)
        self.id = self.json["id"]

    @property
    def path(self):
        return f"/self-service/{self.kind}?flow={self.id}"

    @property
    def nonce(self):
        return nonce_of(self.json)

    def fetch(self):
        return self.server.call("GET", f"/self-service/{self.kind}/flows?id={self.id}", token=self.token)

    def submit(self, body, via=None, **changes):
        """`body` may be a function of the nonce and `changes`, and `via` another instance."""
        body = body(self.nonce, **changes) if callable(body) else body
        reply = (via or self.server).call("POST", self.path, body, self.token)
        if "ui" in reply.json:
            self.json = reply.json
        return reply


def log_in(server, body, **changes):
    return Flow(server, "login").submit(body, **changes)


def step_up(server, token, body, **changes):
    return Flow(server, "login", token, aal="aal2").submit(body, **changes)


def change(server, token, body, **changes):
    return Flow(server, "settings", token).submit(body, **changes)


def token_of(reply):
    return reply.expect(200)["session_token"]


def whoami(server, token):
    return server.call("GET", "/sessions/whoami", token=token)


def level_of(server, token):
    """`aal1`, `aal2`, or None for a session that has ended."""
    reply = whoami(server, token)
    assert reply.error in [(200, None), (401, "session_inactive"), (403, "session_aal2_required")], reply.body
    return reply.json.get("authenticator_assurance_level")


def lock_out(server, phone, attempts=5):
    for _ in range(attempts):
        assert is_refused(log_in(server, phone.wrong_login))


def at_once(calls):
    """The results of calls that all start at the same moment."""
    barrier = threading.Barrier(len(calls))

    def start(call):
        barrier.wait(DEADLINE)
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(start, calls))


def cheap_hash():
    """PASSWORD as the server stores it, but at the least cost, since real hashing would be most of a test's time."""
    salt = bytes(16)
    digest = Argon2id(salt=salt, length=32, iterations=1, lanes=1, memory_cost=8).derive(PASSWORD.encode())
    return json.dumps({"memoryKiB": 8, "passes": 1, "lanes": 1, "salt": b64(salt), "argon2id": b64(digest)}).encode()


class Account:
    """A new identity, and `token`, the session that its password opened."""

    def __init__(self, server, email=EMAIL):
        self.server, self.email = server, email
        self.id = server.admin("POST", "/admin/identities", {"traits": {"email": email}}).expect(201)["id"]
        server.sql("UPDATE identities SET password = ? WHERE id = ?", cheap_hash(), self.id)
        self.token = self.sign_in()

    def sign_in(self):
        return token_of(log_in(self.server, by_password(self.email)))

    def elevate(self):
        """Raises `token` to aal2 by an invitation."""
        if level_of(self.server, self.token) == "aal1":
            self.step_up(by_invitation(self.server.invite(self.id)))
        return self.token

    def step_up(self, body):
        self.token = token_of(step_up(self.server, self.token, body))
        return self.token

    def enrol(self, phone):
        """A further key needs aal2, which a session of its own gets by an invitation."""
        token = self.token
        if self.keys():
            token = token_of(step_up(self.server, self.sign_in(), by_invitation(self.server.invite(self.id))))
        return phone.receive(change(self.server, token, phone.registration).expect(200))

    def rotate(self, phone):
        return phone.receive(change(self.server, self.token, phone.rotation).expect(200))

    def keys(self):
        return self.server.keys(self.id)
