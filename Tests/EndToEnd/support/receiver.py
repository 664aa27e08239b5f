"""A loopback web server that takes what is posted to it."""

import http.server
import json
import queue
import threading

from .programs import DEADLINE


class Receiver:
    """Answers each request with the next of `statuses`, and after those with `status`. A GET is given `content`."""

    def __init__(self):
        self.statuses, self.status, self.content = [], 200, b""
        self._requests = queue.Queue()
        receiver = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.status = receiver.statuses.pop(0) if receiver.statuses else receiver.status
                self.send_response(self.status)
                self.send_header("Location", "/elsewhere")
                self.send_header("Content-Length", len(receiver.content))
                self.end_headers()
                self.wfile.write(receiver.content)
                receiver._requests.put(self)

            do_GET = do_POST

            @property
            def json(self):
                return json.loads(self.body)

            def log_message(self, *_):
                """A test's output has no use for an access log."""

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()

    def next(self):
        """Waits for a request, which has `path`, `headers`, `body`, `json` and the `status` that it got."""
        return self._requests.get(timeout=DEADLINE)

    def rest(self):
        """The requests that have come and not been taken."""
        return [self._requests.get() for _ in range(self._requests.qsize())]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
