"""Real Chromium with a site on loopback that sets one cookie."""

import contextlib
import http.server
import os
import signal
import sqlite3
import subprocess
import threading

from .programs import DEADLINE, wait_until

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
        self.process = None

    @property
    def profile(self):
        return self.login.home / "profile"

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


@contextlib.contextmanager
def browser_in(login):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            with contextlib.closing(Browser(login, server.server_port)) as made:
                yield made
        finally:
            server.shutdown()
