"""`devicebind` on a company's machine: no password, a browser, a backend, and a change of password."""

import html
import os
import re
import stat
from pathlib import Path

import jwt
import pytest

from support.devicebind import FAILED, NEW_PIN, PIN, REFUSED, USAGE
from support.fleet import APPS, WIKI, admit, cookie_in, follow, put_machine, templates, write_keys
from support.proxy import Reply
from support.relying_party import EMAIL, PASSWORD

NEW_PASSWORD = "seven geese walk north"


@pytest.fixture
def site(new_site, workspace):
    return new_site(others=APPS | templates(api={"jwks_url": write_keys(workspace / "keys.json", "1")}))


def with_launcher(device, script):
    launcher = device.folder / "bin/xdg-open"
    launcher.parent.mkdir(exist_ok=True)
    launcher.write_text(f"#!/bin/sh\n{script}\n")
    launcher.chmod(0o755)
    device.environment |= {"PATH": str(launcher.parent), "XDG_RUNTIME_DIR": str(device.folder)}
    return device


def test_a_user_without_a_password_starts_on_a_listed_machine_and_recovers_a_pin(new_site, new_device):
    site = new_site(others={"selfservice.methods.password.enabled": False}, require_listed_machine=True)
    server, device, email = site.server, new_device(site), "bob@example.org"
    server.identity_command("add", email, "--no-password")

    def sign_in(code=None):
        code = code or server.identity_command("invite", email).stdout
        return device.attempt("--server", site.url, "signin", email, "--no-password", invitation=code)

    assert (
        "--no-password"
        in device.fails(REFUSED, "NoPassword", "--server", site.url, "signin", EMAIL, password=PASSWORD).words
    )
    assert (sign_in("0000-0000").name, sign_in()) == ("WrongInvitation", None)
    [machine] = re.findall("[0-9a-f]{64}", device.fails(REFUSED, "Refused", "enroll", pin=PIN).words)
    assert (machine, device.roles) == (device.daemon.ctl("machine-id", text=True).stdout.strip(), ["session"])
    put_machine(server, machine).expect(200)
    device.enroll()
    device.assert_logs_in()
    device.fails(REFUSED, "NoPassword", "change-password", password=PASSWORD, new_password=NEW_PASSWORD)
    assert "--no-password" in device.fails(REFUSED, "SignInTooOld", "rotate", new_pin=NEW_PIN).words
    assert sign_in() is None
    device.call("rotate", new_pin=NEW_PIN)
    device.assert_logs_in(NEW_PIN)
    assert device.attempt("signin", email, "--no-password", password=PASSWORD, invitation="x").status == USAGE


def test_a_password_changes_only_with_the_old_one_and_the_key(bound):
    device, passwords = bound, {"password": PASSWORD, "new_password": NEW_PASSWORD}
    device.fails(REFUSED, "SecondFactorRequired", "change-password", **passwords)
    device.assert_logs_in()
    device.fails(REFUSED, "WrongPassword", "change-password", **passwords | {"password": "not this one"})
    assert (
        "8 characters" in device.fails(REFUSED, "Refused", "change-password", **passwords | {"new_password": "a"}).words
    )
    device.call("change-password", **passwords)
    assert device.level == "aal2"
    device.fails(REFUSED, "WrongPassword", "signin", EMAIL, password=PASSWORD)
    device.sign_in(password=NEW_PASSWORD).assert_logs_in()


def test_apps_get_a_link_or_a_jwt_once_the_key_has_signed(bound, site):
    device = bound
    device.fails(REFUSED, "NotAdmitted", "open", WIKI, "--print")
    device.fails(REFUSED, "SecondFactorRequired", "token", "--tokenize-as", "api")
    device.assert_logs_in()
    reply = follow(site.server, device.run("open", f" {WIKI}/Zoë's page?a=%41#b ", "--print").stdout.strip())
    assert reply.headers["Location"] == f"{WIKI}/Zo%C3%AB's%20page?a=%41#b"
    assert admit(site.server, cookie=cookie_in(reply).value).status == 204
    assert (
        follow(site.server, device.call("open", f"{WIKI}?a=/", "--print")["url"]).headers["Location"] == f"{WIKI}/?a=/"
    )
    assert "allowed_return_urls" in device.fails(REFUSED, "Refused", "open", "https://other.example.org").words
    device.fails(USAGE, "InvalidArgument", "open", "wiki.example.org")

    text = device.run("token", "--tokenize-as", "api").stdout.strip()
    key = jwt.PyJWKClient(f"{site.server.url}/.well-known/jwks.json").get_signing_key_from_jwt(text)
    assert jwt.decode(text, key, ["ES256"], audience="api")["sub"] == site.identity
    device.fails(REFUSED, "Refused", "token", "--tokenize-as", "api&tokenize_as=api")


def test_the_launcher_gets_a_private_file_and_never_the_link(bound, site):
    device = with_launcher(bound, 'echo "$@" >"$HOME/arguments"; export -p >"$HOME/variables"')
    device.assert_logs_in()
    device.run("open", WIKI)
    page = Path((device.folder / "arguments").read_text().strip())
    assert [stat.S_IMODE(path.stat().st_mode) for path in (page, page.parent)] == [0o600, 0o700]
    link = html.unescape(re.search(r'url=(.*)"', page.read_text())[1])
    assert link[-40:] not in str(page) + (device.folder / "variables").read_text()
    assert follow(site.server, link).headers["Location"] == WIKI

    os.utime(page, (0, 0))
    assert "--print" in with_launcher(device, "exit 3").fails(FAILED, "NoBrowser", "open", WIKI).words
    (device.folder / "bin/xdg-open").unlink()
    device.fails(FAILED, "NoBrowser", "open", WIKI)
    assert list(page.parent.iterdir()) == []


def test_a_link_that_leads_elsewhere_or_holds_markup_is_not_opened(bound, site):
    for link in ["https://evil.example/.devicebind/enter?code=1", f'{WIKI}/.devicebind/enter?code="><script>']:
        with site.proxy.intercepting(lambda _, link=link: Reply.of(201, {"url": link})):
            bound.fails(FAILED, "BadReply", "open", WIKI, "--print")
