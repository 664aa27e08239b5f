"""Machines, and what an app asks a devicebind-server."""

import http.cookies
import os
import urllib.parse

from .phones import Android
from .programs import run
from .relying_party import configuration

WIKI, MAIL = "https://wiki.example.org", "https://mail.example.org:8443"
COOKIE = "__Host-devicebind"
APPS = {"selfservice.allowed_return_urls": [f"{WIKI}/", MAIL]}


def fleet(others=None, **method):
    """A configuration with two apps."""
    return configuration(APPS | (others or {}), **method)


def new_machine_id():
    return os.urandom(32).hex()


def put_machine(server, machine, name="laptop"):
    return server.admin("PUT", f"/admin/machines/{machine}", {"name": name})


def revoke_machine(server, machine):
    return server.admin("POST", f"/admin/machines/{machine}/revoke")


def enrol_on(machine, account, level="pin"):
    """A phone's key that the database takes for one on this machine. That spares a test the TPM."""
    phone = account.enrol(Android(level))
    account.server.sql("UPDATE keys SET machine = ? WHERE id = ?", machine, phone.id)
    if machine:
        account.server.sql("INSERT INTO tenants VALUES (?, ?) ON CONFLICT DO NOTHING", machine, account.id)
    return phone


def put_identity(server, identity, email, **fields):
    body = {"schema_id": "default", "state": "active", "traits": {"email": email}} | fields
    return server.admin("PUT", f"/admin/identities/{identity}", body)


def admit(server, token=None, cookie=None, origin=WIKI):
    query = f"?{urllib.parse.urlencode({'origin': origin})}" if origin else ""
    headers = {"Cookie": f'screen=15"; x{COOKIE}=1; {COOKIE}={cookie}; language=en'} if cookie else {}
    return server.call("GET", f"/device/admit{query}", token=token, headers=headers)


def ask_for_link(server, token, url=f"{WIKI}/"):
    return server.call("POST", "/device/browser-links", {"return_to": url}, token)


def follow(server, link, method="GET"):
    """Does nginx's part, which is to pass the link's path on to the server."""
    return server.call(method, link[link.index("/.devicebind/") :])


def cookie_in(reply):
    assert reply.status == 303, reply.body
    return http.cookies.SimpleCookie(reply.headers["Set-Cookie"])[COOKIE]


def new_cookie(server, token, url=f"{WIKI}/"):
    return cookie_in(follow(server, ask_for_link(server, token, url).expect(201)["url"])).value


def write_keys(path, *kids):
    """A secret JWK set as jose makes it."""
    path.touch(mode=0o600)
    run("jose", "jwk", "gen", "-s", "-o", path, *(f'--input={{"alg":"ES256","kid":"{kid}"}}' for kid in kids))
    return f"file://{path}"


def templates(**by_name):
    return {"session.whoami.tokenizer.templates": by_name}
