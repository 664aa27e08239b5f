"""A TLS server on loopback that demands a client's certificate."""

import contextlib
import socketserver
import ssl
import threading

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from .authority import Authority
from .programs import DEADLINE


class Site:
    """It tells each client its name and the protocol's version, and notes that in `visits`."""

    def __init__(self, folder):
        self.authority, self.visits, self.trust = Authority(), [], folder / "authority.pem"
        self.trust.write_text(self.authority.pem)
        key = ec.generate_private_key(ec.SECP256R1())
        (folder / "server.pem").write_bytes(
            key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            + self.authority.issue(key.public_key(), "localhost").public_bytes(Encoding.PEM)
        )
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.verify_mode = ssl.CERT_REQUIRED
        self._context.load_verify_locations(self.trust)
        self._context.load_cert_chain(folder / "server.pem")
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._greet)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=[0.05]).start()

    def _greet(self, plain, *_):
        plain.settimeout(DEADLINE)
        # A browser opens connections that it never uses.
        with contextlib.suppress(OSError), self._context.wrap_socket(plain, server_side=True) as connection:
            connection.recv(4096)
            body = f"{connection.getpeercert()['subject'][0][0][1]} {connection.version()}"
            self.visits.append(body)
            connection.sendall(f"HTTP/1.0 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
            connection.unwrap()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
