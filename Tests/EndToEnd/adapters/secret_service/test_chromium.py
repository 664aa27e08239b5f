"""Chromium encrypts its cookies and passwords with one key from the Secret Service. Whatever happens, they must come back."""

import contextlib
import http.server
import sqlite3
import threading

import pytest

from support.gates import PASSCODE

COOKIE = "token=the-browser-remembers"


class Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        if self.path == "/set":
            self.send_header("Set-Cookie", f"{COOKIE}; Max-Age=86400")
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(f"sent [{self.headers.get('Cookie', '')}]".encode())

    def log_message(self, *_):
        pass


class Browser:
    def __init__(self, login, port):
        self.login, self.port = login, port
        self.profile = login.home / "profile"

    def visit(self, path="/"):
        """Starts it, loads one page and ends it. Tells whether it sent the cookie."""
        page = self.login.run(
            *("chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={self.profile}"),
            *("--password-store=gnome-libsecret", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
            *("--dump-dom", f"http://127.0.0.1:{self.port}{path}"),
            text=True,
        ).stdout
        assert "sent [" in page
        return f"sent [{COOKIE}]" in page

    def stored_cookies(self):
        with contextlib.closing(sqlite3.connect(self.profile / "Default/Cookies")) as database:
            return [value for (value,) in database.execute("SELECT encrypted_value FROM cookies")]


@pytest.fixture
def browser(login):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever).start()
        yield Browser(login, server.server_port)
        server.shutdown()


def test_a_cookie_outlasts_a_locked_keystore_and_a_stopped_daemon(login, browser):
    daemon = login.daemon
    daemon.client.set_passcode(PASSCODE)
    login.serve()
    browser.visit("/set")
    # v11 marks the key from the Secret Service, and v10 the one that is built in.
    assert [value[:3] for value in browser.stored_cookies()] == [b"v11"]
    secrets = daemon.client.secrets(attributes={"application": "chromium"})
    assert len(secrets) == 1

    daemon.client.lock()
    assert browser.visit(), "behind a locked screen, the key is still there"
    daemon.restart()
    assert not browser.visit()
    assert len(browser.stored_cookies()) == 1, "it is lost to the locked keystore"
    daemon.stop()
    assert not browser.visit()
    assert len(browser.stored_cookies()) == 1, "it is lost to the stopped daemon"

    daemon.start().client.unlock(PASSCODE)
    assert browser.visit()
    assert daemon.client.secrets(attributes={"application": "chromium"}) == secrets


def test_a_cookie_moves_in_from_gnome_keyring(login, browser):
    login.serve_gnome_keyring()
    browser.visit("/set")
    assert [value[:3] for value in browser.stored_cookies()] == [b"v11"]
    login.ctl("secret-service", "import")
    login.stop_provider()
    login.serve()
    assert browser.visit()
