"""A loopback HTTP proxy in front of a test's own server. It records every exchange, and spoils those it is told to."""

import contextlib
import dataclasses
import http.client
import http.server
import json
import threading
import urllib.parse

from .programs import DEADLINE


@dataclasses.dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, status, value, headers=None):
        return cls(status, json.dumps(value).encode(), headers or {})

    @property
    def json(self):
        return json.loads(self.body)

    def __bytes__(self):
        headers = {"Content-Type": "application/json", "Content-Length": len(self.body), "Connection": "close"}
        lines = [f"HTTP/1.1 {self.status} Reply", *(f"{n}: {v}" for n, v in (headers | self.headers).items()), "", ""]
        return "\r\n".join(lines).encode() + self.body


@dataclasses.dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    reply: Reply | None = None
    """What the server said, if the request reached it."""

    @property
    def route(self):
        """Such as `POST /self-service/login`."""
        return f"{self.method} {self.target.partition('?')[0]}"

    @property
    def json(self):
        return json.loads(self.body)


class Proxy:
    """Listens from the start, so that a server can be told its address. `upstream` is that server's own URL."""

    def __init__(self):
        self.upstream = None
        self.requests = []
        self._action = self.forward
        self._closing = threading.Event()
        self._listener = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._listener.answer = self._answer
        self.url = f"http://127.0.0.1:{self._listener.server_port}"
        threading.Thread(target=self._listener.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._closing.set()
        self._listener.shutdown()
        self._listener.server_close()

    def forward(self, request):
        address = urllib.parse.urlsplit(self.upstream).netloc
        with contextlib.closing(http.client.HTTPConnection(address, timeout=DEADLINE)) as connection:
            connection.request(request.method, request.target, request.body or None, request.headers)
            response = connection.getresponse()
            wait = response.getheader("Retry-After")
            request.reply = Reply(response.status, response.read(), {"Retry-After": wait} if wait else {})
        return request.reply

    def stay_silent(self, _request):
        """An action that keeps the connection open and never answers."""
        self._closing.wait()
        return b""

    @contextlib.contextmanager
    def recording(self):
        """Yields a list that holds, after the block, the requests made in it."""
        start, made = len(self.requests), []
        yield made
        made += self.requests[start:]

    @contextlib.contextmanager
    def intercepting(self, action, route=None, times=None):
        """`action(request)` answers with a Reply or with raw bytes, on one route or all, so often or always.

        Yields the list of the requests that it has answered.
        """
        earlier, taken = self._action, []

        def choose(request):
            if route not in (None, request.route) or len(taken) == times:
                return earlier(request)
            taken.append(request)
            return action(request)

        self._action = choose
        try:
            yield taken
        finally:
            self._action = earlier

    def editing(self, edit, route, times=None):
        """Like `intercepting`, where `edit(value)` changes the JSON of the server's own reply in place."""

        def action(request):
            reply = self.forward(request)
            edit(value := reply.json)
            return Reply.of(reply.status, value)

        return self.intercepting(action, route, times)

    def _answer(self, request):
        self.requests.append(request)
        return bytes(self._action(request))


class _Handler(http.server.BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(Request(self.command, self.path, dict(self.headers), body))
        with contextlib.suppress(ConnectionError):
            self.wfile.write(answer)

    do_GET = do_POST = do_DELETE = _serve
