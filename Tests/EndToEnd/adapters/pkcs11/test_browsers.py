"""Chromium and Firefox sign in with a key of the token, after the recipes of docs/pkcs11.md."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from support.programs import wait_until
from support.registered import Registered
from support.tls_site import Site
from support.users import needs_root

pytestmark = [needs_root, pytest.mark.no_sanitizer]

NEW, OLD = ".local/share/pki/nssdb", ".pki/nssdb"
# The browser picks the certificate by itself, and looks up no name but localhost.
FIREFOX_SETTINGS = {
    "security.default_personal_cert": "Select Automatically",
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}


@pytest.fixture
def tools(workspace, file_daemon):
    return Registered(workspace / "tools", file_daemon)


@pytest.fixture
def site(tools):
    with contextlib.closing(Site(tools.home)) as made:
        yield made


def enrol(tools, site, kind, database):
    """Gives alice a key, and the browser a database that trusts the site, as one does that has been in use."""
    tools.recipe("request", {"p256": kind})
    (tools.home / "client.pem").write_bytes(site.authority.answer(tools.home / "client.csr", "alice"))
    tools.daemon.ctl("certificate", "set", "pkcs11/client", tools.home / "client.pem")
    (tools.home / database).mkdir(parents=True)
    tools.run("certutil", "-d", f"sql:{database}", "-N", "--empty-password")
    tools.run("certutil", "-d", f"sql:{database}", "-A", "-n", "authority", "-t", "C,,", "-i", site.trust)


def assert_signs_in(tools, site, *command):
    browser = subprocess.Popen(
        [*command, f"https://localhost:{site.port}/"],
        env=tools.daemon.environment | {"HOME": str(tools.home)},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=tools.enter,  # noqa: PLW1509
    )
    try:
        wait_until(lambda: site.visits, "the browser signs in")
    finally:
        os.killpg(browser.pid, signal.SIGKILL)
        browser.wait()
    assert site.visits[0] == "alice TLSv1.3"


@pytest.mark.parametrize(("kind", "database"), [("p256", NEW), ("rsa2048", OLD)])
def test_chromium_signs_in_and_keeps_the_certificates_that_it_had(tools, site, kind, database):
    enrol(tools, site, kind, database)
    tools.recipe("browser")
    assert [path for path in [NEW, OLD] if (tools.home / path).exists()] == [database]
    (profile := tools.home / "chromium/Default").mkdir(parents=True)
    choice = {f"https://localhost:{site.port},*": {"setting": {"filters": [{}]}}}
    settings = {"profile": {"content_settings": {"exceptions": {"auto_select_certificate": choice}}}}
    (profile / "Preferences").write_text(json.dumps(settings))
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--password-store=basic", "--no-proxy-server"]
    options += [f"--user-data-dir={profile.parent}", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"]
    assert_signs_in(tools, site, "chromium", *options, "--dump-dom")


@pytest.mark.parametrize("kind", ["p256", "rsa2048"])
def test_firefox_signs_in(tools, site, kind):
    profile = ".mozilla/firefox/abcd1234.default-esr"
    enrol(tools, site, kind, profile)
    tools.recipe("firefox")
    settings = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in FIREFOX_SETTINGS.items()]
    (tools.home / profile / "user.js").write_text("\n".join(settings))
    assert_signs_in(tools, site, "firefox-esr", "--headless", "--no-remote", "--profile", tools.home / profile)
