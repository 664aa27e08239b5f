"""Chromium encrypts its cookies with one key from the Secret Service. Whatever happens, they must come back."""

import contextlib
import http.server
import os
import signal
import sqlite3
import subprocess
import threading

import pytest

from support.gates import PASSCODE
from support.programs import DEADLINE, wait_until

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
        self.process = None

    def start(self, path="/"):
        """It loads one page, and ends."""
        words = [
            *("chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={self.profile}"),
            *("--password-store=gnome-libsecret", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
            *("--dump-dom", f"http://127.0.0.1:{self.port}{path}"),
        ]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(words, env=self.login.environment, text=True, start_new_session=True, **options)
        return self

    def sends_cookie(self):
        page, _ = self.process.communicate(timeout=DEADLINE)
        assert "sent [" in page
        return f"sent [{COOKIE}]" in page

    def start_and_wait_for_key(self):
        before = self.login.log.count("a browser waits")
        self.start()
        wait_until(lambda: self.login.log.count("a browser waits") > before, "the browser waits for its key")

    def close(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()

    def stored_cookies(self):
        with contextlib.closing(sqlite3.connect(self.profile / "Default/Cookies")) as database:
            return [value for (value,) in database.execute("SELECT encrypted_value FROM cookies")]


@pytest.fixture
def browser(login):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever).start()
        with contextlib.closing(Browser(login, server.server_port)) as made:
            yield made
        server.shutdown()


def test_a_cookie_outlasts_a_locked_keystore_and_a_stopped_daemon(login, browser):
    daemon = login.daemon
    daemon.client.set_passcode(PASSCODE)
    login.serve()
    assert not browser.start("/set").sends_cookie()
    # v11 marks the key from the Secret Service, and v10 the one that is built in.
    assert [value[:3] for value in browser.stored_cookies()] == [b"v11"]
    secrets = daemon.client.secrets(attributes={"application": "chromium"})
    assert len(secrets) == 1

    daemon.client.lock()
    assert browser.start().sends_cookie(), "behind a locked screen, the key is still there"
    for trouble in [daemon.restart, daemon.stop]:
        trouble()
        browser.start_and_wait_for_key()
        browser.close()
        assert len(browser.stored_cookies()) == 1

    daemon.start().client.unlock(PASSCODE)
    assert browser.start().sends_cookie()
    assert daemon.client.secrets(attributes={"application": "chromium"}) == secrets


def test_a_browser_that_waits_goes_on_once_the_daemon_and_a_prompter_have_come(login, browser):
    daemon = login.daemon
    daemon.client.set_passcode(PASSCODE)
    login.serve()
    browser.start("/set").sends_cookie()
    daemon.stop()
    browser.start_and_wait_for_key()

    prompter = daemon.start().connect().watch_prompts()
    prompt = prompter.next_prompt()
    assert (prompt["alias"], prompt["requester"]) == ("desktop/login", browser.process.pid)
    daemon.client.answer(prompt)
    assert browser.process.poll() is None, "a refusal would cost the cookies"
    daemon.client.unlock(PASSCODE)
    assert browser.sends_cookie()


def test_a_cookie_moves_in_from_gnome_keyring(login, browser):
    login.serve_gnome_keyring()
    assert not browser.start("/set").sends_cookie()
    assert [value[:3] for value in browser.stored_cookies()] == [b"v11"]
    login.ctl("secret-service", "import")
    login.stop_provider()
    login.serve()
    assert browser.start().sends_cookie()
